"""The last stage: detections in, records with colours, complexity and price out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hangtag.engines.classification.classes import Classes
from hangtag.pipeline.embedding import color_features
from hangtag.pipeline.garments import Appearance, Detection, VisionOutcome
from hangtag.pipeline.titles import reconcile
from hangtag.pipeline.vision_cache import store_results
from hangtag.pricing.market_book import AnyPricer
from hangtag.pricing.quotes import garment_price, price_flags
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
from hangtag.shared.storage.key_value import KeyValueStore
from hangtag.shared.storage.results import Extras, Kept
from hangtag.text.lexicon import Category

ALTERNATIVES, LEAST_ALTERNATIVE = 3, 0.01  # enough to correct a record from, without its noise


class DetectedProduct(NamedTuple):
    product: Product
    title: Category  # what its title names
    outcome: VisionOutcome


def appearance_of(detection: Detection, options: Options) -> Appearance:
    shown = detection.appearance
    return shown if isinstance(shown, Appearance) else Appearance.of(shown, options)


def measured(outcome: VisionOutcome, options: Options) -> VisionOutcome:
    """With colours and complexity in place of crops, as the vision cache keeps it."""
    if isinstance(outcome, ProductError):
        return outcome
    try:
        garments = [replace(g, appearance=appearance_of(g, options)) for g in outcome.garments]
    except Exception as error:
        return ProductError.unexpected(error)
    return replace(outcome, garments=garments)


def describe(detection: Detection, classes: Classes, options: Options) -> Garment:
    probabilities = detection.probabilities.astype(np.float32)
    (subclass, confidence), *others = classes.ranked(probabilities, 1 + ALTERNATIVES)
    zone = classes.taxonomy.zone_of[superclass := classes.taxonomy.superclass_of[subclass]]
    appearance, attributes, embedding = appearance_of(detection, options), None, None
    if detection.attributes is not None:
        attributes = {
            name: Attribute(*found)
            for name, found in detection.attributes.items()
            if (name, zone) != ("sleeves", "lower")
        }
    if detection.embedding is not None:
        embedding = detection.embedding.astype(float).round(4).tolist()
    return Garment(
        zone=zone,
        superclass=superclass,
        subclass=subclass,
        confidence=round(confidence, 3),
        alternatives=[
            Alternative(name, round(p, 3)) for name, p in others if p >= LEAST_ALTERNATIVE
        ],
        box=detection.box,
        mask=detection.mask,
        colors=appearance.colors,
        complexity=appearance.complexity,
        attributes=attributes,
        embedding=embedding,
    )


@dataclass(frozen=True)
class RecordBuilder:
    job: str
    options: Options
    versions: Versions
    classes: Classes
    pricer: AnyPricer
    cache: KeyValueStore | None = None

    def __call__(self, batch: Sequence[DetectedProduct]) -> list[Kept]:
        """Measures the garments, caches that, and gives every product a record."""
        batch = [one._replace(outcome=measured(one.outcome, self.options)) for one in batch]
        if self.cache:
            store_results(self.cache, (one.outcome for one in batch))
        return list(map(self.kept, batch))

    def kept(self, detected: DetectedProduct) -> Kept:
        product, title, outcome = detected

        def record(**fields: Any) -> Record:
            return Record.of(
                product, job=self.job, options=self.options, versions=self.versions, **fields
            )

        if isinstance(outcome, ProductError):
            return record(status="failed", error=Failure(outcome.code, outcome.message)), None
        try:
            detections, flags = reconcile(title, product.category, outcome.garments, self.classes)
            if not detections:
                return record(status="no_garment", flags=flags), Extras(outcome.preview)
            garments = [describe(one, self.classes, self.options) for one in detections]
            price = garment_price(self.pricer, product, title, garments)
            flags += price_flags(product, price)
            compact, colors = detections[0].compact, garments[0].colors
            extras = Extras(
                outcome.preview, compact + color_features(colors) if compact and colors else None
            )
            return record(status="ok", garments=garments, price=price, flags=flags), extras
        except Exception as error:
            return self.kept(detected._replace(outcome=ProductError.unexpected(error)))
