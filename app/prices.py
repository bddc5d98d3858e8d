"""Price books and quotes, from feeds or from stored results. No photo is fetched."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from hangtag.pricing.book import PriceBook
from hangtag.pricing.pricer import Method, Pricer
from hangtag.pricing.rates import read_rates
from hangtag.producer.feeds.inputs import FEED_SUFFIXES, Input, read_inputs
from hangtag.producer.feeds.reader import Feed, Reading
from hangtag.producer.feeds.values import UnclearValue, read_date
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import scheme_of
from hangtag.shared.records import Price, Product, Record, StoredProduct
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import ResultStore, decode_record

if TYPE_CHECKING:
    from hangtag.pricing.assessment import Assessment

log = logging.getLogger(__name__)

FIT_NEEDS = ("price", "original_price", "sale_price")
QUOTE_NEEDS = ("title", "brand", "category")


class Quote(Struct, frozen=True, omit_defaults=True):
    id: str
    price: Price
    explanation: dict[str, Any] | None = None


class ExplainedRecord(Record, frozen=True, kw_only=True):
    explanation: dict[str, Any]


def read_listed(inputs: Iterable[Input], reading: Reading) -> Iterator[Product | Record]:
    """A folder or S3 prefix holds results; so may a feed, if `hangtag results` wrote it."""
    reading.keep_records, settings = True, Settings.load()

    def is_store(item: Input) -> bool:
        named = isinstance(item, str | os.PathLike)
        if named and scheme_of(str(item)) == "s3":
            return Path(str(item)).suffix.lower() not in FEED_SUFFIXES
        return named and Path(str(item)).is_dir()

    for stored, group in groupby(inputs, is_store):
        for location in map(str, group if stored else ()):
            if (first := next(lines := ResultStore(location).newest().lines(), None)) is None:
                raise HangtagError(f"{location} holds no results")
            yield from map(decode_record, chain([first], lines))
        for product in () if stored else read_inputs(group, reading, settings):
            yield product.record if isinstance(product, StoredProduct) else product


def with_defaults(product: Product, defaults: Mapping[str, str]) -> Product:
    """`--set` for a stored record, which no feed reader has seen."""
    if not defaults:
        return product
    given = Feed("--set", "", Reading(defaults=defaults)).product({"id": product.id}, 1)
    assert isinstance(given, Product)
    lacking = {name: getattr(given, name) for name in defaults if not getattr(product, name)}
    return replace(product, **lacking)


def fit(
    inputs: Iterable[Input], reading: Reading, selling: bool, rates: Mapping[str, float]
) -> tuple[PriceBook, Assessment]:
    from hangtag.pricing.fit import Fitter
    from hangtag.pricing.offers import gather

    listed = (
        (with_defaults(one.product, reading.defaults), one.garments)
        if isinstance(one, Record)
        else (one, [])
        for one in read_listed(inputs, reading)
    )
    return Fitter(gather(listed, selling), rates).fit()


def load_pricer(book: object, method: Method, rates: Mapping[str, str | float]) -> Pricer:
    if method not in get_args(Method):
        raise HangtagError(f"the method is slots or paper, not {method!r}")
    return Pricer(PriceBook.load(Settings.load(book=book).book), method, read_rates(rates))


def quoter(
    reading: Reading, pricer: Pricer, date: str | None, explain: bool
) -> Callable[[Product | Record], Quote | Record]:
    """A stored record comes back whole, with its new price."""
    if date:
        try:
            date = read_date(date, reading.day_first)
        except UnclearValue as problem:
            raise HangtagError(f"--date {date}: {problem}") from None
        if "trend|" not in pricer.book.weights:
            log.warning("the book has no trend: its shops were not seen in three different months")

    def quote(listed: Product | Record) -> Quote | Record:
        if not isinstance(listed, Record):
            product = replace(listed, date=date) if date else listed
            return Quote(
                product.id, pricer.quote(product), pricer.explain(product) if explain else None
            )
        if not listed.garments:
            return listed
        product = with_defaults(listed.product, reading.defaults)
        product = replace(product, date=date or product.date)
        versions = replace(listed.versions, book=pricer.version)
        record = replace(listed, price=pricer.quote(product, listed.garments), versions=versions)
        if explain:
            return ExplainedRecord(
                **asdict(record), explanation=pricer.explain(product, listed.garments)
            )
        return record

    return quote
