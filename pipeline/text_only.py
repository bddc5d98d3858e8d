"""The whole pipeline for `--no-photos`: the category from the text, and the price from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress, repeat
from typing import Any

from hangtag.pricing.item import category_of
from hangtag.pricing.market_book import AnyPricer
from hangtag.pricing.quotes import price_flags
from hangtag.shared.records import (
    UNKNOWN_CATEGORY_FLAG,
    Failure,
    Garment,
    Options,
    Price,
    Product,
    Record,
    Versions,
    timestamp,
)
from hangtag.shared.taxonomy import ZONE_OF
from hangtag.text.lexicon import Category

OPTIONS = Options(no_photos=True)


@lru_cache(maxsize=1024)
def garment_named(superclass: str, subclass: str | None) -> Garment:
    return Garment(
        zone=ZONE_OF[superclass],
        superclass=superclass,
        subclass=subclass,
        confidence=None,
        alternatives=[],
        box=None,
        colors=[],
        complexity=None,
    )


@dataclass(frozen=True)
class TextRecordBuilder:
    job: str
    pricer: AnyPricer

    @cached_property
    def common(self) -> dict[str, Any]:
        versions = Versions(segmenter="", classifier="", book=self.pricer.version)
        return {"job": self.job, "options": OPTIONS, "versions": versions}

    def __call__(self, product: Product, error: Failure | None = None) -> Record:
        if error:
            return Record.of(product, status="failed", error=error, **self.common)
        return self.records([product])[0]

    def records(self, products: Sequence[Product]) -> list[Record]:
        named = list(map(category_of, products))
        is_garment = [one.superclass in ZONE_OF for one in named]
        quoted = iter(self.pricer.quotes(list(compress(products, is_garment))))
        prices = (next(quoted) if wanted else None for wanted in is_garment)
        common = self.common | {"processed_at": timestamp()}
        return list(map(text_record, products, named, prices, repeat(common)))


def text_record(
    product: Product, named: Category, price: Price | None, common: dict[str, Any]
) -> Record:
    if price is None:
        flags = [UNKNOWN_CATEGORY_FLAG] * (named.superclass is None)
        return Record.of(product, status="no_garment", flags=flags, **common)
    garments, flags = [garment_named(named.superclass, named.subclass)], price_flags(product, price)
    return Record.of(product, status="ok", garments=garments, price=price, flags=flags, **common)
