"""How far the starter book is off for a shop, country or year that it was built without."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from hangtag.pricing.book import Calibration, PriceBook
from hangtag.pricing.evidence import INFLATION, OTHER_COUNTRY, OTHER_SHOP, UNKNOWN_SHOP, YEAR
from hangtag.pricing.pricer import Pricer
from hangtag.shared.records import Product
from hangtag.text.brands import shop_key

WIDENINGS = (OTHER_SHOP, OTHER_COUNTRY, YEAR, INFLATION, UNKNOWN_SHOP)
FEWEST, SAMPLE = 100, 1500  # offers of a group; its coverage is then known to within a few points
COUNTRY_GROUPS = 3  # each is a further fit
# No shop is to fall under 65% or have alarms on over 20%. These leave a margin for its dev split.
LEAST_COVERAGE, MEAN_COVERAGE, MOST_ALARMS = 0.68, 0.8, 0.18
SHORTFALL_COST = 30  # in logs of width, so high that coverage comes first
# Prices drift at least as inflation varies. Most years here are one shop's, and without an upper
# bound the years would take the blame for how those shops differ.
BOUNDS = {YEAR: (0.05, 0.15), INFLATION: (0, 0.25), UNKNOWN_SHOP: (0, 4)}


class Errors(NamedTuple):
    """A row for each held-out offer."""

    logs: np.ndarray  # of its price over the estimate
    ends: np.ndarray  # how far the interval reaches down and up with no widening
    distances: np.ndarray  # a column for each of WIDENINGS
    near: np.ndarray  # whether it gets a verdict

    def intervals(self, widenings: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(self.ends**2 + self.distances @ widenings.reshape(-1, 2) ** 2))

    def covered(self, widenings: np.ndarray) -> np.ndarray:
        low, high = self.intervals(widenings).T
        return np.asarray((-low <= self.logs) & (self.logs <= high))


def groups(products: Sequence[Product]) -> Iterator[tuple[str, Callable[[Product], bool]]]:
    """Each group to hold out, by its name and a test for its offers."""
    for shop in sorted({shop_key(product.shop) for product in products}):
        yield f"shop {shop}", lambda p, shop=shop: shop_key(p.shop) == shop
    countries = sorted({product.country or "" for product in products} - {"US", "GB", "IN", ""})
    for number in range(COUNTRY_GROUPS):
        held = set(countries[number::COUNTRY_GROUPS])
        yield f"countries {number + 1}", lambda p, held=held: p.country in held
    # Most years are one shop's, and so are held out above.
    for year in sorted({(product.date or "")[:4] for product in products} - {""}):
        shops = {product.shop for product in products if (product.date or "")[:4] == year}
        if any(p.shop in shops and (p.date or "")[:4] != year for p in products):
            yield f"year {year}", lambda p, year=year: (p.date or "")[:4] == year


def errors_of(book: PriceBook, products: Sequence[Product]) -> Errors:
    pricer, rows = Pricer(book), []
    for product in random.Random(0).sample(products, min(SAMPLE, len(products))):
        item = pricer.item(product, ())
        price, support = pricer.price(product, item), pricer.baseline(item.cell).support
        if (listed := max(product.price or 0, product.original_price or 0)) and (
            price.currency == item.currency
        ):
            ends = pricer.interval(item.cell, pricer.words(item).familiarity)
            distances = [dict(support.distances).get(name, 0) for name in WIDENINGS]
            rows.append((math.log(listed / price.amount), ends, distances, support.near))
    return Errors(*map(np.array, zip(*rows, strict=True)))


def narrowest(held_out: Mapping[str, Errors]) -> np.ndarray:
    """The widenings that cover enough of every group, each of which counts alike."""

    def cost(widenings: np.ndarray) -> float:
        scores, coverages, short = [], [], 0.0
        for name, one in held_out.items():
            (low, high), covered = one.intervals(widenings).T, one.covered(widenings)
            outside = np.maximum(0, np.maximum(-low - one.logs, one.logs - high))
            scores.append((low + high + 10 * outside).mean())  # the interval score at 80%
            coverages.append(covered.mean())
            if name.startswith("shop"):
                short += max(0, LEAST_COVERAGE - covered.mean())
                short += max(0, (one.near & ~covered).mean() - MOST_ALARMS)
        short += max(0, MEAN_COVERAGE - np.mean(coverages))
        return float(np.mean(scores) + SHORTFALL_COST * short)

    bounds = [BOUNDS.get(name, (0, 1)) for name in WIDENINGS for _ in "lh"]
    return np.asarray(
        differential_evolution(cost, bounds, rng=0, maxiter=150, tol=1e-3, polish=False).x
    )


def as_widenings(values: np.ndarray) -> dict[str, Calibration]:
    pairs = values.round(3).reshape(-1, 2).tolist()
    return {
        name: Calibration(-low, high) for name, (low, high) in zip(WIDENINGS, pairs, strict=True)
    }
