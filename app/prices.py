"""Price books and quotes, from feeds or from stored results. No photo is fetched."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from msgspec.structs import asdict, replace

from hangtag.books import choose_pricer, read_aliases
from hangtag.pricing.book import PriceBook, starter_book
from hangtag.pricing.evidence import inherited_widenings
from hangtag.pricing.pricer import Method, Pricer
from hangtag.pricing.quotes import Quote, quotes_of
from hangtag.pricing.rates import read_rates
from hangtag.producer.feeds.inputs import FEED_SUFFIXES, Input, read_inputs
from hangtag.producer.feeds.reader import Feed, Reading
from hangtag.producer.feeds.values import UnclearValue, read_date
from hangtag.shared.batches import BATCH, batches_of
from hangtag.shared.countries import currency_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import scheme_of
from hangtag.shared.records import Product, Record, StoredProduct
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.market.selection import Unit
    from hangtag.pricing.fitting.assessment import Assessment

log = logging.getLogger(__name__)

FIT_NEEDS = ("price", "original_price", "sale_price")
QUOTE_NEEDS = ("title", "brand", "category")


type Quoter = Callable[[list[Product | Record]], list[Quote | Record]]


class ExplainedRecord(Record, frozen=True, kw_only=True):
    explanation: dict[str, Any]


def read_listed(
    inputs: Iterable[Input], reading: Reading, per: Unit = "offer"
) -> Iterator[Product | Record]:
    """A folder or S3 prefix holds results; so may a feed, if `hangtag results` wrote it."""
    reading.keep_records, settings = True, Settings.load()

    def is_store(item: Input) -> bool:
        named = isinstance(item, str | os.PathLike)
        if named and scheme_of(str(item)) == "s3":
            return Path(str(item)).suffix.lower() not in FEED_SUFFIXES
        return named and Path(str(item)).is_dir()

    for stored, group in groupby(inputs, is_store):
        for location in map(str, group if stored else ()):
            import pyarrow

            from hangtag.market.catalogue import Catalogue
            from hangtag.market.selection import Selected, Selection

            if not (catalogue := Catalogue.open(location, settings)):
                raise HangtagError(f"{location} holds no results")
            yield from Selected(catalogue, Selection(per=per)).records()
            pyarrow.default_memory_pool().release_unused()  # NumPy cannot use what Arrow keeps
        for product in () if stored else read_inputs(group, reading, settings):
            yield product.record if isinstance(product, StoredProduct) else product


def with_defaults(defaults: Mapping[str, str], offer: Product | Record) -> Product | Record:
    """`--set` for a stored record, which no feed reader has seen."""
    if not (defaults and isinstance(offer, Record)):
        return offer
    given = Feed("--set", "", Reading(defaults=defaults)).product({"id": offer.id}, 1)
    assert isinstance(given, Product)
    lacking = {name: getattr(given, name) for name in defaults if not getattr(offer.product, name)}
    renamed = {"price": "listed_price", "currency": "listed_currency"}
    return replace(offer, **{renamed.get(name, name): value for name, value in lacking.items()})


def fit(
    inputs: Iterable[Input],
    reading: Reading,
    selling: bool,
    rates: Mapping[str, float],
    brands: str | os.PathLike[str] | None,
) -> tuple[PriceBook, Assessment]:
    from hangtag.pricing.fitting.assessment import assessed_book
    from hangtag.pricing.fitting.books import BookFit
    from hangtag.pricing.fitting.offers import gather

    aliases = read_aliases(Settings.load(brands=brands).brands)
    # The trend is by the month, so more sightings would only weigh a long-listed product more.
    offers = read_listed(inputs, reading, per="offer a month")
    listed = (
        (one.product, one.garments) if isinstance(one, Record) else (one, [])
        for one in map(partial(with_defaults, reading.defaults), offers)
    )
    return assessed_book(
        BookFit(gather(listed, aliases, selling), rates), inherited_widenings(starter_book())
    )


def quoting(
    inputs: Iterable[Input],
    live: bool,
    reading: Reading,
    settings: Settings,
    method: Method,
    rates: Mapping[str, str | float],
    date: str | None,
    explain: bool,
) -> tuple[Quoter, Iterator[Product | Record]]:
    """What gives a batch its quotes, and the offers. A stored record comes back whole."""
    if method not in get_args(Method):
        raise HangtagError(f"the method is slots or paper, not {method!r}")
    try:
        date = date and read_date(date, reading.day_first)
    except UnclearValue as problem:
        raise HangtagError(f"--date {date}: {problem}") from None
    offers = map(partial(with_defaults, reading.defaults), read_listed(inputs, reading))
    listed, pricer = choose_pricer(offers, live, settings, method, read_rates(rates), parse=True)
    if date and not (isinstance(pricer, Pricer) and "trend|" in pricer.book.weights):
        log.warning("the book has no trend; `price fit` finds one in three months of offers")

    def dated(offer: Product | Record) -> Product:
        product = offer.product if isinstance(offer, Record) else offer
        if date:  # its listed price stays in the currency that it was in
            currency = product.currency or currency_of(product.country, product.date)
            product = replace(product, date=date, currency=currency)
        return product

    def repriced(stored: Record) -> Record:
        from hangtag.market.corrections.prices import requoted  # feeds need no catalogue

        record = requoted(pricer, stored, dated(stored)) if stored.garments else stored
        if explain and record.price:
            explanation = pricer.explain(dated(stored), stored.garments)
            return ExplainedRecord(**asdict(record), explanation=explanation)
        return record

    def quote(offers: list[Product | Record]) -> list[Quote | Record]:
        products = [dated(one) for one in offers if not isinstance(one, Record)]
        quotes = quotes_of(pricer, products, explain)
        return [repriced(one) if isinstance(one, Record) else next(quotes) for one in offers]

    return quote, listed


def quoted(
    quote: Quoter, offers: Iterator[Product | Record], live: bool
) -> Iterator[Quote | Record]:
    """`live` offers do not wait for a batch to fill."""
    return chain.from_iterable(map(quote, batches_of(offers, 1 if live else BATCH)))
