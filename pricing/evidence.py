"""How near a book's offers are to a product: in brand, shop, country, time and kind."""

from typing import NamedTuple

from hangtag.pricing.book import Calibration, PriceBook
from hangtag.pricing.item import Item
from hangtag.pricing.slots import Slot
from hangtag.pricing.terms import evidence_slots, month_number
from hangtag.shared.records import Evidence
from hangtag.shared.taxonomy import OTHER

NEAR_YEARS = 4  # past that, a brand's range and positioning are no longer those that were seen
STRONG_OFFERS = 5  # of the brand and kind; as many as its quartiles take

# The keys of a book's `widenings`.
OTHER_SHOP, OTHER_COUNTRY, UNKNOWN_SHOP = "other shop", "other country", "unknown shop"
YEAR, INFLATION = "year", "inflation"


class Support(NamedTuple):
    evidence: Evidence
    near: bool  # the book has offers of its brand or shop in its country, in those years
    brand_offers: int
    distances: tuple[tuple[str, float], ...]  # how many times each widening's variance counts


def years_from(slot: Slot | None, day: str, as_of: str) -> float:
    """Undated offers are as of the book's date."""
    first, last = (slot.first, slot.last) if slot and slot.first else (as_of, as_of)
    month = month_number(day)
    return max(0, month_number(first) - month, month - month_number(last)) / 12


class Surroundings(NamedTuple):
    """What holds for every kind of garment of a brand, at a shop, in a country, on a day."""

    support: Support
    knows_shop: bool
    knows_brand_lately: bool


def surroundings_of(
    book: PriceBook, brand_key: str, shop: str, country: str, day: str
) -> Surroundings:
    slots, day = book.slots, day or book.as_of
    item = Item("", "", brand_key, country, "", day, shop)
    brand_here, shop_here, brand_at_shop = map(slots.get, evidence_slots(item)[:3])
    brand = slots.get(f"brand|{item.brand}")
    years = years_from(brand_here or brand or shop_here, day, book.as_of)
    # An inflated book is at today's level, whenever its offers were seen.
    behind = years_from(None, day, book.as_of) if book.inflated and day < book.as_of else 0
    # Prices wander, so their variance grows with the years; inflation adds up, so with the square.
    distances = {YEAR: years, INFLATION: behind**2}
    if brand:
        distances |= {OTHER_SHOP: not brand_at_shop, OTHER_COUNTRY: not brand_here}
    else:
        distances |= {UNKNOWN_SHOP: not shop_here}
    ages = [max(behind, years_from(one, day, book.as_of)) for one in (brand_here, shop_here) if one]
    near = any(age <= NEAR_YEARS for age in ages)
    counted = tuple((name, float(times)) for name, times in distances.items() if times)
    evidence: Evidence = "weak" if brand or near else "none"
    support = Support(evidence, near, brand.offers if brand else 0, counted)
    return Surroundings(support, bool(shop_here), bool(brand_here) and ages[0] <= NEAR_YEARS)


def support_for(item: Item, book: PriceBook, around: Surroundings) -> Support:
    kind = book.slots.get(f"superclass, brand|{item.superclass}|{item.brand}")
    if item.superclass == OTHER:
        # Shoes, bags and gift cards share one class, and garments say nothing of any of them.
        if not (kind or (around.knows_shop and book.slots.get(f"superclass|{OTHER}"))):
            return Support("none", False, *around.support[2:])
    elif around.knows_brand_lately and kind and kind.offers >= STRONG_OFFERS:
        return Support("strong", *around.support[1:])
    return around.support


def inherited_widenings(starter: PriceBook) -> dict[str, Calibration]:
    """For a user's book: one market cannot show how far another shop, country or year would be.

    The starter book takes an unknown shop for high street, with luxury far above. A user's market
    may be anywhere on that range, so it gets the shorter reach on both sides.
    """
    widenings = dict(starter.widenings)
    if unknown := widenings.get(UNKNOWN_SHOP):
        reach = min(-unknown.low, unknown.high)
        widenings[UNKNOWN_SHOP] = Calibration(-reach, reach)
    return widenings
