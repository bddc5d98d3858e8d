"""The default book: corrections to the starter book, fitted on the user's own listed prices.

It holds one fit without each fold of products, and one on all of them. A product that it was fitted
on is priced by the fit without its fold, so its own prices never feed its estimate.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hangtag.pricing.book import Calibration, PriceBook
from hangtag.pricing.identity import ProductKeys, product_keys
from hangtag.pricing.item import UNKNOWN, Item, item_of
from hangtag.pricing.pricer import CACHED, Pricer, prices_of
from hangtag.pricing.slots import Pool, SlotIndex
from hangtag.pricing.terms import evidence_slots
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Garment, Price, Product, digest
from hangtag.shared.storage.formats import check_format
from hangtag.shared.taxonomy import OTHER
from hangtag.text.brands import Brands

FORMAT = 1
# With fewer, a shop says less of a brand than the starter book does from another country or decade.
TELLING_SHOP_OFFERS = 50
CACHED_BY_FOLD = 1024  # two batches; a fold has too few products for many to share a cell
POOLS_CACHED = 16384  # those of some thousand brands and their shops, for a feed in any order


class Lookup[T](Mapping[str, T]):
    """A table whose values are worked out as they are asked for."""

    def __init__(self, names: Mapping[str, object], get: Callable[..., T | None]) -> None:
        self.names, self.get = names, get  # type: ignore[assignment, method-assign]

    def __getitem__(self, name: str) -> T:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __contains__(self, name: object) -> bool:
        return self.get(name) is not None  # type: ignore[call-overload]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Columns(Struct, frozen=True, dict=True):
    terms: list[str]
    values: list[bytes]  # for each fit, a float16 for each term

    @cached_property
    def rows(self) -> dict[str, int]:
        return {term: row for row, term in enumerate(self.terms)}

    def table(self, fit: int) -> Lookup[float]:
        row_of, values = self.rows.get, memoryview(self.values[fit]).cast("e")  # type: ignore[call-overload]

        def get(term: str, default: float | None = None) -> float | None:
            return default if (row := row_of(term)) is None else values[row]

        return Lookup(self.rows, get)


class MarketBook(Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    prior: str  # the starter book's version
    prior_words: float
    common: PriceBook  # what is the same in every fit
    unrated: list[str]
    tables: dict[str, Columns]  # by the field of a PriceBook that they fill
    calibrations: list[dict[str, Calibration]]
    slots: SlotIndex
    keys: bytes  # those of its products, as sorted uint64
    folds: bytes  # one for each key

    @classmethod
    def decode(cls, content: bytes) -> MarketBook:
        book = msgspec.msgpack.decode(content, type=cls)
        check_format(book.format, FORMAT, "the job has a book of format")
        vars(book)["content"] = content
        return book

    @cached_property
    def content(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @cached_property
    def version(self) -> str:
        return digest(self.content)[:12]

    @cached_property
    def pool(self) -> Callable[[str], Pool]:
        return lru_cache(POOLS_CACHED)(self.slots.pool)

    def folds_of(self, of_product: ProductKeys) -> set[int]:
        keys, folds = memoryview(self.keys).cast("Q"), set()
        for key in {*of_product} - {0}:
            if (at := bisect_left(keys, key)) < len(keys) and keys[at] == key:
                folds.add(self.folds[at])
        return folds

    def fit(self, number: int, cached: int = CACHED) -> PriceBook:
        slot = lru_cache(cached)(lambda name: self.pool(name).slot(without=number))
        slots = Lookup(self.slots.members, slot)
        # A currency with no rate is only known from its prices.
        lost = [name for name in self.unrated if f"currency|{name}" not in slots]
        return replace(
            self.common,
            **{name: columns.table(number) for name, columns in self.tables.items()},
            calibrations=self.calibrations[number],
            slots=slots,
            units={name: units for name, units in self.common.units.items() if name not in lost},
        )


class MarketPricer:
    def __init__(self, book: MarketBook, prior: Pricer) -> None:
        if book.prior != prior.version:
            raise HangtagError("the job was enqueued by a hangtag with another starter book")
        self.book, self.prior, self.version = book, prior, book.version
        self.brands = cast(Brands, prior.book.brands) | cast(Brands, book.common.brands)
        self.fit = cache(self._fit)

    def _fit(self, number: int) -> Pricer:
        cached = CACHED if number == len(self.book.calibrations) - 1 else CACHED_BY_FOLD
        book, prior = self.book.fit(number, cached), self.prior
        return Pricer(book, "slots", prior.own_rates, prior, self.book.prior_words, cached)

    def _choose(self, product: Product, garments: Sequence[Garment]) -> tuple[Pricer, Item]:
        item = item_of(product, self.brands)
        return self._fit_for(item, product_keys(product, item), garments)

    def _fit_for(
        self, item: Item, keys: ProductKeys, garments: Sequence[Garment] = ()
    ) -> tuple[Pricer, Item]:
        pictured = item.with_photo(garments)
        folds = self.book.folds_of(keys) or {len(self.book.calibrations) - 1}
        if len(folds) > 1:  # it joins two products, and no fit is without both
            return self.prior, pictured
        pricer = self.fit(folds.pop())
        slots = pricer.book.slots
        if f"brand|{item.brand}" not in slots:
            ours, priors = (one.baseline(item.cell) for one in (pricer, self.prior))
            shop = slots.get(evidence_slots(ours.item)[1])
            by_shop = shop and shop.offers >= TELLING_SHOP_OFFERS and not priors.support.near
            if (priors.support.brand_offers and not by_shop) or "all offers|" not in slots:
                return self.prior, pictured
        # It was fitted on categories from text, and its intervals hold for those.
        if item.superclass in (UNKNOWN, OTHER) and f"superclass|{pictured.superclass}" in slots:
            return pricer, pictured
        return pricer, item

    def quote(self, product: Product, garments: Sequence[Garment] = ()) -> Price:
        pricer, item = self._choose(product, garments)
        return pricer.price(product, item)

    def quotes(self, products: Sequence[Product]) -> list[Price]:
        """From their text alone."""
        items = [item_of(product, self.brands) for product in products]
        chosen = map(self._fit_for, items, list(map(product_keys, products, items)))
        return prices_of(
            [(pricer, one, item) for one, (pricer, item) in zip(products, chosen, strict=True)]
        )

    def explain(self, product: Product, garments: Sequence[Garment] = ()) -> dict[str, Any]:
        pricer, item = self._choose(product, garments)
        return pricer.explanation(product, item)


type AnyPricer = Pricer | MarketPricer
