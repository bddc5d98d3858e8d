"""A price book: statistics of offers, and the lookup that turns them into a quote."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from pathlib import Path

import msgspec
from msgspec import Struct

from hangtag.pricing.item import (
    Item,
    item_of,
    look_terms,
    market_terms,
    month_number,
    slot_terms,
    time_slots,
    word_terms,
)
from hangtag.pricing.rates import rate
from hangtag.shared.blobs import open_blob
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Garment, Price, Product, digest

FORMAT = 1
STARTER = Path(__file__).with_name("starter_book.json")
MAX_YEARS_PROJECTED = 5
Z_80 = 1.2816  # the normal distribution's 90th percentile
Table = dict[str, float]


class Slot(Struct, frozen=True, array_like=True):
    offers: int
    quartiles: tuple[float, ...]  # in the book's currency; empty for a slot of under five


class Market(Struct, frozen=True):
    offers: int
    first: str | None
    last: str | None


class Calibration(Struct, frozen=True, array_like=True):
    """The 10th and 90th percentile of held-out errors, in units of the expected error."""

    low: float
    high: float


def situation(known_brand: bool, known_words: bool) -> str:
    return f"{'brand' if known_brand else 'no brand'}, {'words' if known_words else 'no words'}"


def slot_names(item: Item) -> list[str]:
    """From the narrowest slot to the widest, as fields and their values."""
    category = ("subclass", item.subclass) if item.subclass else ("superclass", item.superclass)
    brand, country = ("brand", item.brand), ("country", item.country)
    family = ("superclass", item.superclass)
    ladder = [(category, brand, country), (category, brand), (family, brand), (brand,)]
    ladder += [(category, country), (category,), (family,), ()]
    names = [
        f"{', '.join(field for field, _ in slot) or 'all offers'}|{'|'.join(v for _, v in slot)}"
        for slot in ladder
        if all(value for _, value in slot)
    ]
    return list(dict.fromkeys(names))


def spread_terms(item: Item, brand_offers: int, familiarity: float) -> list[str]:
    """What says how far off a quote may be. `familiarity` is the share of its words in the book."""
    return [
        "base",
        f"superclass|{item.superclass}",
        f"brand|{item.brand}",
        f"brand offers|{brand_offers.bit_length()}",
        f"familiarity|{round(familiarity * 5)}",
    ]


def time_terms(item: Item, as_of: str) -> tuple[list[str], list[str], float]:
    """Trend terms, season terms, and the years since the book's date, which multiply trends."""
    month, slots = month_number(item.date or as_of), time_slots(item)
    years = min((month - month_number(as_of)) / 12, MAX_YEARS_PROJECTED)
    return [f"trend|{s}" for s in slots], [f"season|{s}|{month % 12 + 1}" for s in slots], years


def total(table: Table, terms: Sequence[str]) -> float:
    return sum(map(table.get, terms, repeat(0.0)))


class PriceBook(Struct, frozen=True, kw_only=True, dict=True):
    """docs/pricing.md describes the file. Weights add up to the log of a price in `currency`."""

    format: int = FORMAT
    currency: str
    as_of: str  # the newest offer's date; products without a date are priced as on that day
    markets: dict[str, Market]
    own_rates: Table  # units to the euro, given by the user
    rates: Table  # units to the euro on the book's date
    unrated: Table  # for a currency with no rate, the log of its prices over the book's
    slots: dict[str, Slot]
    weights: Table
    corrections: Table  # added where a title has known words
    unbranded: Table  # stands in for the brand's weights
    spread: Table
    calibrations: dict[str, Calibration]
    unknown_country_spread: float

    @classmethod
    def load(cls, location: str | Path | None = None) -> "PriceBook":
        """The starter book if no location is given."""
        blobs, name = open_blob(where := str(location or STARTER))
        return cls.decode(blobs.get(name), where)

    @classmethod
    def decode(cls, content: bytes, name: str) -> "PriceBook":
        try:
            if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
                raise HangtagError(f"{name} is a book of format {found}; upgrade hangtag")
            return msgspec.json.decode(content, type=cls)
        except ValueError as error:
            raise HangtagError(f"{name} is not a price book: {error}") from None

    def warm_up(self) -> None:
        """Reads the rates and word lists that the first quote would otherwise wait for."""
        self.quote(Product(id="", image_url="", title="shirt", date=self.as_of, currency="USD"))

    @cached_property
    def version(self) -> str:
        return digest(self)[:12]

    def conversion(self, item: Item) -> tuple[str, float]:
        """The currency to quote in, and how many units of it make one of the book's."""
        wanted = item.currency or "EUR"
        if self.currency == "EUR":
            units = rate(wanted, item.date, self.own_rates) if item.date else self.rates.get(wanted)
            if units:
                return wanted, units
        if wanted in self.unrated:
            return wanted, math.exp(self.unrated[wanted])
        return self.currency, 1.0

    def log_factors(self, item: Item) -> tuple[Table, float]:
        """The parts of the log price, and the share of the title's terms that the book knows."""
        slots = slot_terms(item.superclass, item.subclass, item.brand, item.country)
        factors = dict(self._slot_factors(slots))
        factors["country"] += total(self.weights, market_terms(item))
        if f"brand|{item.brand}" not in self.weights:
            factors["brand"] = total(self.unbranded, slots)
        if "trend|" in self.weights:
            trends, seasons, years = time_terms(item, self.as_of)
            factors["month"] = total(self.weights, trends) * years + total(self.weights, seasons)
        factors["look"] = total(self.weights, look_terms(item))
        terms = word_terms(item)
        known = [weight for weight in map(self.corrections.get, terms) if weight is not None]
        if known:
            factors["words"] = sum(known) + total(self.corrections, slots)
        return factors, len(known) / max(len(terms), 1)

    @cached_property
    def _slot_factors(self):  # type: ignore[no-untyped-def]
        @lru_cache(maxsize=65536)
        def factors_of(terms: tuple[str, ...]) -> Table:
            factors = dict.fromkeys(("base", "brand", "subclass", "country", "month", "words"), 0.0)
            for term in terms:
                kind = term.partition("|")[0].partition(" ")[0]
                factors["subclass" if kind == "superclass" else kind] += self.weights.get(term, 0)
            return factors

        return factors_of

    def quote(self, product: Product, garments: Sequence[Garment] = ()) -> Price:
        return self.quote_item(item_of(product, garments))

    def quote_item(self, item: Item) -> Price:
        from babel.numbers import get_currency_precision

        factors, familiarity = self.log_factors(item)
        known_brand = f"brand|{item.brand}" in self.weights
        brand_offers = self.slots[f"brand|{item.brand}"].offers if known_brand else 0
        expected = math.exp(total(self.spread, spread_terms(item, brand_offers, familiarity)))
        calibration = self.calibrations[situation(known_brand, familiarity > 0)]
        scale = expected if known_brand else 1
        doubt = 0 if item.country in self.markets else Z_80 * self.unknown_country_spread

        currency, units = self.conversion(item)
        factors["base"] += math.log(units)
        amount = math.exp(sum(factors.values()))
        digits = get_currency_precision(currency)
        basis = next(name for name in slot_names(item) if name in self.slots)
        return Price(
            amount=round(amount, digits),
            low=round(amount / math.exp(math.hypot(calibration.low * scale, doubt)), digits),
            high=round(amount * math.exp(math.hypot(calibration.high * scale, doubt)), digits),
            currency=currency,
            basis=basis.partition("|")[0],
            samples=self.slots[basis].offers,
        )


class _Format(Struct):
    format: int
