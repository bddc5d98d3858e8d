"""All that pricing knows of a product, and the slots that it falls in."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct

from hangtag.pricing.lexicon import lexicon
from hangtag.pricing.words import brand_key, title_words, words_of
from hangtag.shared.records import Garment, Product

UNKNOWN = "?"
MAX_WORDS = 24


class Item(Struct, frozen=True, kw_only=True, gc=False):
    """Text that is not known is empty."""

    brand: str
    superclass: str
    subclass: str
    country: str
    currency: str
    date: str
    words: str  # joined by spaces: a million lists of words would not fit in memory
    color: str = ""  # family
    rgb: tuple[int, ...] = ()
    complexity: float | None = None


def item_of(product: Product, garments: Sequence[Garment] = ()) -> Item:
    """The category comes from the photo if there is one, else from the title or shop category."""
    words = title_words(product.title, product.brand)
    look = {}
    if garments:
        garment = garments[0]
        superclass, subclass = garment.superclass, garment.subclass
        look = {"complexity": garment.complexity} | (
            {
                "color": garment.colors[0].family,
                "rgb": tuple(bytes.fromhex(garment.colors[0].hex[1:])),
            }
            if garment.colors
            else {}
        )
    else:
        found = lexicon().category(words)
        if found.superclass is None and product.category:
            found = lexicon().category(words_of(product.category))
        superclass, subclass = found.superclass or UNKNOWN, found.subclass or ""
    if product.gender:
        words = words_of(product.gender) + words
    return Item(
        brand=brand_key(product.brand),
        superclass=superclass,
        subclass=subclass,
        country=(product.country or "").replace("|", " "),
        currency=product.currency or "",
        date=product.date or "",
        words=" ".join(words[:MAX_WORDS]),
        **look,  # type: ignore[arg-type]
    )


# A term is a kind and its values, joined by "|". A price is the sum of its terms' log weights.


def market_terms(item: Item) -> list[str]:
    return [f"country|{item.country}"] if item.country else []


@lru_cache(maxsize=65536)
def slot_terms(superclass: str, subclass: str, brand: str, country: str) -> tuple[str, ...]:
    """Each narrower slot corrects the wider ones before it, so a thin one changes little."""
    terms = ["base", f"superclass|{superclass}"]
    if subclass:
        terms.append(f"subclass|{subclass}")
    if brand:
        terms += [f"brand|{brand}", f"brand superclass|{brand}|{superclass}"]
        if subclass:
            terms.append(f"brand subclass|{brand}|{subclass}")
    if country:
        terms.append(f"country superclass|{country}|{superclass}")
        if brand:
            terms.append(f"country brand|{country}|{brand}")
    return tuple(terms)


def look_terms(item: Item) -> list[str]:
    if item.complexity is None:
        return []
    return [f"color|{item.color}", f"complexity|{round(item.complexity * 2) / 2}"]


def word_terms(item: Item) -> list[str]:
    words = item.words.split()
    terms = [f"word|{word}" for word in words]
    terms += [f"words|{first} {second}" for first, second in pairwise(words)]
    terms += [f"superclass word|{item.superclass}|{word}" for word in words]
    if item.brand:
        terms += [f"brand word|{item.brand}|{word}" for word in words]
    return list(dict.fromkeys(terms))


def time_slots(item: Item) -> list[str]:
    """The slots that have a trend and a season of their own."""
    slots = ["", f"{item.superclass}"]
    if item.subclass:
        slots.append(f"{item.superclass}/{item.subclass}")
    if item.brand:
        slots += [f"{item.brand}:", f"{item.brand}:{item.superclass}"]
    return slots


def month_number(day: str) -> int:
    return int(day[:4]) * 12 + int(day[5:7]) - 1
