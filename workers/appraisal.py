"""The second stage: sightings in, a record with colours, complexity and price out."""

from hangtag.engines import models
from hangtag.engines.classifier import ranked
from hangtag.pricing.pricer import Pricer
from hangtag.shared.errors import ProductError
from hangtag.shared.records import Alternative, Failure, Garment, Options, Product, Record, Versions
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.workers.colors import colors
from hangtag.workers.complexity import complexity
from hangtag.workers.titles import reconcile
from hangtag.workers.vision import Seen, Sighting

ALTERNATIVES = 3


def versions_of(pricer: Pricer) -> Versions:
    return Versions(
        segmenter=models.segmenter_version(),
        classifier=models.classifier_version(),
        book=pricer.version,
    )


def describe(sighting: Sighting, options: Options) -> Garment:
    (subclass, confidence), *others = ranked(sighting.probabilities.astype(float))
    superclass = SUPERCLASS_OF[subclass]
    return Garment(
        zone=ZONE_OF[superclass],
        superclass=superclass,
        subclass=subclass,
        confidence=round(confidence, 3),
        alternatives=[
            Alternative(name, round(odds, 3))
            for name, odds in others[:ALTERNATIVES]
            if odds >= 0.01
        ],
        box=sighting.box,
        mask=sighting.mask,
        colors=colors(sighting.crop, sighting.cloth, options.colors),
        complexity=round(complexity(sighting.crop, sighting.cloth), 2),
    )


def appraise(
    product: Product, seen: Seen, pricer: Pricer, job: str, options: Options, versions: Versions
) -> Record:
    """Always gives a record."""

    def record(**outcome: object) -> Record:
        return Record.of(product, job=job, options=options, versions=versions, **outcome)

    if isinstance(seen, ProductError):
        return record(status="failed", error=Failure(seen.code, seen.message))
    try:
        sightings, flags = reconcile(product, seen.garments)
        if not sightings:
            return record(status="no_garment", flags=flags)
        garments = [describe(sighting, options) for sighting in sightings]
        price = pricer.quote(product, garments)
        return record(status="ok", garments=garments, price=price, flags=flags)
    except Exception as error:
        return appraise(product, ProductError.unexpected(error), pricer, job, options, versions)
