"""Fits a price book to offers."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hangtag.pricing.book import (
    Calibration,
    Market,
    PriceBook,
    Slot,
    situation,
    slot_names,
    spread_terms,
    time_terms,
)
from hangtag.pricing.item import Item, look_terms, market_terms, slot_terms, word_terms
from hangtag.pricing.rates import bank_currencies, latest_day, rate
from hangtag.pricing.regression import Design, solve

# How many offers' worth of evidence it takes to move a weight half way.
PENALTIES = {
    "base": 1e-3,
    "superclass": 1,
    "subclass": 2,
    "brand": 0.25,
    "brand superclass": 3,
    "brand subclass": 4,
    "country superclass": 30,
    "country brand": 10,
    "color": 30,
    "complexity": 30,
    "trend": 8,
    "season": 30,
    "word": 3,
    "words": 6,
    "superclass word": 10,
    "brand word": 6,
}
FOLDS = 5
ONE_FOLD_ABOVE = 150_000  # offers; a fifth of these is plenty to calibrate on
MIN_QUARTILE_OFFERS = 5
MIN_CALIBRATION_OFFERS = 20
WIDE_OPEN = Calibration(-0.9, 0.9)  # for want of any evidence
MIN_COUNTRY_SPREAD = 0.1


@dataclass(frozen=True)
class Offers:
    items: Sequence[Item]
    prices: np.ndarray  # each in its item's currency
    products: np.ndarray  # a number shared by the offers of one product


def slots_of(item: Item) -> tuple[str, ...]:
    return slot_terms(item.superclass, item.subclass, item.brand, item.country)


def product_number(item: Item, fallback: str) -> int:
    """Sizes, colourways and translations of a product mostly share the start of their title."""
    start = item.words.split()[:4]
    return zlib.crc32(f"{item.brand} {' '.join(start) or fallback}".encode())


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
    """Fits in steps, each on what the last left over: markets, then slots, then title words."""

    def __init__(self, offers: Offers, own_rates: Mapping[str, float], min_products: int) -> None:
        self.items = items = offers.items
        self.own_rates = dict(own_rates)
        self.as_of = max(item.date for item in items) or latest_day()
        self.folds = offers.products % FOLDS
        # A product that is listed in thirty countries is not thirty pieces of evidence.
        listings = np.array([hash((item.brand, item.words or n)) for n, item in enumerate(items)])
        _, listing, repeats = np.unique(listings, return_inverse=True, return_counts=True)
        self.trust = repeats[listing] ** -0.5

        slots = Design.of(map(slots_of, items))
        self.plain = slots.beside(Design.of(map(look_terms, items)))
        self.plain = self.plain.beside(time_design(items, self.as_of))
        words = Design.of(map(word_terms, items))
        self.word_counts = np.maximum(np.diff(words.matrix.indptr), 1)
        self.shares = (1 / repeats[listing]).astype(np.float32)
        self.min_products = min_products - 1e-3
        words = words.only(words.matrix.T @ self.shares >= self.min_products)
        self.worded = slots.beside(words)
        self.is_word = np.arange(len(self.worded.terms)) >= len(slots.terms)
        self.plain_penalties = self.plain.penalties(PENALTIES)
        self.worded_penalties = self.worded.penalties(PENALTIES | {"base": 1, "brand": 1})
        self.convert(offers.prices)
        self.fit_markets()

    def convert(self, prices: np.ndarray) -> None:
        """Sets `logs`, the log prices in the book's currency."""
        rates = [rate(i.currency, i.date or self.as_of, self.own_rates) for i in self.items]
        self.logs = np.log(prices / np.array([units or 1 for units in rates]))
        self.unrated_of = np.array(
            ["" if r else i.currency for r, i in zip(rates, self.items, strict=True)]
        )
        counts = Counter(self.unrated_of.tolist())
        anchor = "" if "" in counts else counts.most_common(1)[0][0]
        self.currency = anchor or "EUR"
        middles = {name: float(np.median(self.logs[self.unrated_of == name])) for name in counts}
        self.unrated = {name: middles[name] - middles[anchor] for name in counts if name}
        self.logs -= [self.unrated.get(name, 0) for name in self.unrated_of]
        self.unrated_of[self.unrated_of == anchor] = ""

    def fit_markets(self) -> None:
        """Countries are compared within brands, or one with dear brands would seem dear itself."""
        markets = Design.of(
            market_terms(item) + ([f"currency|{name}"] if name else [])
            for item, name in zip(self.items, self.unrated_of, strict=True)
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
        for name in self.unrated:
            shift = self.markets.pop(f"currency|{name}", 0)
            self.unrated[name] = round(self.unrated[name] + shift, 4)
            self.logs[self.unrated_of == name] -= shift

    def weights(self, use: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Plain weights, corrections, and which terms of the corrections are known words."""
        trust, middle = self.trust * use, float(np.median(self.target[use]))
        plain = solve(self.plain.matrix, self.target - middle, trust, self.plain_penalties)
        plain[self.plain.terms.index("base")] += middle
        known = self.is_word & (self.worded.matrix.T @ (self.shares * use) >= self.min_products)
        left = self.target - self.plain.matrix @ plain
        penalties = np.where(known | ~self.is_word, self.worded_penalties, np.float32(1e9))
        return plain, solve(self.worded.matrix, left, trust, penalties, rounds=2), known

    def hold_out(self) -> None:
        """Sets, for each offer that `tested` marks, how a book without its product did on it."""
        size = len(self.items)
        self.tested = np.zeros(size, bool)
        self.plain_errors, self.errors, self.familiarity = np.zeros((3, size))
        self.brand_offers = np.zeros(size, int)
        _, brands = np.unique([hash(item.brand) for item in self.items], return_inverse=True)
        branded = np.array([bool(item.brand) for item in self.items])
        for fold in range(1 if size > ONE_FOLD_ABOVE else FOLDS):
            test = self.folds == fold
            if test.all() or not test.any():
                continue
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
        cases = [(row, 0.0) for row in rows] + [(row, self.familiarity[row]) for row in worded]
        errors = np.concatenate([self.plain_errors[rows], self.errors[worded]])
        design = Design.of(
            spread_terms(self.items[int(row)], int(self.brand_offers[row]), familiarity)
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

    def slots(self) -> dict[str, Slot]:
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, item in enumerate(self.items):
            groups[slots_of(item)].append(row)
        members: dict[str, list[int]] = defaultdict(list)
        for rows in groups.values():
            for name in slot_names(self.items[rows[0]]):
                members[name] += rows
        prices = np.exp(self.logs)

        def quartiles(rows: list[int]) -> tuple[float, ...]:
            if len(rows) < MIN_QUARTILE_OFFERS:
                return ()
            return tuple(np.quantile(prices[rows], [0.25, 0.5, 0.75]).round(2).tolist())

        return {name: Slot(len(rows), quartiles(rows)) for name, rows in members.items()}

    def market_summary(self) -> dict[str, Market]:
        dates = defaultdict(list)
        for item in self.items:
            dates[item.country].append(item.date)
        return {
            country: Market(len(days), min(filter(None, days), default=None), max(days) or None)
            for country, days in sorted(dates.items())
        }

    def book(self, unbranded_like: Collection[str] = ()) -> PriceBook:
        self.hold_out()
        plain, corrections, _ = self.weights(np.ones(len(self.items), bool))
        spread, calibrations = self.calibrate_known_brands()
        unbranded, more = self.fit_unbranded(plain, corrections, set(unbranded_like))
        currencies = {*bank_currencies(), *self.own_rates}
        rates = {name: rate(name, self.as_of, self.own_rates) for name in sorted(currencies)}
        countries = list(self.markets.values()) or [0]
        return PriceBook(
            currency=self.currency,
            as_of=self.as_of,
            markets=self.market_summary(),
            own_rates=self.own_rates,
            rates={name: units for name, units in rates.items() if units},
            unrated=self.unrated,
            slots=self.slots(),
            weights=self.markets | self.plain.table(plain),
            corrections=self.worded.table(corrections),
            unbranded=unbranded,
            spread=spread,
            calibrations=calibrations | more,
            unknown_country_spread=round(max(float(np.std(countries)), MIN_COUNTRY_SPREAD), 4),
        )
