"""The default book as last learned at a location, so that adding a few products needs no new fit.

It is kept outside the catalogue, because the prices of such products depend on it, and
those of corrected products.
"""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from hangtag.pricing.market_book import MarketBook
from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.results import ResultStore

FORMAT = 1
KEY = f"_default_book.v{FORMAT}"
NEW_OFFERS = 10  # so many move the prices of their brand, and are learned from
KEPT_FROM_PRODUCTS = 1000  # a smaller market is fitted in a moment


class Saved(msgspec.Struct):
    inputs: str
    records: int  # how many the location has once the run that learned it is stored
    products: int
    book: bytes


def last_learned(store: ResultStore) -> MarketBook | None:
    with suppress(HangtagError, msgspec.DecodeError):
        return MarketBook.decode(msgspec.msgpack.decode(store.blobs.get(KEY), type=Saved).book)
    return None


@dataclass(frozen=True)
class LastBook:
    store: ResultStore
    inputs: str  # a digest of what else a fit depends on
    records: int  # in the location, with its corrections
    offers: int  # in this run's input

    def still_fitting(self) -> tuple[MarketBook, int] | None:
        """With the number of products that it was learned from."""
        if self.offers < NEW_OFFERS and self.records >= KEPT_FROM_PRODUCTS:
            with suppress(HangtagError, msgspec.DecodeError):
                saved = msgspec.msgpack.decode(self.store.blobs.get(KEY), type=Saved)
                new = abs(self.records - saved.records) + self.offers
                is_large = saved.products >= KEPT_FROM_PRODUCTS
                if saved.inputs == self.inputs and new < NEW_OFFERS and is_large:
                    return MarketBook.decode(saved.book), saved.products
        return None

    def save(self, book: MarketBook, products: int) -> None:
        saved = Saved(self.inputs, self.records + self.offers, products, book.content)
        with suppress(HangtagError):  # a producer may only read
            self.store.blobs.put(KEY, msgspec.msgpack.encode(saved))
