"""hangtag from Python."""

# So that help() and inspect.signature need not import the types that are loaded late.
from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, overload

from hangtag.frames import Records, StoredResults
from hangtag.producer.feeds.inputs import Input, check_exists, is_one_input, read_inputs
from hangtag.producer.feeds.reader import Reading, needs_for
from hangtag.shared.records import Record
from hangtag.shared.settings import LOCAL_JOB, Settings

if TYPE_CHECKING:
    from hangtag.categories import Classified
    from hangtag.corrections import Accuracy, Stored
    from hangtag.local_photos import PhotoStages
    from hangtag.market.changes import Change
    from hangtag.market.rivals.comparison import Compared
    from hangtag.market.rivals.look_alikes import LookAlike
    from hangtag.market.rivals.summary import By, Summary
    from hangtag.pricing.fitting.assessment import Assessment
    from hangtag.pricing.pricer import Method
    from hangtag.pricing.quotes import Quote

Location = str | os.PathLike[str]


def flattened(inputs: Iterable[Any]) -> Iterator[Input]:
    return chain.from_iterable([item] if is_one_input(item) else item for item in inputs)


def has_iterator(inputs: Iterable[object]) -> bool:
    return any(isinstance(item, Iterator) for item in inputs)


def stream(
    *inputs: Input | Iterable[Input],
    out: Location | None = None,
    job: str = LOCAL_JOB,
    **settings: Any,
) -> Iterator[Record]:
    """Yields a record for each offer, in order, in bounded memory.

    An input is a feed, image, folder or URL, a dict of a product's fields, a photo's bytes, a PIL
    image, a pandas or Polars frame, or an iterable of those.
    With `out` the records are also stored there, and those it already holds are not stored again.
    `settings` are those of `hangtag run`, such as `masks=True`, `colors=3` or `book="book.json"`.
    With no `book`, prices are learned from the inputs and from `out`. If an input is an iterator,
    records come as it yields, and only `out` is learned from.
    Raises HangtagError for unusable input or settings; a bad product gets a `failed` record.
    """
    return records_of(inputs, has_iterator(inputs), job, Settings.load(results=out, **settings))


def records_of(
    inputs: tuple[Input | Iterable[Input], ...],
    lazy: bool,
    job: str,
    settings: Settings,
    stages: PhotoStages | None = None,
) -> Iterator[Record]:
    from hangtag.books import is_live
    from hangtag.local import LocalRun

    check_exists(inputs)
    products = read_inputs(flattened(inputs), Reading(needs_for(settings)), settings)
    live = lazy or any(map(is_live, inputs))
    return iter(LocalRun(products, settings, job, live, stages=stages))


def run(
    *inputs: Input | Iterable[Input],
    out: Location | None = None,
    job: str = LOCAL_JOB,
    **settings: Any,
) -> Records:
    """`stream`, run to the end. Prices are also learned from iterators."""
    return Records(records_of(inputs, False, job, Settings.load(results=out, **settings)))


def results(
    location: Location, *, job: str | None = None, all_jobs: bool = False, **filters: Any
) -> Iterator[Record]:
    """Each offer's newest good record: overall, in `job`, or in each job with `all_jobs`.

    `filters` are those of `hangtag results`: `status`, `brand`, `category`, `shop`, `since`,
    `until`, `current` and `history`.
    """
    from hangtag.queries import open_catalogue, select

    return StoredResults(select(open_catalogue(location), job=job, all_jobs=all_jobs, **filters))


def changes(location: Location, **filters: Any) -> Iterator[Change]:
    """What is new, gone, back, dearer or cheaper, by date and shop.

    `filters` are `since`, `until`, `shop`, `brand` and `category`. Without dates, each shop's
    latest crawl is compared with the one before.
    """
    from hangtag import queries

    return iter(queries.changes(location, **filters))


@overload
def compare(
    location: Location, shop: str, *, by: None = None, **choices: Any
) -> Iterator[Compared]: ...
@overload
def compare(location: Location, shop: str, *, by: By, **choices: Any) -> Iterator[Summary]: ...
def compare(
    location: Location, shop: str, *, by: By | None = None, **choices: Any
) -> Iterator[Compared] | Iterator[Summary]:
    """Each of the shop's current products, with its rivals at other shops and their price.

    `by` sums up instead, by "category", "brand" or "shop". `choices` are `against`, `top`, `date`,
    `list_prices`, `brand`, `category`, `rates` and `brands`, as for `hangtag compare`.
    """
    from hangtag import queries
    from hangtag.market.rivals.summary import summaries

    comparison = queries.comparison(location, shop, **choices)
    return summaries(comparison, by) if by else iter(comparison)


def similar(
    photo: Location, location: Location, *, models: Location | None = None, **choices: Any
) -> Iterator[LookAlike]:
    """The current products that look most like the garment in a photo, a file or a URL.

    `choices` are `top`, `date`, `shop`, `brand` and `category`.
    """
    from hangtag import photo_search

    return photo_search.similar(photo, location, Settings.load(models=models), **choices)


def correct(
    location: Location,
    table: Any = None,
    *,
    undo: str | Iterable[str] = (),
    confirm: bool = False,
    dry_run: bool = False,
    accuracy: bool = False,
) -> list[Stored] | list[Accuracy]:
    """Stores the corrections in `table`: a file, a frame, a dict or an iterable of dicts.

    Gives those that were stored or undone, or with neither `table` nor `undo`, all that are active.
    With `accuracy`, it gives instead how often hangtag was right. A bad row is logged and skipped.
    """
    from hangtag import corrections, queries

    catalogue = queries.holding_results(location)
    rows = corrections.correct(catalogue, table, queries.names(undo), confirm, dry_run)
    return corrections.accuracy(catalogue) if accuracy else rows


def fit_book(
    *inputs: Input | Iterable[Input],
    out: Location,
    selling_prices: bool = False,
    rates: Mapping[str, float] | None = None,
    brands: Location | None = None,
) -> Assessment:
    """Writes a price book from offers or stored results, and says how it did on held-out ones."""
    from hangtag import prices
    from hangtag.pricing.rates import read_rates

    check_exists(inputs)
    reading = Reading(prices.FIT_NEEDS)
    book, assessment = prices.fit(
        flattened(inputs),
        reading,
        selling_prices,
        read_rates(rates or {}),
        brands,
    )
    book.save(os.fspath(out))
    return assessment


def quote(
    *inputs: Input | Iterable[Input],
    book: Location | None = None,
    method: Method = "slots",
    date: str | None = None,
    explain: bool = False,
    rates: Mapping[str, float] | None = None,
    results: Location | None = None,
    brands: Location | None = None,
) -> Iterator[Quote | Record]:
    """A price for each product, with no photo fetched. Stored records come whole.

    With no `book`, prices are learned from the inputs and from the records stored at `results`.
    """
    from hangtag import prices
    from hangtag.books import is_live

    check_exists(inputs)
    settings, live = (
        Settings.load(book=book, results=results, brands=brands),
        any(map(is_live, inputs)),
    )
    reading = Reading(prices.QUOTE_NEEDS)
    quoter, offers = prices.quoting(
        flattened(inputs), live, reading, settings, method, rates or {}, date, explain
    )
    return prices.quoted(quoter, offers, live or has_iterator(inputs))


def classify(
    *inputs: Input | Iterable[Input], model: Location | None = None, threshold: float = 0.2
) -> Iterator[Classified]:
    """Each product's category, from its text alone."""
    from hangtag import categories

    check_exists(inputs)
    return categories.classify(
        flattened(inputs), Reading(), os.fspath(model) if model else None, threshold
    )
