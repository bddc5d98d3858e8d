"""Fits a price book to offers alone, with no prior: `hangtag price fit`, and the starter book."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from hangtag.pricing.book import Calibration, Market, PriceBook
from hangtag.pricing.fitting.calibration import HeldOut, quantiles
from hangtag.pricing.fitting.currencies import Converted, convert
from hangtag.pricing.fitting.fitter import Fitter, Weights
from hangtag.pricing.fitting.offers import IMPLAUSIBLE, Offers, plausible
from hangtag.pricing.fitting.regression import numbered
from hangtag.pricing.item import Item
from hangtag.pricing.paper import PaperModel, fit_paper
from hangtag.pricing.pricer import WIDE_OPEN
from hangtag.pricing.rates import bank_currencies, latest_day, rate
from hangtag.pricing.slots import SlotIndex
from hangtag.shared.errors import HangtagError

FOLDS = 5  # each fit then sees 80%, so its errors are near the whole book's
ENOUGH_HELD_OUT = 8000  # offers; further folds would not move an interval
RARE_WORDS_ABOVE = 100_000  # offers; beyond this, a word must be in more products to be kept
MIN_COUNTRY_SPREAD = 0.1  # sales taxes alone differ by that much


def rare_word_limit(offers: int) -> float:
    return max(1, math.log2(2 * offers / RARE_WORDS_ABOVE))


def repeat_weights(items: Sequence[Item]) -> np.ndarray:
    """A product that is listed in thirty countries is not thirty pieces of evidence."""
    listings, _ = numbered((item.brand, item.words or n) for n, item in enumerate(items))
    return np.asarray(np.bincount(listings)[listings] ** -0.5)


def market_fields(fitter: Fitter, converted: Converted) -> dict[str, Any]:
    """What any book says of its countries and currencies."""
    dates, pairs = defaultdict(list), Counter((i.currency, i.country) for i in fitter.items)
    for item in fitter.items:
        dates[item.country].append(item.date)
    levels = [value for term, value in fitter.markets.table().items() if term.startswith("country")]
    return {
        "currency": converted.currency,
        "units": converted.units,
        "markets": {
            country: Market(len(days), min(filter(None, days), default=None), max(days) or None)
            for country, days in sorted(dates.items())
        },
        # Offers with no country are the home of such products, however few they are.
        "home_countries": dict(sorted(pairs, key=lambda pair: (not pair[1], pairs[pair], pair))),
        "unknown_country_spread": round(max(float(np.std(levels or [0])), MIN_COUNTRY_SPREAD), 2),
    }


class BookFit:
    """A word is kept if at least `min_products` have it."""

    def __init__(
        self, offers: Offers, own_rates: Mapping[str, float], min_products: int = 1
    ) -> None:
        offers, self.own_rates = offers.where(offers.prices > 0), dict(own_rates)
        if not offers.items:
            causes = "; ".join(f"{n:,} have {cause}" for cause, n in offers.skipped.items())
            raise HangtagError(f"no usable offers{': ' if causes else ''}{causes}")
        self.as_of = max(item.date for item in offers.items) or latest_day()
        self.converted = convert(offers.items, offers.prices, self.as_of, own_rates)
        logs = self.converted.logs
        kept = plausible(offers.items, logs - np.median(logs), np.zeros(len(logs), bool))
        offers.skipped.update({IMPLAUSIBLE: int((~kept).sum())} if not kept.all() else {})
        self.offers, self.logs = offers.where(kept), logs[kept]

        items = self.offers.items
        self.fitter = Fitter(
            items,
            self.logs,
            repeat_weights(items),
            (self.offers.products % FOLDS).astype(int),
            held_out=min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / len(items))),
            unrated=self.converted.unrated,
            as_of=self.as_of,
            min_products=max(min_products, rare_word_limit(len(items))),
        )
        self.held_out = HeldOut(self.fitter)

    def paper_models(self, guesses: np.ndarray) -> dict[str, PaperModel]:
        """`guesses` are the method's own for the held-out offers."""
        found = quantiles((self.logs - np.log(guesses))[self.held_out.tested])
        low, high = (math.hypot(end, found.doubt * WIDE_OPEN) for end in (found.low, found.high))
        interval = round(math.exp(-low), 4), round(math.exp(high), 4)
        models = fit_paper(list(zip(self.offers.items, np.exp(self.logs).tolist(), strict=True)))
        return {name: replace(model, interval=interval) for name, model in models.items()}

    def book(
        self,
        widenings: dict[str, Calibration],
        paper: dict[str, PaperModel],
        unbranded_like: Collection[str] = (),
    ) -> PriceBook:
        """A product of no known brand is priced like the brands named, or else like any."""
        fitter = self.fitter
        spread, known = self.held_out.known_brands()
        unbranded, unknown = self.held_out.unknown_brands(unbranded_like)
        index = SlotIndex.of(fitter.items, np.exp(self.logs).tolist(), fitter.folds.tolist())
        currencies = sorted({*bank_currencies(), *self.own_rates})
        rates = {name: rate(name, self.as_of, self.own_rates) for name in currencies}
        corrections = Weights(fitter.worded.terms, fitter.corrections).table()
        return PriceBook(
            **market_fields(fitter, self.converted),
            as_of=self.as_of,
            own_rates=self.own_rates,
            rates={name: units for name, units in rates.items() if units},
            slots={name: slot for name in index.members if (slot := index.pool(name).slot())},
            weights=fitter.weights.table(),
            corrections={term: weight for term, weight in corrections.items() if weight},
            unbranded=unbranded.table(),
            spread=spread.table(),
            calibrations=known[-1] | unknown[-1],
            widenings=widenings,
            brands=self.offers.brands,
            paper=paper,
        )
