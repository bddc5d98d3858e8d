"""How well a book prices products that it was not fitted on, and what moves prices."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec import Struct
from scipy import special, stats

from hangtag.pricing.book import Calibration, PriceBook
from hangtag.pricing.fitting.books import BookFit
from hangtag.pricing.item import UNKNOWN, Item
from hangtag.pricing.paper import fit_paper, model_for
from hangtag.shared.taxonomy import OTHER

SIGNIFICANCE = 0.05  # the paper's
MIN_GROUP = 5  # the test's normal approximation is poor below this
ATTRIBUTES: dict[str, Callable[[Item], str]] = {
    "superclass": lambda item: item.superclass.strip(UNKNOWN),
    "subclass": lambda item: item.subclass,
    "brand": lambda item: item.brand,
    "country": lambda item: item.country,
    "month": lambda item: item.date[5:7],
    "color": lambda item: item.color,
}
GROUP_NAMES = {UNKNOWN: "unnamed", OTHER: "not a garment"}


class Errors(Struct, frozen=True):
    mae: float
    median_percent: float
    r: float | None  # the paper's: 1 - MAE / standard deviation


class Accuracy(Struct, frozen=True):
    offers: int
    methods: dict[str, Errors]


class Influence(Struct, frozen=True):
    values: int
    significant: int
    moves_price: bool  # the paper's rule: more than half of its values do


class Assessment(Struct, frozen=True, kw_only=True):
    version: str
    offers: int
    skipped: dict[str, int]
    currency: str  # of the MAEs
    unrated: list[str]
    accuracy: dict[str, Accuracy]  # by superclass, and for "all"
    attributes: dict[str, Influence]


def rival_guesses(
    items: Sequence[Item], prices: np.ndarray, tests: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """The paper's method and the superclass's median, each fitted without the offers it prices."""
    paper, median = np.full((2, len(items)), np.nan)
    superclasses = np.array([item.superclass for item in items])
    for test in tests:
        rest = np.flatnonzero(~test).tolist()
        models = fit_paper(list(zip((items[i] for i in rest), prices[rest].tolist(), strict=True)))
        for row in np.flatnonzero(test).tolist():
            paper[row] = math.prod(model_for(models, items[row]).estimate(items[row])[0].values())
        for name in np.unique(superclasses[test]):
            kin = (superclasses == name) & ~test
            median[test & (superclasses == name)] = np.median(prices[kin if kin.any() else ~test])
    return {"paper": paper, "median": median}


def errors_of(truth: np.ndarray, guess: np.ndarray) -> Errors:
    misses, deviation = np.abs(guess - truth), float(truth.std())
    return Errors(
        round(float(misses.mean()), 2),
        round(100 * float(np.median(misses / truth)), 1),
        round(1 - float(misses.mean()) / deviation, 3) if deviation > 1e-9 * truth[0] else None,
    )


def accuracy_by_superclass(
    items: Sequence[Item], truth: np.ndarray, guesses: dict[str, np.ndarray], tested: np.ndarray
) -> dict[str, Accuracy]:
    superclasses = np.array([item.superclass for item in items])
    groups = {name: tested & (superclasses == name) for name in np.unique(superclasses).tolist()}
    return {
        GROUP_NAMES.get(name, name): Accuracy(
            int(rows.sum()), {m: errors_of(truth[rows], g[rows]) for m, g in guesses.items()}
        )
        for name, rows in (groups | {"all": tested}).items()
        if rows.any()
    }


def mann_whitney(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Two-sided p for each group against the rest. Unlike SciPy's, it ranks once for all groups."""
    ranks, sizes = stats.rankdata(values), np.bincount(groups).astype(float)
    pairs = sizes * (len(values) - sizes)
    u = np.bincount(groups, ranks) - sizes * (sizes + 1) / 2
    deviation = np.sqrt(stats.tiecorrect(ranks) * pairs * (len(values) + 1) / 12)
    z = (np.abs(u - pairs / 2) - 0.5) / np.maximum(deviation, 1e-9)
    return np.asarray(np.minimum(2 * special.ndtr(-z), 1))


def influences(items: Sequence[Item], prices: np.ndarray) -> dict[str, Influence]:
    found = {}
    for name, value_of in ATTRIBUTES.items():
        numbers = {"": 0}
        groups = np.array([numbers.setdefault(value_of(item), len(numbers)) for item in items])
        if len(numbers) > 2:
            known = groups > 0
            large = np.bincount(groups[known]) >= MIN_GROUP
            hits = int((mann_whitney(groups[known], prices[known])[large] < SIGNIFICANCE).sum())
            found[name] = Influence(int(large.sum()), hits, 2 * hits > int(large.sum()))
    return found


def assessed_book(
    fit: BookFit, widenings: dict[str, Calibration], unbranded_like: Collection[str] = ()
) -> tuple[PriceBook, Assessment]:
    items, prices, tested = fit.offers.items, np.exp(fit.logs), fit.held_out.tested
    tests = [test for used in fit.fitter.used.T if (test := tested & ~used).any()]
    guesses = {"slots": np.exp(fit.logs - fit.held_out.errors)} | rival_guesses(
        items, prices, tests
    )
    book = fit.book(widenings, fit.paper_models(guesses["paper"]), unbranded_like)

    currency, *others = {item.currency for item in items}
    units = np.ones(len(prices)) if others else fit.offers.prices / prices
    guesses = {method: guess * units for method, guess in guesses.items()}
    return book, Assessment(
        version=book.version,
        offers=len(items),
        skipped=fit.offers.skipped,
        currency=book.currency if others else currency,
        unrated=sorted({*fit.converted.unrated, book.currency} - {"EUR"}),
        accuracy=accuracy_by_superclass(items, prices * units, guesses, tested),
        attributes=influences(items, prices),
    )
