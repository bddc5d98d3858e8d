"""Weighs what the shop calls a product against what its photo shows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hangtag.engines.classes import Classes
from hangtag.pricing.lexicon import Category, lexicon, shop_category
from hangtag.pricing.words import title_words, words_of
from hangtag.shared.records import Options, Product
from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF, Taxonomy
from hangtag.workers.vision import Sighting

# How many times likelier the text is for a garment of its superclass, and then of its subclass.
SUPERCLASS_ODDS, SUBCLASS_ODDS, BROAD_SUBCLASS_ODDS = 300, 50, 2
RULED_OUT = 0.01  # where the photo gives the text's superclass less, they clearly disagree
LATER_GARMENT_ODDS = 0.5
SUBCLASS_FLOOR = 0.01  # no photo rules out a subclass of the right superclass


@lru_cache(maxsize=8)
def own_names(taxonomy: Taxonomy) -> dict[str, str]:
    """The subclasses that the lexicon has no words for, by their words, the longest first."""
    own = sorted(taxonomy.superclass_of.keys() - SUPERCLASS_OF.keys(), key=lambda n: (-len(n), n))
    return {f" {' '.join(words_of(name))} ": name for name in own}


def translated(said: Category, taxonomy: Taxonomy) -> Category:
    """The lexicon speaks the standard taxonomy. What another does not have goes unsaid."""
    if said.subclass in taxonomy.superclass_of:
        return Category(taxonomy.superclass_of[said.subclass], said.subclass, said.broad)
    known = said.superclass == OTHER or said.superclass in taxonomy.zone_of
    return Category(said.superclass if known else None)


def said_by_title(product: Product, taxonomy: Taxonomy) -> Category:
    words = title_words(product.title, product.brand)
    said = lexicon().category(words)
    for phrase, name in own_names(taxonomy).items():
        if said.superclass != OTHER and phrase in f" {' '.join(words)} ":
            return Category(taxonomy.superclass_of[name], name)
    return translated(said, taxonomy)


def trusted(product: Product, taxonomy: Taxonomy, options: Options) -> str | None:
    """The title's superclass, if the title says enough to stand in for the classifier."""
    if options.shortcut == "off" or options.attributes or options.embeddings or not product.title:
        return None
    said = said_by_title(product, taxonomy)
    enough = options.shortcut == "broad" or (said.subclass and not said.broad)
    return said.superclass if enough and said.superclass in taxonomy.zone_of else None


def in_zone(sighting: Sighting, said: Category, classes: Classes) -> float:
    zone = classes.taxonomy.zone_of[said.superclass or ""]
    return float(sighting.probabilities[classes.zones == zone].sum())


def in_superclass(sighting: Sighting, said: Category, classes: Classes) -> float:
    return float(sighting.probabilities[classes.superclasses == said.superclass].sum())


def refined(sighting: Sighting, said: Category, classes: Classes) -> Sighting:
    odds = sighting.probabilities.astype(float)
    if said.subclass:
        index = classes.names.index(said.subclass)
        odds[index] = max(odds[index], SUBCLASS_FLOOR * in_superclass(sighting, said, classes))
        odds[index] *= BROAD_SUBCLASS_ODDS if said.broad else SUBCLASS_ODDS
    odds[classes.superclasses == said.superclass] *= SUPERCLASS_ODDS
    return replace(sighting, probabilities=odds / odds.sum())


def disagrees(seen: list[Sighting], said: Category, classes: Classes, by_zone: bool) -> bool:
    if said.superclass is None:
        return False
    if said.superclass == OTHER or not seen:
        return (said.superclass == OTHER) == bool(seen)
    return (in_zone if by_zone else in_superclass)(seen[0], said, classes) < RULED_OUT


def reconcile(
    product: Product, seen: list[Sighting], classes: Classes
) -> tuple[list[Sighting], list[str]]:
    """The garments, with the one that the text names first and refined; and the record's flags."""
    taxonomy = classes.taxonomy
    title = said_by_title(product, taxonomy)
    of_shop = translated(shop_category(product.category), taxonomy)
    # A shop's "Tops" hold shirts and its "Trousers" jeans, so only their zone is trusted.
    said = title if title.superclass else of_shop
    if said.superclass in taxonomy.zone_of and len(seen) > 1:
        fits = [
            in_superclass(one, said, classes) + 0.2 * in_zone(one, said, classes) + 0.01
            for one in seen
        ]
        first = int(np.argmax(fits * LATER_GARMENT_ODDS ** np.minimum(range(len(seen)), 1)))
        seen = [seen[first], *seen[:first], *seen[first + 1 :]]
    flags = ["title_disagrees"] * disagrees(seen, title, classes, by_zone=False)
    if seen and title.superclass in taxonomy.zone_of and not flags:
        seen = [refined(seen[0], title, classes), *seen[1:]]
    return seen, flags + ["category_disagrees"] * disagrees(seen, of_shop, classes, by_zone=True)
