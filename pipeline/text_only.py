"""The whole pipeline for `--no-photos`: the category from the text, and the price from that."""

from dataclasses import dataclass
from functools import lru_cache

from hangtag.pricing.market_book import AnyPricer
from hangtag.pricing.quotes import price_flags
from hangtag.shared.records import (
    UNKNOWN_CATEGORY_FLAG,
    Failure,
    Garment,
    Options,
    Product,
    Record,
    Versions,
)
from hangtag.shared.taxonomy import ZONE_OF
from hangtag.text.lexicon import category_in
from hangtag.text.words import title_words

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

    def __call__(self, product: Product, error: Failure | None = None) -> Record:
        versions = Versions(segmenter="", classifier="", book=self.pricer.version)
        common = {"job": self.job, "options": OPTIONS, "versions": versions}
        if error:
            return Record.of(product, status="failed", error=error, **common)
        named = category_in(title_words(product.title, product.brand), product.category)
        if named.superclass not in ZONE_OF:
            flags = [UNKNOWN_CATEGORY_FLAG] * (named.superclass is None)
            return Record.of(product, status="no_garment", flags=flags, **common)
        garments, price = (
            [garment_named(named.superclass, named.subclass)],
            self.pricer.quote(product),
        )
        flags = price_flags(product, price)
        return Record.of(
            product, status="ok", garments=garments, price=price, flags=flags, **common
        )
