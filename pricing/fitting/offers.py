"""The offers that a book is fitted on."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, compress

import numpy as np

from hangtag.pricing.fitting.products import linking_keys, products_of
from hangtag.pricing.fitting.regression import numbered
from hangtag.pricing.identity import product_keys
from hangtag.pricing.item import Item, item_of
from hangtag.pricing.pricer import IMPLAUSIBLE_RATIO
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Garment, Product
from hangtag.text.brands import Brands, ambiguous_keys

MAX_OFFERS = 5_000_000  # about 8 GB while fitting
GATHERED_AT_ONCE = 500  # more are no faster
NO_PRICE, NO_CURRENCY = "no price", "no currency or country (add --set currency=CODE)"
IMPLAUSIBLE = "an implausible price (if prices are in cents, add --cents)"
FEWEST_PEERS = 3  # for a brand's own prices to outvote one of them
TRUSTED_WITHIN = 1.5  # in logs; offers further from what was expected have less of a vote

type Listed = tuple[Product, Sequence[Garment]]


@dataclass(frozen=True)
class Offers:
    items: list[Item]
    prices: np.ndarray  # each in its item's currency; zero where there is none to learn from
    keys: np.ndarray  # a row of ProductKeys for each
    products: np.ndarray  # the same number for all offers of a product
    brands: Brands  # those that the offers name, and the user's aliases
    skipped: Counter[str]

    def where(self, kept: np.ndarray) -> Offers:
        arrays = {name: getattr(self, name)[kept] for name in ("prices", "keys", "products")}
        return replace(self, items=list(compress(self.items, kept.tolist())), **arrays)


def listed_price(product: Product, selling: bool = False) -> float:
    """The price before any markdown, unless `selling`; zero for none."""
    now, before = product.price or 0, product.original_price or 0
    return (now or before) if selling else max(now, before)


def gather(listed: Iterable[Listed], known: Brands, selling: bool = False) -> Offers:
    """Offers with no price are kept, as they may link two that have one."""
    items: list[Item] = []
    prices, keys = array("d"), array("Q")
    skipped: Counter[str] = Counter()
    spellings: Counter[str] = Counter()

    def add(some: Sequence[Listed], brands: Brands) -> None:
        """A step at a time for them all, so that its code stays in the processor's caches."""
        if len(items) + len(some) > MAX_OFFERS:
            raise HangtagError(f"a book is fitted on up to {MAX_OFFERS:,} offers; take a sample")
        new = [item_of(one, brands, not garments).with_photo(garments) for one, garments in some]
        items.extend(new)
        for (product, _), item in zip(some, new, strict=True):
            keys.extend(product_keys(product, item))
            price = listed_price(product, selling)
            prices.append(price if item.currency else 0)
            if not prices[-1]:
                skipped[NO_CURRENCY if price else NO_PRICE] += 1

    unbranded: list[Listed] = []  # they wait until the others have shown which brands there are
    for batch in batched(listed, GATHERED_AT_ONCE, strict=False):
        spellings.update(product.brand for product, _ in batch if product.brand)
        add([one for one in batch if one[0].brand], known)
        unbranded += (one for one in batch if not one[0].brand)
    # The shortest spelling is the one without a line, and the commonest of those is shown.
    order = sorted(spellings, key=lambda name: (-len(name), spellings[name], name))
    word_uses = Counter(word for item in items for word in item.words.split())
    ambiguous = ambiguous_keys(Counter(item.brand for item in items), word_uses)
    found = Brands({known.key(name): name for name in order}, ambiguous, known.aliases)
    every_brand = known | found
    for batch in batched(unbranded, GATHERED_AT_ONCE, strict=False):
        add(batch, every_brand)

    if not items:
        return Offers([], np.zeros(0), np.zeros((0, 0)), np.zeros(0), found, skipped)
    linking = linking_keys(np.reshape(keys, (len(items), -1)), items, np.array(prices))
    return Offers(items, np.array(prices), linking, products_of(linking), found, skipped)


def weighted_medians(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's group's."""
    order = np.lexsort((values, groups))
    totals = np.bincount(groups, weights)
    middles = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    return np.asarray(values[order][np.minimum(middles, len(order) - 1)][groups])


def plausible(items: Sequence[Item], surprises: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`surprises` are log prices over what was expected, which only `known` rows are held to.

    The others are held to their brand or else their currency: a luxury brand is far above any
    expectation, but all of it is.
    """
    currencies, _ = numbered(item.currency for item in items)
    brands, _ = numbered((item.brand, item.currency) for item in items)
    votes = 1 / (1 + (surprises / TRUSTED_WITHIN) ** 2)
    centres = np.where(
        np.bincount(brands)[brands] >= FEWEST_PEERS,
        weighted_medians(brands, surprises, votes),
        weighted_medians(currencies, surprises, votes),
    )
    return np.asarray(np.abs(surprises - centres * ~known) < np.log(IMPLAUSIBLE_RATIO))
