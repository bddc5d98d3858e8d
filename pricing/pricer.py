"""Looks a product up in a price book."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, Literal, NamedTuple

from babel.numbers import get_currency_precision
from msgspec.structs import replace

from hangtag.pricing import reasons
from hangtag.pricing.book import PriceBook, Table, situation
from hangtag.pricing.evidence import Support, support_for, surroundings_of
from hangtag.pricing.item import Item, item_of
from hangtag.pricing.paper import model_for
from hangtag.pricing.rates import rate
from hangtag.pricing.slots import Slot
from hangtag.pricing.terms import (
    appearance_terms,
    evidence_slots,
    market_terms,
    slot_names,
    slots_of,
    spread_terms,
    time_terms,
    unbranded_terms,
    word_groups,
)
from hangtag.shared.records import Factors, Garment, Price, Product, Verdict
from hangtag.text.brands import NO_BRAND

Method = Literal["slots", "paper"]
Z_80 = 1.2816  # the normal distribution's 90th percentile
WORDS_EXPLAINED = 5  # as many as a reader takes in
# In logs, for want of any held-out errors: from 0.4 to 2.5 times, about the spread within a mall.
WIDE_OPEN = 0.9
# Cents or a wrong currency make 100 times, and that is still this far off after an error of three.
IMPLAUSIBLE_RATIO = 30
CACHED = 16384  # cells; each forked process has its own, and a run is to stay under 1 GB
NOTHING: Table = {}
# By how a slot's term begins.
FACTOR_OF = {"bas": "base", "sup": "subclass", "sub": "subclass", "bra": "brand", "cou": "country"}
FACTORS = ("base", "brand", "subclass", "country", "month")


def total(table: Table, terms: Iterable[str]) -> float:
    return sum(map(table.get, terms, repeat(0.0)))


class Baseline(NamedTuple):
    """What a book makes of a product before its title and appearance, in its own currency."""

    item: Item  # with the country that is assumed
    logs: dict[str, float]  # by factor
    word_offset: float
    support: Support
    conflict: float  # how far it is from each of two sources that disagree


class Words(NamedTuple):
    effects: dict[str, float]  # on the log price, by word or pair
    total: float
    familiarity: float  # roughly what share of the title's terms is known


class Display(NamedTuple):
    """A baseline as it is shown."""

    currency: str
    units: float  # of that currency, in one of the book's
    amount: float
    factors: Factors
    basis: str
    slot: Slot
    reason: str


class Pricer:
    """`rates` are units to the euro, beside those that the book was fitted with.

    With a `prior`, the book holds corrections to that, and `prior_words` of its word effects stay.
    """

    def __init__(
        self,
        book: PriceBook,
        method: Method = "slots",
        rates: Mapping[str, float] = NOTHING,
        prior: Pricer | None = None,
        prior_words: float = 1,
        cached: int = CACHED,
    ) -> None:
        self.book, self.method, self.prior, self.prior_words = book, method, prior, prior_words
        self.own_rates = book.own_rates | dict(rates)
        self.surroundings = lru_cache(cached)(partial(surroundings_of, book))
        self.baseline = lru_cache(cached)(self._baseline)
        self.display = lru_cache(cached)(self._display)
        self.interval = lru_cache(cached)(self._interval)

    @property
    def version(self) -> str:
        return self.book.version

    def item(self, product: Product, garments: Sequence[Garment]) -> Item:
        return item_of(product, self.book.brands, classify=not garments).with_photo(garments)

    def quote(self, product: Product, garments: Sequence[Garment] = ()) -> Price:
        return self.price(product, self.item(product, garments))

    def quotes(self, products: Sequence[Product]) -> list[Price]:
        """From their text alone."""
        return prices_of([(self, product, self.item(product, ())) for product in products])

    def explain(self, product: Product, garments: Sequence[Garment] = ()) -> dict[str, Any]:
        return self.explanation(product, self.item(product, garments))

    def price(self, product: Product, item: Item, words: Words | None = None) -> Price:
        """`words` are the item's, for a caller that has them already."""
        cell = item.cell
        baseline, shown = self.baseline(cell), self.display(cell, product.brand)
        basis, samples, reason = shown.basis, shown.slot.offers, shown.reason
        if self.method == "paper":
            model = model_for(self.book.paper, item)
            parts, basis, samples = model.estimate(item)
            parts["base"] *= shown.units
            amount, (below, above) = math.prod(parts.values()), model.interval
            factors = Factors(**{name: round(value, 3) for name, value in parts.items()})
        else:
            words = words or self.words(item)
            by_words = math.exp(words.total)
            by_appearance = math.exp(total(self.book.weights, appearance_terms(item)))
            amount = shown.amount * by_words * by_appearance
            factors = replace(shown.factors, words=round(by_words, 3), look=round(by_appearance, 3))
            low, high = self.interval(cell, words.familiarity)
            below, above = math.exp(-low), math.exp(high)
            reason += reasons.word_clause(words.effects)
        digits = precision(shown.currency)
        price = Price(
            amount=round(amount, digits),
            low=round(amount * below, digits),
            high=round(amount * above, digits),
            currency=shown.currency,
            basis=basis,
            samples=samples,
            markets=shown.slot.markets,
            years=shown.slot.years,
            factors=factors,
            verdict=None,
            evidence=baseline.support.evidence,
            reason=f"{reason[0].upper()}{reason[1:]}.",
        )
        if product.price and item.currency == price.currency and baseline.support.near:
            return replace(price, verdict=verdict(product.price, price))
        return price

    def explanation(self, product: Product, item: Item) -> dict[str, Any]:
        """The slots behind a quote, narrowest first, and the title's weightiest words."""
        shown = self.display(item.cell, product.brand)
        effects = self.words(item).effects if self.method == "slots" else {}
        weightiest = sorted(effects, key=lambda word: -abs(effects[word]))[:WORDS_EXPLAINED]
        digits = precision(shown.currency)
        slots = [
            {
                "slot": name.partition("|")[0],
                "values": list(filter(None, name.split("|")[1:])),
                "offers": slot.offers,
                "quartiles": [round(q * shown.units, digits) for q in slot.quartiles],
                "markets": slot.markets,
                "years": slot.years,
            }
            for name in slot_names(self.baseline(item.cell).item)
            if (slot := self.book.slots.get(name))
        ]
        words = {word: round(math.exp(effects[word]), 3) for word in weightiest}
        return {"reason": self.price(product, item).reason, "slots": slots, "words": words}

    def words(self, item: Item) -> Words:
        effects: dict[str, float] = {}
        weight_of, known, terms = self.book.corrections.get, 0, 0
        for prefix, words in word_groups(item):
            terms += len(words)
            for word in words:
                if weight := weight_of(prefix + word):
                    effects[word] = effects.get(word, 0) + weight
                    known += 1
        effect = sum(effects.values()) + self.baseline(item.cell).word_offset if known else 0
        if self.prior and self.prior_words:
            before = self.prior.words(item)
            effect += self.prior_words * before.total
            for word, weight in before.effects.items():
                effects[word] = effects.get(word, 0) + self.prior_words * weight
        return Words(effects, effect, (round(known / terms * 5) / 5 or 0.01) if known else 0)

    def conversion(self, currency: str, day: str) -> tuple[str, float]:
        """The currency of a quote, which is the book's if there is no rate, and its units."""
        book = self.book
        if currency in book.units:
            return currency, math.exp(book.units[currency])

        def per_euro(name: str) -> float | None:
            known = None if day else self.own_rates.get(name) or book.rates.get(name)
            return known or rate(name, day or book.as_of, self.own_rates)

        if (units := per_euro(currency)) and (of_book := per_euro(book.currency)):
            return currency, units / of_book
        return book.currency, 1.0

    def brand_level(self, cell: tuple[str, ...]) -> float:
        """What knowing the brand adds to the log price."""
        named, hidden = self.baseline(cell), self.baseline((*cell[:2], "", *cell[3:]))
        return sum(named.logs.values()) - sum(hidden.logs.values())

    def _baseline(self, cell: tuple[str, ...]) -> Baseline:
        book, item = self.book, Item(*cell)  # type: ignore[arg-type]
        logs = dict(self.prior.baseline(cell).logs) if self.prior else dict.fromkeys(FACTORS, 0.0)
        if not item.country:
            item = replace(item, country=book.home_countries.get(item.currency or "EUR", ""))
        around = self.surroundings(item.brand, item.shop, item.country, item.date)
        support, slots = support_for(item, book, around), slots_of(item)
        for term in slots:
            logs[FACTOR_OF[term[:3]]] += book.weights.get(term, 0)
        logs["country"] += total(book.weights, market_terms(item))
        conflict = 0.0
        if not support.brand_offers:
            logs["brand"] += (of_shop := total(book.unbranded, unbranded_terms(item)))
            if self.prior and self.prior.baseline(cell).support.brand_offers:
                # The prior knows the brand from afar, and the book its shop: they meet half way.
                of_brand = self.prior.brand_level(cell)
                logs["brand"] -= (of_shop + of_brand) / 2
                conflict = (of_shop - of_brand) / 2
        if book.weights.get("trend|") is not None:
            trends, seasons, years = time_terms(item, book.as_of)
            logs["month"] += total(book.weights, trends) * years + total(book.weights, seasons)
        return Baseline(item, logs, total(book.corrections, slots), support, conflict)

    def _display(self, cell: tuple[str, ...], brand: str | None) -> Display:
        (item, logs, _, support, _), slots = self.baseline(cell), self.book.slots
        currency, units = self.conversion(item.currency or "EUR", item.date)
        logs = logs | {"base": logs["base"] + math.log(units)}
        ladder = ((name, slot) for name in slot_names(item) if (slot := slots.get(name)))
        basis = name, slot = next(ladder)

        names = self.book.brands.names if self.book.brands else {}
        brand = names.get(item.brand) or ("" if item.brand == NO_BRAND else brand or "")
        if support.evidence == "none":
            reason = reasons.guess_clause(item, brand)
        elif support.brand_offers:
            while not slot.quartiles and "brand" in (wider := next(ladder))[0].partition("|")[0]:
                name, slot = wider
            reason = reasons.slot_clause(name, slot, brand, units, currency)
        else:
            name = evidence_slots(item)[1]
            reason = f"no prices of {brand or 'its brand'} are known here; "
            reason += reasons.slot_clause(name, slot := slots[name], "", units, currency)
        if self.book.inflated and slot.quartiles and "" < slot.last[:4] < self.book.as_of[:4]:
            reason += f" in {self.book.as_of[:4]} money" * (support.evidence != "none")
        return Display(
            currency=currency,
            units=units,
            amount=math.exp(sum(logs.values())),
            factors=Factors(**{name: round(math.exp(value), 3) for name, value in logs.items()}),
            basis=basis[0].partition("|")[0],
            slot=basis[1],
            reason=reason,
        )

    def _interval(self, cell: tuple[str, ...], familiarity: float) -> tuple[float, float]:
        """How far it reaches down and up, in logs. Independent errors add up in their squares."""
        book, (item, _, _, support, conflict) = self.book, self.baseline(cell)
        found = book.calibrations[situation(support.brand_offers > 0, familiarity > 0)]
        terms = spread_terms(item.superclass, item.brand, support.brand_offers, familiarity)
        scale = math.exp(total(book.spread, terms)) if support.brand_offers else 1
        errors = [(scale**2, found.low, found.high), (1, conflict, conflict)]
        if found.doubt:
            default = self.prior.interval(cell, 0) if self.prior else (WIDE_OPEN, WIDE_OPEN)
            errors.append((found.doubt**2, *default))
        if item.country not in book.markets:
            errors.append((Z_80**2, book.unknown_country_spread, book.unknown_country_spread))
        for name, times in support.distances:
            if widening := book.widenings.get(name):
                errors.append((times, widening.low, widening.high))
        return (
            math.sqrt(sum(times * low**2 for times, low, _ in errors)),
            math.sqrt(sum(times * high**2 for times, _, high in errors)),
        )


def prices_of(chosen: Sequence[tuple[Pricer, Product, Item]]) -> list[Price]:
    """Each step is taken for all before the next, so its code stays in the processor's caches."""
    for pricer, _, item in chosen:
        pricer.baseline(item.cell)
    for pricer, product, item in chosen:
        pricer.display(item.cell, product.brand)
    words = [pricer.words(item) for pricer, _, item in chosen]
    return [
        pricer.price(product, item, its_words)
        for (pricer, product, item), its_words in zip(chosen, words, strict=True)
    ]


precision = lru_cache(maxsize=512)(get_currency_precision)


def is_implausible(listed: float, price: Price) -> bool:
    """So far off that it is likelier a misread number than a price."""
    if price.evidence == "none" or price.low <= listed <= price.high:
        return False
    return not price.amount / IMPLAUSIBLE_RATIO < listed < price.amount * IMPLAUSIBLE_RATIO


def verdict(listed: float, price: Price) -> Verdict | None:
    if is_implausible(listed, price):
        return None
    return "below" if listed < price.low else "above" if listed > price.high else "within"
