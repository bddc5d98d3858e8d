"""Weighs what the shop calls a product against what its photo shows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hangtag.engines.classification.classes import Classes
from hangtag.pipeline.garments import Detection
from hangtag.shared.records import Options, Product
from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF, Taxonomy
from hangtag.text.lexicon import Category, category_in, shop_category
from hangtag.text.words import title_words, words_of

# How many times likelier the text is for a garment of its superclass, and then of its subclass.
SUPERCLASS_LIKELIHOOD, SUBCLASS_LIKELIHOOD, BROAD_SUBCLASS_LIKELIHOOD = 300, 50, 2
RULED_OUT = 0.01  # where the photo gives the text's superclass less, they clearly disagree
LATER_GARMENT_PRIOR = 0.5  # the photo's own first choice wins a tie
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


def title_category(product: Product, taxonomy: Taxonomy) -> Category:
    words = title_words(product.title, product.brand)
    said = category_in(words, None)
    for phrase, name in own_names(taxonomy).items():
        if said.superclass != OTHER and phrase in f" {' '.join(words)} ":
            return Category(taxonomy.superclass_of[name], name)
    return translated(said, taxonomy)


def shortcut_superclass(said: Category, taxonomy: Taxonomy, options: Options) -> str | None:
    """The title's superclass, if the title says enough to stand in for the classifier."""
    if options.shortcut not in ("exact", "broad") or options.attributes or options.embeddings:
        return None
    enough = options.shortcut == "broad" or (said.subclass and not said.broad)
    return said.superclass if enough and said.superclass in taxonomy.zone_of else None


def in_zone(detection: Detection, said: Category, classes: Classes) -> float:
    zone = classes.taxonomy.zone_of[said.superclass or ""]
    return float(detection.probabilities[classes.zones == zone].sum())


def in_superclass(detection: Detection, said: Category, classes: Classes) -> float:
    return float(detection.probabilities[classes.superclasses == said.superclass].sum())


def refined(detection: Detection, said: Category, classes: Classes) -> Detection:
    probabilities = detection.probabilities.astype(float)
    if said.subclass:
        index = classes.names.index(said.subclass)
        probabilities[index] = max(
            probabilities[index], SUBCLASS_FLOOR * in_superclass(detection, said, classes)
        )
        probabilities[index] *= BROAD_SUBCLASS_LIKELIHOOD if said.broad else SUBCLASS_LIKELIHOOD
    probabilities[classes.superclasses == said.superclass] *= SUPERCLASS_LIKELIHOOD
    return replace(detection, probabilities=probabilities / probabilities.sum())


def disagrees(garments: list[Detection], said: Category, classes: Classes, by_zone: bool) -> bool:
    if said.superclass is None:
        return False
    if said.superclass == OTHER or not garments:
        return (said.superclass == OTHER) == bool(garments)
    return (in_zone if by_zone else in_superclass)(garments[0], said, classes) < RULED_OUT


def reconcile(
    title: Category, category: str | None, garments: list[Detection], classes: Classes
) -> tuple[list[Detection], list[str]]:
    """The garments, with the one that the text names first and refined; and the record's flags.

    `category` is the shop's own.
    """
    taxonomy = classes.taxonomy
    of_shop = translated(shop_category(category), taxonomy)
    # A shop's "Tops" hold shirts and its "Trousers" jeans, so only their zone is trusted.
    said = title if title.superclass else of_shop
    if said.superclass in taxonomy.zone_of and len(garments) > 1:
        fits = [
            in_superclass(one, said, classes) + 0.2 * in_zone(one, said, classes) + 0.01
            for one in garments
        ]
        first = int(np.argmax(fits * LATER_GARMENT_PRIOR ** np.minimum(range(len(garments)), 1)))
        garments = [garments[first], *garments[:first], *garments[first + 1 :]]
    flags = ["title_disagrees"] * disagrees(garments, title, classes, by_zone=False)
    if garments and title.superclass in taxonomy.zone_of and not flags:
        garments = [refined(garments[0], title, classes), *garments[1:]]
    return garments, flags + ["category_disagrees"] * disagrees(
        garments, of_shop, classes, by_zone=True
    )
