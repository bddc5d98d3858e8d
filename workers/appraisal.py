"""The second stage: sightings in, a record with colours, complexity and price out."""

from hangtag.engines import models
from hangtag.pricing.book import PriceBook
from hangtag.shared.errors import ProductError
from hangtag.shared.records import Failure, Garment, Options, Product, Record, Versions
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.workers.colors import colors
from hangtag.workers.complexity import complexity
from hangtag.workers.vision import Seen, Sighting


def versions_of(book: PriceBook) -> Versions:
    return Versions(
        segmenter=models.segmenter_version(),
        classifier=models.classifier_version(),
        book=book.version,
    )


def describe(sighting: Sighting, options: Options) -> Garment:
    superclass = SUPERCLASS_OF[sighting.subclass]
    return Garment(
        zone=ZONE_OF[superclass],
        superclass=superclass,
        subclass=sighting.subclass,
        confidence=sighting.confidence,
        alternatives=sighting.alternatives,
        box=sighting.box,
        mask=sighting.mask,
        colors=colors(sighting.crop, sighting.cloth, options.colors),
        complexity=round(complexity(sighting.crop, sighting.cloth), 2),
    )


def appraise(
    product: Product, seen: Seen, book: PriceBook, job: str, options: Options, versions: Versions
) -> Record:
    """Always gives a record."""

    def record(**outcome: object) -> Record:
        return Record.of(product, job=job, options=options, versions=versions, **outcome)

    if isinstance(seen, ProductError):
        return record(status="failed", error=Failure(seen.code, seen.message))
    if not seen:
        return record(status="no_garment")
    try:
        garments = [describe(sighting, options) for sighting in seen]
        return record(status="ok", garments=garments, price=book.quote(product, garments))
    except Exception as error:
        return appraise(product, ProductError.unexpected(error), book, job, options, versions)
