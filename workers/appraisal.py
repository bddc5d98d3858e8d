"""The second stage: sightings in, a record with colours, complexity and price out."""

from dataclasses import replace

import numpy as np

from hangtag.engines.classes import Classes
from hangtag.pricing.pricer import Pricer
from hangtag.shared.errors import ProductError
from hangtag.shared.records import (
    Alternative,
    Attribute,
    Failure,
    Garment,
    Options,
    Product,
    Record,
    Versions,
)
from hangtag.workers.colors import colors
from hangtag.workers.complexity import complexity
from hangtag.workers.titles import reconcile
from hangtag.workers.vision import Appearance, Seen, Sighting

ALTERNATIVES = 3


def appearance_of(sighting: Sighting, options: Options) -> Appearance:
    if isinstance(look := sighting.look, Appearance):
        return look
    pixels, cloth, hints = look
    return Appearance(
        colors(pixels, cloth, options.colors, hints), round(complexity(pixels, cloth), 2)
    )


def measured(seen: Seen, options: Options) -> Seen:
    """With colours and complexity in place of crops, as the vision cache keeps it."""
    if isinstance(seen, ProductError):
        return seen
    try:
        garments = [replace(one, look=appearance_of(one, options)) for one in seen.garments]
    except Exception as error:
        return ProductError.unexpected(error)
    return replace(seen, garments=garments)


def describe(sighting: Sighting, classes: Classes, options: Options) -> Garment:
    odds = sighting.probabilities.astype(np.float32)
    (subclass, confidence), *others = classes.ranked(odds, 1 + ALTERNATIVES)
    zone = classes.taxonomy.zone_of[superclass := classes.taxonomy.superclass_of[subclass]]
    look, attributes, embedding = appearance_of(sighting, options), None, None
    if sighting.attributes is not None:
        attributes = {
            name: Attribute(*found)
            for name, found in sighting.attributes.items()
            if (name, zone) != ("sleeves", "lower")
        }
    if sighting.embedding is not None:
        embedding = sighting.embedding.astype(float).round(4).tolist()
    return Garment(
        zone=zone,
        superclass=superclass,
        subclass=subclass,
        confidence=round(confidence, 3),
        alternatives=[Alternative(name, round(odds, 3)) for name, odds in others if odds >= 0.01],
        box=sighting.box,
        mask=sighting.mask,
        colors=look.colors,
        complexity=look.complexity,
        attributes=attributes,
        embedding=embedding,
    )


def appraise(
    product: Product,
    seen: Seen,
    classes: Classes,
    pricer: Pricer,
    job: str,
    options: Options,
    versions: Versions,
) -> Record:
    """Always gives a record."""

    def record(**outcome: object) -> Record:
        return Record.of(product, job=job, options=options, versions=versions, **outcome)

    if isinstance(seen, ProductError):
        return record(status="failed", error=Failure(seen.code, seen.message))
    try:
        sightings, flags = reconcile(product, seen.garments, classes)
        if not sightings:
            return record(status="no_garment", flags=flags)
        garments = [describe(sighting, classes, options) for sighting in sightings]
        price = pricer.quote(product, garments)
        return record(status="ok", garments=garments, price=price, flags=flags)
    except Exception as error:
        return appraise(
            product, ProductError.unexpected(error), classes, pricer, job, options, versions
        )
