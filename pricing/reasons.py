"""The sentence that says what a price rests on."""

import calendar
import math
from collections.abc import Mapping
from functools import cache, lru_cache

from babel import Locale
from babel.numbers import get_currency_symbol

from hangtag.pricing.item import UNKNOWN, Item
from hangtag.pricing.slots import Slot
from hangtag.shared.taxonomy import OTHER
from hangtag.text.lexicon import lexicon

NOTABLE_EFFECT = 0.05  # in logs; a word that does less is within the noise
PLURALS = {
    UNKNOWN: "products",
    OTHER: "non-garments",
    "knitwear": "knits",
    "outerwear": "coats and jackets",
    "bottom": "trousers and shorts",
}
SHORT_NAMES = {"US": "the US", "GB": "the UK", "NL": "the Netherlands", "AE": "the UAE"}


@lru_cache(maxsize=2048)
def plural(kind: str) -> str:
    name = kind.replace("t-shirt", "T_shirt").replace("-", " ").replace("T_shirt", "T-shirt")
    ending = "es" if name.endswith("ss") else "" if name.endswith("s") else "s"
    return PLURALS.get(kind, name + ending)


@lru_cache(maxsize=4096)
def place(markets: str) -> str:
    names = Locale("en").territories
    *others, last = [SHORT_NAMES.get(code) or names.get(code, code) for code in markets.split(", ")]
    return f" in {', '.join(others)}{' and ' * bool(others)}{last}" if markets else ""


@lru_cache(maxsize=4096)
def period(first: str, last: str, years: str) -> str:
    if not first:
        return "" if years == "undated" else f", seen {years.removesuffix(', undated')},"
    start, end = (f"{calendar.month_name[int(day[5:7])]} {day[:4]}" for day in (first, last))
    if start == end:
        return f", seen in {end},"
    return f", seen {start.removesuffix(f' {last[:4]}')} to {end},"


@cache
def symbol(currency: str) -> str:
    sign = get_currency_symbol(currency, "en")
    return f"{sign} " if sign[-1].isalpha() else sign


def money(amount: float, currency: str) -> str:
    return f"{symbol(currency)}{amount:,.{0 if amount >= 10 else 2}f}"


def slot_clause(name: str, slot: Slot, brand: str, units: float, currency: str) -> str:
    """Such as "41 Acme hoodies in the US, seen March to May 2026, list at $48 to $70"."""
    kind, first, *_ = name.split("|")
    what = plural(first) if kind.startswith(("subclass", "superclass")) else "products"
    what = f"{what} at this shop" if kind.startswith("shop") else f"{brand} {what}".strip()
    where, when = place(slot.markets), period(slot.first, slot.last, slot.years)
    if not slot.quartiles:
        count = "is only one" if slot.offers == 1 else f"are only {slot.offers:,}"
        return f"of {what}{where}{when} there {count}"
    low, high = (money(slot.quartiles[n] * units, currency) for n in (0, 2))
    return (
        f"{slot.offers:,} {what}{where}{when} list at {low if low == high else f'{low} to {high}'}"
    )


@lru_cache(maxsize=65536)
def is_telling(word: str) -> bool:
    """A number says nothing to a reader, and the garment's own name is in the sentence already."""
    return len(word) > 2 and not word.isdigit() and not lexicon().category([word]).superclass


def word_clause(effects: Mapping[str, float]) -> str:
    """Such as "; 'cashmere' adds 60%"."""
    notable = [word for word, effect in effects.items() if abs(effect) >= NOTABLE_EFFECT]
    notable.sort(key=lambda word: -abs(effects[word]))
    if not (word := next((one for one in notable if all(map(is_telling, one.split()))), None)):
        return ""
    effect = effects[word]
    return f"; '{word}' {'adds' if effect > 0 else 'takes off'} {abs(math.expm1(effect)):.0%}"


def guess_clause(item: Item, brand: str) -> str:
    unknown = f"{brand} or its shop" if brand else "its brand or shop"
    if item.superclass == OTHER:
        return f"it is no garment, and no such products of {unknown} are known, so this is a guess"
    return f"no prices of {unknown} are known, so this is a guess from the kind of garment"
