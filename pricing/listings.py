"""Keeps the newest listing of each product in a stream of offers, in bounded memory."""

import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from hangtag.pricing.item import category_of
from hangtag.shared.records import Garment, Product, Record

# Past this, listings are sampled evenly: more would barely move a price, and cost over 700 MB.
MAX_LISTINGS = 150_000
KEY_FIELDS = "title", "id", "shop", "country"

type Key = tuple[str, ...]


class Listing(NamedTuple):
    day: str  # its date, or else the day it was processed
    processed_at: str
    product: Product
    garments: Sequence[Garment]


class Listings:
    """What it holds in the end does not depend on the order that offers came in."""

    def __init__(self) -> None:
        self.newest: dict[Key, Listing] = {}
        self.today = f"{datetime.now(UTC):%Y-%m-%d}"
        self.offers, self.one_in = 0, 1
        self.has_prices = False

    def add(self, offer: Product | Record) -> None:
        if isinstance(offer, Record):
            day = offer.date or offer.processed_at[:10]
            listing = Listing(day, offer.processed_at, offer.product, offer.garments[:1])
        else:
            listing = Listing(offer.date or self.today, "now", offer, ())  # later than any time
        self.add_listing(listing)

    def add_listing(self, listing: Listing) -> None:
        self.offers += 1
        if not self.is_sampled(key := key_of(listing.product)):
            return
        self.has_prices |= has_price(listing)
        if (held := self.newest.get(key)) is None or rank(listing) > rank(held):
            self.newest[key] = listing
        while len(self.newest) > MAX_LISTINGS:
            self.one_in *= 2
            self.newest = {key: one for key, one in self.newest.items() if self.is_sampled(key)}

    def may_keep(self, key: Key, when: tuple[str, ...]) -> bool:
        """False if a listing of that day and time is sure to lose, and so need not be read."""
        return not (held := self.newest.get(key)) or rank(held)[:3] <= (True, *when)

    def is_sampled(self, key: Key) -> bool:
        return self.one_in == 1 or zlib.crc32(f"{key[0]}{key[1]}".encode()) % self.one_in == 0

    def sorted(self) -> list[Listing]:
        """A stored photo gives the category only where the text names none."""
        return [
            one._replace(garments=()) if one.garments and names_category(one.product) else one
            for _, one in sorted(self.newest.items())
        ]


def key_of(product: Product) -> Key:
    return tuple([getattr(product, name) or "" for name in KEY_FIELDS])


def has_price(listing: Listing) -> bool:
    return bool(listing.product.price or listing.product.original_price)


def rank(listing: Listing) -> tuple[bool, str, str, str]:
    return has_price(listing), listing.day, listing.processed_at, listing.product.image_url


def names_category(product: Product) -> bool:
    return bool(category_of(product).superclass)
