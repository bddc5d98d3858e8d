"""Fits a book's weights several times over: once without each fold of products, and once on all.

Every array of weights has a column for each of those fits, and the last is the one on all.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hangtag.pricing.fitting.regression import Design, medians, numbered, robust_ridge
from hangtag.pricing.fitting.words import vocabulary
from hangtag.pricing.item import Item
from hangtag.pricing.terms import appearance_terms, market_terms, slots_of, time_terms

# How many offers' worth of evidence it takes to move a weight half way. Chosen by
# cross-validation: brands differ most, so they are shrunk least.
PENALTIES = {
    "base": 1e-3,
    "superclass": 1,
    "subclass": 2,
    "brand": 0.15,
    "brand superclass": 3,
    "brand subclass": 4,
    "brand shop": 3,
    "country superclass": 30,
    "country brand": 10,
    "color": 30,
    "complexity": 30,
    "trend": 8,
    "season": 30,
    "word": 2,
    "words": 8,
    "superclass word": 6,
    "brand word": 4,
}
# Countries are compared within brands and shops, or one with dear ones would seem dear itself. A
# currency with no rate has only its prices to go by, so it comes before them all.
MARKET_PENALTIES = {"brand": 1e-2, "shop": 0.3, "country": 3, "currency": 1e-5}
NEVER = np.float32(1e12)  # the penalty of a term that a fit may not use
TREND_MONTHS, SEASON_MONTHS = 3, 13  # within one year, a season cannot be told from a trend


class Weights(NamedTuple):
    terms: list[str]
    values: np.ndarray  # a row for each term, a column for each fit

    def table(self) -> dict[str, float]:
        """Of the fit on all offers."""
        return dict(
            zip(self.terms, self.values[:, -1].astype(float).round(4).tolist(), strict=True)
        )


def months_seen(items: Sequence[Item]) -> int:
    """For how many months the typical offer's brand was watched in its country."""
    months = defaultdict(set)
    for item in items:
        if item.date:
            months[item.brand, item.country].add(item.date[:7])
    return int(np.median([len(months.get((item.brand, item.country), ())) for item in items]))


class Fitter:
    """Fits the markets first; then the slots with title words, and the slots alone.

    An offer is left out of the fit whose number is its fold, if there is one. A word is kept if
    `min_products` have it, and `stiffness` multiplies every penalty.
    """

    def __init__(
        self,
        items: Sequence[Item],
        target: np.ndarray,
        trust: np.ndarray,
        folds: np.ndarray,
        held_out: int,
        unrated: Collection[str] = (),
        as_of: str | None = None,
        min_products: float = 1,
        stiffness: float = 1,
        base_penalty: float = PENALTIES["base"],
    ) -> None:
        self.items, self.folds, self.stiffness = items, folds, np.float32(stiffness)
        self.by_kind = PENALTIES | {"base": base_penalty}
        self.used = folds[:, None] != np.append(np.arange(held_out), -1)
        self.trust = (trust[:, None] * self.used).astype(np.float32)
        numbers, cells = numbered(item.cell for item in items)
        self.cells = numbers, [Item(*cell) for cell in cells]  # type: ignore[arg-type]

        self.slots = self.plain = Design.of_groups(self.cells, slots_of)
        if any(item.complexity is not None for item in items):
            self.plain = self.plain.beside(Design.of(map(appearance_terms, items)))
        if as_of:
            self.plain = self.plain.beside(self.time_design(as_of))
        # Before the words, so that its own large design is gone by then.
        self.markets, self.target = self.fit_markets(target[:, None].astype(np.float32), unrated)
        self.worded, self.word_counts, self.known_words = self.word_design(min_products)
        self.plain_weights, self.corrections = self.fit_slots_and_words()

    def word_design(self, min_products: float) -> tuple[Design, np.ndarray, np.ndarray]:
        """The plain terms and the words; each title's count of terms; and each fit's own words."""
        words, counts, known = vocabulary(self.items, self.used, min_products)
        return self.plain.beside(words), np.maximum(counts, 1), known

    def known_word_counts(self) -> np.ndarray:
        """How many of each title's terms each fit knows."""
        known = np.pad(self.known_words, ((len(self.plain.terms), 0), (0, 0)))
        return np.asarray(self.worded.matrix @ known.astype(np.float32))

    def time_design(self, as_of: str) -> Design:
        """Empty unless the same shops were seen over time: dates would only tell sources apart."""
        if (months := months_seen(self.items)) < TREND_MONTHS:
            return Design.of([()] * len(self.items))
        numbers, cells = self.cells
        timed = numbers, [time_terms(cell, as_of) for cell in cells]
        trends = Design.of_groups(timed, lambda terms: terms[0])
        years = np.array([terms[2] for terms in timed[1]], np.float32)[numbers]
        trends = Design(sparse.csr_array(sparse.diags_array(years) @ trends.matrix), trends.terms)
        seasonal = months >= SEASON_MONTHS
        return trends.beside(Design.of_groups(timed, lambda terms: terms[1] * seasonal))

    def fit_markets(
        self, target: np.ndarray, unrated: Collection[str]
    ) -> tuple[Weights, np.ndarray]:
        """The markets' weights, and what they leave of the target."""
        markets = Design.of_groups(self.cells, market_terms)
        markets = markets.only(
            np.array([t.startswith("country") or t[9:] in unrated for t in markets.terms], bool)
        )
        weights = np.zeros((len(markets.terms), self.used.shape[1]), np.float32)
        if len(markets.terms) > 1 or unrated:
            design = markets.beside(
                self.plain.only(~np.char.startswith(self.plain.terms, "country"))
            )
            design = design.beside(Design.of_groups(self.cells, lambda cell: [f"shop|{cell.shop}"]))
            penalties = design.penalties(self.by_kind | MARKET_PENALTIES)
            penalties[~np.char.startswith(design.terms, "currency")] *= self.stiffness
            left = target - self.middle(target)
            weights = robust_ridge(design, left, self.trust, penalties)[: len(weights)]
        return Weights(markets.terms, weights), target - markets.matrix @ weights

    def middle(self, target: np.ndarray) -> np.ndarray:
        """Where the base starts from. Corrections to a prior start from nothing."""
        free = self.by_kind["base"] == PENALTIES["base"]
        return medians(target, self.used) if free else np.zeros(self.used.shape[1], np.float32)

    def fit_slots_and_words(self) -> tuple[np.ndarray, np.ndarray]:
        plain_terms, slots = len(self.plain.terms), len(self.slots.terms)
        middle = self.middle(self.target)
        known = np.vstack([np.ones((plain_terms, len(middle)), bool), self.known_words])
        penalties = np.where(known, self.worded.penalties(self.by_kind) * self.stiffness, NEVER)
        target = self.target - middle
        # The slots alone cost little to fit, and the words start from there.
        joint = np.zeros(known.shape, np.float32)
        joint[:slots] = alone = robust_ridge(self.slots, target, self.trust, penalties[:slots])
        joint = robust_ridge(self.worded, target, self.trust, penalties, joint) * known
        # Without a title the slots have more to explain. Trends and appearance stay as they are.
        plain = joint[:plain_terms].copy()
        if plain_terms > slots:
            left = target - self.plain.matrix[:, slots:] @ plain[slots:]
            alone = robust_ridge(self.slots, left, self.trust, penalties[:slots])
        plain[:slots] = alone
        joint[:plain_terms] -= plain
        plain[self.plain.terms.index("base")] += middle
        return plain, joint

    def own_fit(self, values: np.ndarray) -> np.ndarray:
        """Each offer's value in the fit that left it out, or else in the fit on all."""
        return np.asarray(
            values[np.arange(len(values)), np.minimum(self.folds, values.shape[1] - 1)]
        )

    @property
    def weights(self) -> Weights:
        values = np.vstack([self.markets.values, self.plain_weights])
        return Weights(self.markets.terms + self.plain.terms, values)
