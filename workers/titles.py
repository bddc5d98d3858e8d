"""Weighs what the shop calls a product against what its photo shows."""

from dataclasses import replace

import numpy as np

from hangtag.engines.classifier import CLASSES, GROUPS, ZONES
from hangtag.pricing.lexicon import OTHER, Category, lexicon, shop_category
from hangtag.pricing.words import title_words
from hangtag.shared.records import Product
from hangtag.shared.taxonomy import ZONE_OF
from hangtag.workers.vision import Sighting

# How many times likelier the text is for a garment of its superclass, and then of its subclass.
SUPERCLASS_ODDS, SUBCLASS_ODDS, BROAD_SUBCLASS_ODDS = 300, 50, 2
RULED_OUT = 0.003  # where the photo gives the text's superclass less, they clearly disagree
LATER_GARMENT_ODDS = 0.5
SUBCLASS_FLOOR = 0.01  # no photo rules out a subclass of the right superclass


def in_zone(sighting: Sighting, said: Category) -> float:
    return float(sighting.probabilities[np.equal(ZONES, ZONE_OF[said.superclass or ""])].sum())


def in_superclass(sighting: Sighting, said: Category) -> float:
    return float(sighting.probabilities[np.equal(GROUPS, said.superclass or "")].sum())


def refined(sighting: Sighting, said: Category) -> Sighting:
    odds = sighting.probabilities.astype(float)
    if said.subclass:
        index = CLASSES.index(said.subclass)
        odds[index] = max(odds[index], SUBCLASS_FLOOR * in_superclass(sighting, said))
        odds[index] *= BROAD_SUBCLASS_ODDS if said.broad else SUBCLASS_ODDS
    odds[np.equal(GROUPS, said.superclass or "")] *= SUPERCLASS_ODDS
    return replace(sighting, probabilities=odds / odds.sum())


def disagrees(seen: list[Sighting], said: Category, by_zone: bool) -> bool:
    if said.superclass is None:
        return False
    if said.superclass == OTHER or not seen:
        return (said.superclass == OTHER) == bool(seen)
    return (in_zone if by_zone else in_superclass)(seen[0], said) < RULED_OUT


def reconcile(product: Product, seen: list[Sighting]) -> tuple[list[Sighting], list[str]]:
    """The garments, with the one that the text names first and refined; and the record's flags."""
    title = lexicon().category(title_words(product.title, product.brand))
    of_shop = shop_category(product.category)
    # A shop's "Tops" hold shirts and its "Trousers" jeans, so only their zone is trusted.
    said = title if title.superclass else of_shop
    if said.superclass in ZONE_OF and len(seen) > 1:
        fits = [in_superclass(one, said) + 0.2 * in_zone(one, said) + 0.01 for one in seen]
        first = int(np.argmax(fits * LATER_GARMENT_ODDS ** np.minimum(range(len(seen)), 1)))
        seen = [seen[first], *seen[:first], *seen[first + 1 :]]
    flags = ["title_disagrees"] * disagrees(seen, title, by_zone=False)
    if seen and title.superclass in ZONE_OF and not flags:
        seen = [refined(seen[0], title), *seen[1:]]
    return seen, flags + ["category_disagrees"] * disagrees(seen, of_shop, by_zone=True)
