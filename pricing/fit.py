"""Fits a price book to offers."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np
from scipy import sparse

from hangtag.pricing.assessment import Assessment, accuracy_by_superclass, influences, rival_guesses
from hangtag.pricing.book import Calibration, PriceBook, situation
from hangtag.pricing.item import Item
from hangtag.pricing.offers import FOLDS, Converted, Offers
from hangtag.pricing.paper import PaperModel, fit_paper
from hangtag.pricing.rates import bank_currencies, rate
from hangtag.pricing.regression import Design, solve
from hangtag.pricing.summary import market_summary, slot_summary
from hangtag.pricing.terms import (
    appearance_terms,
    market_terms,
    slots_of,
    spread_terms,
    time_terms,
    word_terms,
)

# How many offers' worth of evidence it takes to move a weight half way. Chosen by
# cross-validation: brands differ most, so they are shrunk least.
PENALTIES = {
    "base": 1e-3,
    "superclass": 1,
    "subclass": 2,
    "brand": 0.15,
    "brand superclass": 3,
    "brand subclass": 4,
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
ENOUGH_HELD_OUT = 8000  # offers; further folds are skipped
RARE_WORDS_ABOVE = 100_000  # offers; beyond this, a word must be in more products to be kept
MIN_CALIBRATION_OFFERS = 20  # two beyond each end of an 80% interval
WIDE_OPEN = Calibration(-0.9, 0.9)  # for want of any evidence
MIN_COUNTRY_SPREAD = 0.1  # sales taxes alone differ by that much


def months_seen(items: Sequence[Item]) -> int:
    """For how many months the typical offer's brand was watched in its country."""
    months = defaultdict(set)
    for item in items:
        if item.date:
            months[item.brand, item.country].add(item.date[:7])
    return int(np.median([len(months.get((item.brand, item.country), ())) for item in items]))


def time_design(items: Sequence[Item], as_of: str) -> Design:
    """Empty unless the same shops were seen over time: dates would only tell sources apart."""
    months = months_seen(items)
    if months < 3:
        return Design.of([()] * len(items))
    trends = Design.of(time_terms(item, as_of)[0] for item in items)
    years = np.array([time_terms(item, as_of)[2] for item in items], np.float32)
    trends = Design(sparse.csr_array(sparse.diags_array(years) @ trends.matrix), trends.terms)
    # Within one year, a season cannot be told from a trend.
    return trends.beside(Design.of(time_terms(i, as_of)[1] if months > 12 else () for i in items))


def quantiles(errors: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    low, high = np.quantile(errors, [0.1, 0.9], method="inverted_cdf", weights=weights)
    return Calibration(round(min(float(low), -0.01), 4), round(max(float(high), 0.01), 4))


class Fitter:
    """Fits the markets first; then the slots with title words, and the slots alone."""

    def __init__(
        self, offers: Offers, own_rates: Mapping[str, float], min_products: int = 1
    ) -> None:
        """A word is kept if at least `min_products` have it."""
        self.offers, self.own_rates = offers, dict(own_rates)
        self.items = items = offers.items
        self.converted = Converted(offers, own_rates)
        self.as_of, self.logs = self.converted.as_of, self.converted.logs
        folds = [offers.folds == fold for fold in range(FOLDS)]
        self.tests = [test for test in folds if 0 < test.sum() < len(items)]
        self.tests = self.tests[: math.ceil(FOLDS * ENOUGH_HELD_OUT / len(items))]
        # A product that is listed in thirty countries is not thirty pieces of evidence.
        listings = np.array([hash((item.brand, item.words or n)) for n, item in enumerate(items)])
        _, listing, repeats = np.unique(listings, return_inverse=True, return_counts=True)
        self.trust = repeats[listing] ** -0.5

        self.slots = Design.of(map(slots_of, items))
        self.plain = self.slots.beside(Design.of(map(appearance_terms, items)))
        self.plain = self.plain.beside(time_design(items, self.as_of))
        words = Design.of(map(word_terms, items))
        self.word_counts = np.maximum(np.diff(words.matrix.indptr), 1)
        self.shares = (1 / repeats[listing]).astype(np.float32)
        self.min_products = max(min_products, math.log2(2 * len(items) / RARE_WORDS_ABOVE)) - 1e-3
        words = words.only(words.matrix.T @ self.shares >= self.min_products)
        self.worded = self.plain.beside(words)
        self.is_word = np.arange(len(self.worded.terms)) >= len(self.plain.terms)
        self.penalties = self.worded.penalties(PENALTIES)
        self.fit_markets()

    def fit_markets(self) -> None:
        """Countries are compared within brands, or one with dear brands would seem dear itself."""
        markets = Design.of(
            market_terms(item)
            + [f"currency|{item.currency}"] * (item.currency in self.converted.rows)
            for item in self.items
        )
        self.markets = markets.table(np.zeros(len(markets.terms)))
        self.target = self.logs
        if len(markets.terms) < 2:
            return
        free = {"brand": 1e-3, "country": 3, "currency": 1e-3}
        others = self.plain.only(~np.char.startswith(self.plain.terms, "country"))
        design = markets.beside(others)
        weights = solve(
            design.matrix,
            self.logs - self.logs.mean(),
            self.trust,
            design.penalties(PENALTIES | free),
        )
        self.markets = markets.table(weights[: len(markets.terms)])
        self.target = self.logs - markets.matrix @ weights[: len(markets.terms)]
        for name in self.converted.rows:
            self.converted.shift(name, self.markets.pop(f"currency|{name}"))

    def weights(self, use: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Plain weights, corrections, and which terms of the corrections are known words."""
        trust, middle = self.trust * use, float(np.median(self.target[use]))
        known = self.is_word & (self.worded.matrix.T @ (self.shares * use) >= self.min_products)
        penalties = np.where(known | ~self.is_word, self.penalties, np.float32(1e9))
        joint = solve(self.worded.matrix, self.target - middle, trust, penalties)
        # Without a title the slots have more to explain. Trends and looks stay as they are.
        plain, slots = joint[~self.is_word], len(self.slots.terms)
        plain[:slots] = 0
        left = self.target - middle - self.plain.matrix @ plain
        plain[:slots] = solve(self.slots.matrix, left, trust, penalties[:slots])
        joint[~self.is_word] -= plain
        plain[self.plain.terms.index("base")] += middle
        return plain, joint, known

    def hold_out(self) -> None:
        """Sets, for each offer that `tested` marks, how a book without its product did on it."""
        size = len(self.items)
        self.tested = np.zeros(size, bool)
        self.plain_errors, self.errors, self.familiarity = np.zeros((3, size))
        self.brand_offers = np.zeros(size, int)
        _, brands = np.unique([hash(item.brand) for item in self.items], return_inverse=True)
        branded = np.array([bool(item.brand) for item in self.items])
        for test in self.tests:
            plain, corrections, known = self.weights(~test)
            familiarity = self.worded.matrix @ known.astype(np.float32) / self.word_counts
            plain_errors = self.target - self.plain.matrix @ plain
            errors = plain_errors - (self.worded.matrix @ corrections) * (familiarity > 0)
            self.tested |= test
            self.plain_errors[test], self.errors[test] = plain_errors[test], errors[test]
            self.familiarity[test] = familiarity[test]
            self.brand_offers[test] = np.bincount(brands, ~test & branded)[brands[test]]

    def calibrate_known_brands(self) -> tuple[dict[str, float], dict[str, Calibration]]:
        rows = np.flatnonzero(self.tested & (self.brand_offers > 0))
        if len(rows) < MIN_CALIBRATION_OFFERS:
            return {}, {situation(True, words): WIDE_OPEN for words in (True, False)}
        worded = rows[self.familiarity[rows] > 0]
        cases = [(row, 0.0) for row in rows.tolist()]
        cases += [(row, self.familiarity[row]) for row in worded.tolist()]
        errors = np.concatenate([self.plain_errors[rows], self.errors[worded]])
        design = Design.of(
            spread_terms(
                self.items[row].superclass,
                self.items[row].brand,
                int(self.brand_offers[row]),
                familiarity,
            )
            for row, familiarity in cases
        )
        sizes = np.log(np.abs(errors) + 0.5 * np.abs(errors).mean() + 1e-3)
        penalties = design.penalties(defaultdict(lambda: 40, base=1e-3))
        spread = solve(design.matrix, sizes, np.ones(len(sizes)), penalties, rounds=1)
        without, with_words = np.split(errors / np.exp(design.matrix @ spread), [len(rows)])
        enough = len(worded) >= MIN_CALIBRATION_OFFERS
        return design.table(spread), {
            situation(True, False): quantiles(without),
            situation(True, True): quantiles(with_words if enough else without),
        }

    def fit_unbranded(
        self, plain: np.ndarray, corrections: np.ndarray, like: Collection[str]
    ) -> tuple[dict[str, float], dict[str, Calibration]]:
        """Where the offers of the brands in `like` stand when their brand is hidden."""
        brands = [item.brand for item in self.items]
        counts = Counter(brands)
        if not like:
            like = [""] if counts[""] >= MIN_CALIBRATION_OFFERS else counts.keys()
        # An unknown brand is more like the many small ones than the few large ones.
        weight = np.array([counts[brand] ** -0.7 * (brand in like) for brand in brands])
        rows = np.flatnonzero(weight)
        weight = weight[rows] / weight[rows].mean()

        def brand_part(design: Design, weights: np.ndarray) -> np.ndarray:
            of_brand = np.array(["brand" in kind for kind in design.kinds()])
            return np.asarray(design.matrix @ (weights * of_brand))[rows]

        fitted = (self.target - self.plain.matrix @ plain)[rows]
        tested = self.tested[rows] & (self.brand_offers[rows] > 0) | (
            self.tested[rows] & (np.array(brands)[rows] == "")
        )
        gaps = np.where(tested, self.plain_errors[rows], fitted) + brand_part(self.plain, plain)
        design = Design.of(slots_of(self.items[row])[:2] for row in rows.tolist())
        levels = solve(
            design.matrix, gaps, weight, design.penalties({"base": 1e-3, "superclass": 200})
        )
        errors = gaps - design.matrix @ levels
        saved = np.where(tested, (self.plain_errors - self.errors)[rows], 0)
        worded = errors - saved + brand_part(self.worded, corrections) * tested

        def calibration(errors: np.ndarray) -> Calibration:
            if len(rows) < MIN_CALIBRATION_OFFERS:
                return WIDE_OPEN
            # A book of a few brands has not seen how far others can be from them.
            unseen = 0 if "" in like else WIDE_OPEN.high / math.sqrt(len(like))
            found = quantiles(errors, weight)
            return Calibration(-math.hypot(found.low, unseen), math.hypot(found.high, unseen))

        return design.table(levels), {
            situation(False, False): calibration(errors),
            situation(False, True): calibration(worded),
        }

    def paper_models(self, guesses: np.ndarray) -> dict[str, PaperModel]:
        errors = (self.logs - np.log(guesses))[self.tested]
        found = quantiles(errors) if len(errors) >= MIN_CALIBRATION_OFFERS else WIDE_OPEN
        interval = round(math.exp(found.low), 4), round(math.exp(found.high), 4)
        models = fit_paper(list(zip(self.items, np.exp(self.logs).tolist(), strict=True)))
        return {name: msgspec.structs.replace(m, interval=interval) for name, m in models.items()}

    def fit(self, unbranded_like: Collection[str] = ()) -> tuple[PriceBook, Assessment]:
        """A product of no known brand is priced like the brands named, or else like any."""
        self.hold_out()
        prices = np.exp(self.logs)
        guesses = {"slots": np.exp(self.logs - self.errors)}
        guesses |= rival_guesses(self.items, prices, self.tests)
        plain, corrections, _ = self.weights(np.ones(len(self.items), bool))
        spread, calibrations = self.calibrate_known_brands()
        unbranded, more = self.fit_unbranded(plain, corrections, set(unbranded_like))
        currencies = {*bank_currencies(), *self.own_rates}
        rates = {name: rate(name, self.as_of, self.own_rates) for name in sorted(currencies)}
        countries = list(self.markets.values()) or [0]
        book = PriceBook(
            currency=self.converted.currency,
            as_of=self.as_of,
            markets=market_summary(self.items),
            own_rates=self.own_rates,
            rates={name: units for name, units in rates.items() if units},
            unrated=self.converted.unrated,
            slots=slot_summary(self.items, prices),
            weights=self.markets | self.plain.table(plain),
            corrections=self.worded.table(corrections),
            unbranded=unbranded,
            spread=spread,
            calibrations=calibrations | more,
            unknown_country_spread=round(max(float(np.std(countries)), MIN_COUNTRY_SPREAD), 4),
            paper=self.paper_models(guesses["paper"]),
        )
        return book, self.assessment(book, prices, guesses)

    def assessment(
        self, book: PriceBook, prices: np.ndarray, guesses: dict[str, np.ndarray]
    ) -> Assessment:
        currency, *others = {item.currency for item in self.items}
        units = np.ones(len(prices)) if others else self.offers.prices / prices
        guesses = {method: guess * units for method, guess in guesses.items()}
        return Assessment(
            version=book.version,
            offers=len(self.items),
            skipped=self.offers.skipped,
            currency=book.currency if others else currency,
            unrated=list(book.unrated),
            accuracy=accuracy_by_superclass(self.items, prices * units, guesses, self.tested),
            attributes=influences(self.items, prices),
        )
