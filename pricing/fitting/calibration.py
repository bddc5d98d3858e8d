"""Intervals from held-out errors, and where a brand that a book lacks is likely to stand.

As in the fitter, there is a result for each fit, from the offers that it may use.
"""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from hangtag.pricing.book import Calibration, situation
from hangtag.pricing.fitting.fitter import Fitter, Weights
from hangtag.pricing.fitting.regression import Design, numbered, ridge, robust_ridge
from hangtag.pricing.pricer import WIDE_OPEN
from hangtag.pricing.terms import spread_terms, unbranded_terms

HALF_TRUSTED = 10  # errors; so many put just one beyond each end of an 80% interval
NEGLIGIBLE_DOUBT = 0.02
NARROWEST = 0.01  # in logs; even a list of equal prices leaves room for rounding
SPREAD_PENALTY = 40  # an error's size is noisy, so it takes many to tell one brand's from another's
UNBRANDED_PENALTIES = {"base": 1e-3, "superclass": 200, "shop": 20}
SMALL_BRANDS_WEIGHT = -0.7  # an unknown brand is more like the many small ones than the few large

Calibrations = list[dict[str, Calibration]]


def quantiles(errors: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    doubt = 1 / (1 + (len(errors) / HALF_TRUSTED) ** 2)
    low = high = 0.0
    if len(errors):
        low, high = np.quantile(errors, [0.1, 0.9], method="inverted_cdf", weights=weights).tolist()
    ends = round(min(low, -NARROWEST), 4), round(max(high, NARROWEST), 4)
    return Calibration(*ends, round(doubt, 3) if doubt > NEGLIGIBLE_DOUBT else 0)


class HeldOut:
    """For each offer that `tested` marks, how the fit without its product did on it."""

    def __init__(self, fitter: Fitter) -> None:
        self.fitter, own, used = fitter, fitter.own_fit, fitter.used
        self.tested = (fitter.folds < used.shape[1] - 1) & own(
            used.any(axis=0) & np.ones_like(used)
        )
        known = own(fitter.known_word_counts())
        self.familiarity = known / fitter.word_counts
        self.plain_errors = own(fitter.target - fitter.plain.matrix @ fitter.plain_weights)
        self.errors = self.plain_errors - own(fitter.worded.matrix @ fitter.corrections) * (
            known > 0
        )
        self.brands, self.brand_keys = numbered(item.brand for item in fitter.items)
        counts = np.array([np.bincount(self.brands, column) for column in used.T], int).T
        self.brand_offers = own(counts[self.brands])

    def known_brands(self) -> tuple[Weights, Calibrations]:
        """The weights of the expected error, and the intervals in those."""
        rows = np.flatnonzero(self.tested & (self.brand_offers > 0))
        worded = rows[self.familiarity[rows] > 0]
        cases, items = np.concatenate([rows, worded]), self.fitter.items
        errors = np.concatenate([self.plain_errors[rows], self.errors[worded]])
        familiarity = np.append(np.zeros(len(rows)), np.round(self.familiarity[worded] * 5) / 5)
        facts = zip(
            cases.tolist(), self.brand_offers[cases].tolist(), familiarity.tolist(), strict=True
        )
        groups = numbered((items[row].superclass, items[row].brand, *rest) for row, *rest in facts)
        design, used = (
            Design.of_groups(groups, lambda one: spread_terms(*one)),
            self.fitter.used[cases],
        )

        typical = np.abs(errors) @ used / np.maximum(used.sum(axis=0), 1)
        sizes = np.log(np.abs(errors)[:, None] + 0.5 * typical + 1e-3)
        penalties = design.penalties(defaultdict(lambda: SPREAD_PENALTY, base=1e-3))
        spread = ridge(design, sizes, used, penalties)
        scaled = errors[:, None] / np.exp(design.matrix @ spread)
        has_words = np.arange(len(cases)) >= len(rows)
        return Weights(design.terms, spread), [
            {situation(True, w): quantiles(one[use & (has_words == w)]) for w in (False, True)}
            for one, use in zip(scaled.T, used.T, strict=True)
        ]

    def unknown_brands(
        self, like: Collection[str] = (), prior_levels: np.ndarray | None = None
    ) -> tuple[Weights, Calibrations]:
        """Where the offers of the brands in `like`, or of all, stand when their brand is hidden.

        `prior_levels` are what a prior book added for knowing each offer's brand.
        """
        fitter = self.fitter
        alike = np.array([not like or key in like for key in self.brand_keys])
        weight = (np.bincount(self.brands) ** SMALL_BRANDS_WEIGHT * alike)[self.brands]
        trust = (weight / weight[weight > 0].mean())[:, None] * fitter.used

        def without_brand(design: Design, weights: np.ndarray) -> np.ndarray:
            others = np.array(["brand" not in kind for kind in design.kinds()])
            return np.asarray(design.matrix @ (weights * others[:, None]))

        gaps = fitter.target - without_brand(fitter.plain, fitter.plain_weights)
        gaps += 0 if prior_levels is None else prior_levels[:, None]
        design = Design.of_groups(fitter.cells, unbranded_terms)
        penalties = design.penalties(UNBRANDED_PENALTIES | {"base": fitter.by_kind["base"] / 10})
        levels = robust_ridge(design, gaps, trust, penalties * fitter.stiffness)
        errors = fitter.own_fit(gaps - design.matrix @ levels)
        worded = errors - fitter.own_fit(without_brand(fitter.worded, fitter.corrections))

        def calibration(errors: np.ndarray, trust: np.ndarray) -> Calibration:
            rows = (trust > 0) & (self.tested | (self.tested.sum() == 0))
            found = quantiles(errors[rows], trust[rows].astype(float))
            # A book of a few brands has not seen how far others can be from them.
            unseen = WIDE_OPEN / math.sqrt(max(len(np.unique(self.brands[rows])), 1))
            ends = (round(math.hypot(end, unseen), 4) for end in (found.low, found.high))
            return Calibration(-next(ends), next(ends), found.doubt)

        return Weights(design.terms, levels), [
            {situation(False, w): calibration(worded if w else errors, one) for w in (False, True)}
            for one in trust.T
        ]
