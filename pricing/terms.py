"""The terms of a price: each a kind and its values, joined by "|". Their log weights add up."""

from collections.abc import Collection
from itertools import pairwise

from hangtag.pricing.item import Item

MAX_YEARS_PROJECTED = 5  # a straight line says nothing further out


def market_terms(item: Item) -> list[str]:
    return [f"country|{item.country}"] * bool(item.country) + [f"currency|{item.currency}"]


def unbranded_terms(item: Item) -> list[str]:
    return ["base", f"superclass|{item.superclass}", f"shop|{item.shop}"]


def slots_of(item: Item) -> tuple[str, ...]:
    """Each narrower slot corrects the wider ones before it, so a thin one changes little."""
    superclass, subclass, brand, country = item.superclass, item.subclass, item.brand, item.country
    terms = ["base", f"superclass|{superclass}"]
    if subclass:
        terms.append(f"subclass|{subclass}")
    if brand:
        terms += [f"brand|{brand}", f"brand superclass|{brand}|{superclass}"]
        if subclass:
            terms.append(f"brand subclass|{brand}|{subclass}")
        if item.shop:
            terms.append(f"brand shop|{brand}|{item.shop}")
    if country:
        terms.append(f"country superclass|{country}|{superclass}")
        if brand:
            terms.append(f"country brand|{country}|{brand}")
    return tuple(terms)


def slot_names(item: Item) -> list[str]:
    """The slots that are shown to users, from the narrowest to the widest."""
    superclass, subclass, brand, country = item.superclass, item.subclass, item.brand, item.country
    kind, category = ("subclass", subclass) if subclass else ("superclass", superclass)
    ladder = [
        brand and country and f"{kind}, brand, country|{category}|{brand}|{country}",
        brand and f"{kind}, brand|{category}|{brand}",
        brand and f"superclass, brand|{superclass}|{brand}",
        brand and f"brand|{brand}",
        country and f"{kind}, country|{category}|{country}",
        f"{kind}|{category}",
        f"superclass|{superclass}",
        "all offers|",
    ]
    return list(dict.fromkeys(filter(None, ladder)))


def evidence_slots(item: Item) -> tuple[str, ...]:
    """Further slots, which say whether a book has seen anything near the product."""
    return (
        f"brand, country|{item.brand}|{item.country}",
        f"shop, country|{item.shop}|{item.country}",
        f"shop, brand|{item.shop}|{item.brand}",
        f"currency|{item.currency}",
    )


def appearance_terms(item: Item) -> list[str]:
    if item.complexity is None:
        return []
    return [f"color|{item.color}", f"complexity|{round(item.complexity * 2) / 2}"]


def word_groups(item: Item) -> list[tuple[str, Collection[str]]]:
    """The title's terms, as each prefix with the words that follow it."""
    words = item.words.split()
    single, pairs = dict.fromkeys(words), dict.fromkeys(map(" ".join, pairwise(words)))
    groups: list[tuple[str, Collection[str]]] = [
        ("word|", single),
        ("words|", pairs),
        (f"superclass word|{item.superclass}|", single),
    ]
    if item.brand:
        groups.append((f"brand word|{item.brand}|", single))
    return groups


def word_terms(item: Item) -> list[str]:
    return [prefix + word for prefix, words in word_groups(item) for word in words]


def spread_terms(superclass: str, brand: str, brand_offers: int, familiarity: float) -> list[str]:
    """What says how far off a quote may be. `familiarity` is the share of its words in the book."""
    return [
        "base",
        f"superclass|{superclass}",
        f"brand|{brand}",
        f"brand offers|{brand_offers.bit_length()}",
        f"familiarity|{round(familiarity * 5)}",
    ]


def month_number(day: str) -> int:
    return int(day[:4]) * 12 + int(day[5:7]) - 1


def time_terms(item: Item, as_of: str) -> tuple[list[str], list[str], float]:
    """Trend terms, season terms, and the years since the book's date, which multiply trends."""
    slots = ["", item.superclass]
    if item.subclass:
        slots.append(f"{item.superclass}/{item.subclass}")
    if item.brand:
        slots += [f"{item.brand}:", f"{item.brand}:{item.superclass}"]
    month = month_number(item.date or as_of)
    years = min((month - month_number(as_of)) / 12, MAX_YEARS_PROJECTED)
    return [f"trend|{s}" for s in slots], [f"season|{s}|{month % 12 + 1}" for s in slots], years
