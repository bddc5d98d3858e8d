"""The offers that a book is fitted on, with their prices in one currency."""

import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hangtag.pricing.item import Item, item_of
from hangtag.pricing.rates import latest_day, rate
from hangtag.shared.countries import currency_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Garment, Product

FOLDS = 5  # each fit then sees 80%, so its errors are near the whole book's
MAX_OFFERS = 5_000_000  # about 8 GB while fitting
NO_CURRENCY = "no currency or country (add --set currency=CODE)"


@dataclass
class Offers:
    items: list[Item]
    prices: np.ndarray  # each in its item's currency
    folds: np.ndarray  # all offers of one product are in the same fold
    skipped: Counter[str] = field(default_factory=Counter)


def folds_of(by_id: Sequence[int], by_title: Sequence[int]) -> np.ndarray:
    """Offers are one product if a chain of shared ids or titles links them."""
    _, ids = np.unique(by_id, return_inverse=True)
    _, titles = np.unique(by_title, return_inverse=True)
    size = len(ids)
    links = sparse.coo_array((np.ones(size, bool), (ids, size + titles)), (2 * size, 2 * size))
    products = connected_components(links, directed=False)[1][ids]
    return np.asarray(np.random.default_rng(0).permutation(2 * size)[products] % FOLDS)


def checksum(*parts: object) -> int:
    text = repr(parts).encode()
    return zlib.crc32(text) << 32 | zlib.crc32(text[::-1])


def gather(listed: Iterable[tuple[Product, Sequence[Garment]]], selling: bool = False) -> Offers:
    """Takes the price before any markdown, unless `selling`."""
    items: list[Item] = []
    prices, by_id, by_title = array("d"), array("Q"), array("Q")
    skipped: Counter[str] = Counter()
    for product, garments in listed:
        now, before = product.price or 0, product.original_price or 0
        if not (price := (now or before) if selling else max(now, before)):
            skipped["no price"] += 1
            continue
        item = item_of(product, garments)
        if not item.currency:
            if not (currency := currency_of(product.country)):
                skipped[NO_CURRENCY] += 1
                continue
            item = msgspec.structs.replace(item, currency=currency)
        if len(items) == MAX_OFFERS:
            raise HangtagError(f"a book is fitted on up to {MAX_OFFERS:,} offers; take a sample")
        items.append(item)
        prices.append(price)
        by_id.append(checksum(product.shop, item.brand, product.id))
        # Sizes and colourways mostly differ in nothing, or in their last words.
        by_title.append(checksum(item.brand, item.words.split()[:6] or product.id))
    if not items:
        causes = "; ".join(f"{count:,} have {cause}" for cause, count in skipped.items())
        raise HangtagError(f"no usable offers{': ' if causes else ''}{causes}")
    return Offers(items, np.array(prices), folds_of(by_id, by_title), skipped)


class Converted:
    """Log prices in the book's currency: the euro, unless no currency has a rate.

    A currency with no rate starts at the ratio of median prices, which the fit then refines.
    """

    def __init__(self, offers: Offers, own_rates: Mapping[str, float]) -> None:
        items = offers.items
        self.as_of = max(item.date for item in items) or latest_day()
        rates = [rate(item.currency, item.date or self.as_of, own_rates) for item in items]
        # A currency that lacks a rate on some days is treated alike on all of them.
        lacking = sorted({i.currency for i, units in zip(items, rates, strict=True) if not units})
        number = {name: index for index, name in enumerate(lacking)}
        group = np.array([number.get(item.currency, -1) for item in items])
        units = np.where(group < 0, [units or 1 for units in rates], 1)
        self.logs = np.log(offers.prices / units)

        anchor = -1 if group.min() < 0 else int(np.bincount(group).argmax())
        self.currency = "EUR" if anchor < 0 else lacking[anchor]
        middle = np.median(self.logs[group == anchor])
        self.unrated = dict.fromkeys(lacking, 0.0)
        self.rows = {name: group == number[name] for name in lacking if name != self.currency}
        for name, rows in self.rows.items():
            self.shift(name, float(np.median(self.logs[rows]) - middle))

    def shift(self, currency: str, by: float) -> None:
        self.unrated[currency] = round(self.unrated[currency] + by, 4)
        self.logs[self.rows[currency]] -= by
