"""Looks a product up in a price book."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from sys import intern
from typing import Any, Literal, NamedTuple

from babel.numbers import get_currency_precision
from msgspec.structs import replace

from hangtag.pricing.book import Calibration, PriceBook, Slot, Table, situation
from hangtag.pricing.item import Item, item_of
from hangtag.pricing.paper import model_for
from hangtag.pricing.rates import rate
from hangtag.pricing.terms import (
    appearance_terms,
    market_terms,
    slot_names,
    slots_of,
    spread_terms,
    time_terms,
    word_groups,
)
from hangtag.shared.countries import currency_of
from hangtag.shared.records import Factors, Garment, Price, Product, Verdict

Method = Literal["slots", "paper"]
Z_80 = 1.2816  # the normal distribution's 90th percentile
WORDS_EXPLAINED = 5  # as many as a reader takes in
NOTHING: Table = {}
# By how a slot's term begins.
FACTOR_OF = {"bas": "base", "sup": "subclass", "sub": "subclass", "bra": "brand", "cou": "country"}


def total(table: Table, terms: Iterable[str]) -> float:
    return sum(map(table.get, terms, repeat(0.0)))


class Setting(NamedTuple):
    """What all products of one slot, currency and day have in common."""

    currency: str
    units: float  # of that currency, in one of the book's
    digits: int
    amount: float
    factors: Factors
    word_offset: float
    brand_offers: int
    basis: str
    slot: Slot


class Pricer:
    """`rates` are units to the euro, beside those that the book was fitted with."""

    def __init__(
        self, book: PriceBook, method: Method = "slots", rates: Mapping[str, float] = NOTHING
    ) -> None:
        self.book, self.method, self.version = book, method, book.version
        self.own_rates = book.own_rates | dict(rates)
        self.words: dict[str, Table] = defaultdict(dict)
        for term, weight in book.corrections.items():
            start, bar, word = term.rpartition("|")
            self.words[start + bar][intern(word)] = weight
        self.setting = lru_cache(maxsize=65536)(self._setting)
        self.interval = lru_cache(maxsize=65536)(self._interval)

    def warm_up(self) -> None:
        """Reads the rates and word lists that the first quote would otherwise wait for."""
        self.quote(Product(id="", image_url="", title="tee", date=self.book.as_of, currency="USD"))

    def quote(self, product: Product, garments: Sequence[Garment] = ()) -> Price:
        item = item_of(product, garments)
        setting = self._setting_of(item)
        basis, samples = setting.basis, setting.slot.offers
        if self.method == "paper":
            model = model_for(self.book.paper, item)
            parts, basis, samples = model.estimate(item)
            parts["base"] *= setting.units
            amount, (below, above) = math.prod(parts.values()), model.interval
            factors = Factors(**{name: round(value, 3) for name, value in parts.items()})
        else:
            effect, familiarity = self._words(item, setting)
            words = math.exp(effect)
            amount, factors = (
                setting.amount * words,
                replace(setting.factors, words=round(words, 3)),
            )
            if garments:
                look = math.exp(total(self.book.weights, appearance_terms(item)))
                amount, factors = amount * look, replace(factors, look=round(look, 3))
            below, above = self.interval(
                item.superclass, item.brand, item.country, setting.brand_offers, familiarity
            )
        low, high = round(amount * below, setting.digits), round(amount * above, setting.digits)
        return Price(
            amount=round(amount, setting.digits),
            low=low,
            high=high,
            currency=setting.currency,
            basis=basis,
            samples=samples,
            markets=setting.slot.markets,
            years=setting.slot.years,
            factors=factors,
            verdict=verdict(product, setting.currency, low, high),
        )

    def explain(self, product: Product, garments: Sequence[Garment] = ()) -> dict[str, Any]:
        """The slots behind a quote, narrowest first, and the title's weightiest words."""
        item = item_of(product, garments)
        setting = self._setting_of(item)
        effects: dict[str, float] = defaultdict(float)
        for prefix, words in word_groups(item) if self.method == "slots" else ():
            for word in words:
                effects[word] += self.words.get(prefix, NOTHING).get(word, 0)
        weightiest = sorted(effects, key=lambda word: -abs(effects[word]))[:WORDS_EXPLAINED]
        slots = [
            {
                "slot": name.partition("|")[0],
                "values": list(filter(None, name.split("|")[1:])),
                "offers": slot.offers,
                "quartiles": [round(q * setting.units, setting.digits) for q in slot.quartiles],
                "markets": slot.markets,
                "years": slot.years,
            }
            for name in slot_names(item)
            if (slot := self.book.slots.get(name))
        ]
        words_shown = {w: round(math.exp(effects[w]), 3) for w in weightiest if effects[w]}
        return {"slots": slots, "words": words_shown}

    def _conversion(self, wanted: str, day: str) -> tuple[str, float]:
        book = self.book
        if wanted in book.unrated:
            return wanted, math.exp(book.unrated[wanted])

        def per_euro(currency: str) -> float | None:
            known = None if day else self.own_rates.get(currency) or book.rates.get(currency)
            return known or rate(currency, day or book.as_of, self.own_rates)

        if (units := per_euro(wanted)) and (of_book := per_euro(book.currency)):
            return wanted, units / of_book
        return book.currency, 1.0

    def _setting_of(self, item: Item) -> Setting:
        return self.setting(
            item.superclass, item.subclass, item.brand, item.country, item.currency, item.date
        )

    def _setting(self, *fields: str) -> Setting:
        book, item = self.book, Item(*fields)  # type: ignore[arg-type]
        slots = slots_of(item)
        logs = dict.fromkeys(("base", "brand", "subclass", "country", "month"), 0.0)
        for term in slots:
            logs[FACTOR_OF[term[:3]]] += book.weights.get(term, 0)
        logs["country"] += total(book.weights, market_terms(item))
        if not (brand := book.slots.get(f"brand|{item.brand}")):
            logs["brand"] = total(book.unbranded, slots)
        if "trend|" in book.weights:
            trends, seasons, years = time_terms(item, book.as_of)
            logs["month"] = total(book.weights, trends) * years + total(book.weights, seasons)
        currency, units = self._conversion(item.currency or "EUR", item.date)
        logs["base"] += math.log(units)
        basis = next(name for name in slot_names(item) if name in book.slots)
        return Setting(
            currency=currency,
            units=units,
            digits=precision(currency),
            amount=math.exp(sum(logs.values())),
            factors=Factors(**{name: round(math.exp(value), 3) for name, value in logs.items()}),
            word_offset=total(book.corrections, slots),
            brand_offers=brand.offers if brand else 0,
            basis=basis.partition("|")[0],
            slot=book.slots[basis],
        )

    def _words(self, item: Item, setting: Setting) -> tuple[float, float]:
        """The title's effect on the log price, and roughly what share of its terms is known."""
        known: list[float] = []
        terms = 0
        for prefix, words in word_groups(item):
            known += filter(None, map(self.words.get(prefix, NOTHING).get, words))
            terms += len(words)
        if not known:
            return 0, 0
        return sum(known) + setting.word_offset, round(len(known) / terms * 5) / 5 or 0.01

    def _interval(
        self, superclass: str, brand: str, country: str, brand_offers: int, familiarity: float
    ) -> tuple[float, float]:
        book = self.book
        found: Calibration = book.calibrations[situation(brand_offers > 0, familiarity > 0)]
        terms = spread_terms(superclass, brand, brand_offers, familiarity)
        scale = math.exp(total(book.spread, terms)) if brand_offers else 1
        doubt = 0 if country in book.markets else Z_80 * book.unknown_country_spread
        low, high = (math.exp(math.hypot(end * scale, doubt)) for end in (found.low, found.high))
        return 1 / low, high


precision = lru_cache(maxsize=512)(get_currency_precision)


def verdict(product: Product, currency: str, low: float, high: float) -> Verdict | None:
    """None where the listed price is not known to be in the quote's currency."""
    if not product.price or (product.currency or currency_of(product.country)) != currency:
        return None
    return "below" if product.price < low else "above" if product.price > high else "within"
