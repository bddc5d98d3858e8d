"""Skips the classifier where the title names the garment and the segmenter bears it out."""

from collections.abc import Sequence

import cv2
import numpy as np

from hangtag.engines.classification.classes import Classes, Prediction, prominence
from hangtag.engines.segmentation.labels import GARMENT_PARTS, WORN_IN_ZONE
from hangtag.engines.segmentation.regions import Region
from hangtag.pipeline.appearance.colors import kmeans
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.appearance.palette import clear_share
from hangtag.shared.records import Options

AGREES_ABOVE = 0.85  # the probability that the garment is worn as the title's superclass is
SMALLEST_AREA = 0.08  # of the photo; less may be a strap or a label on something else
MINOR_BELOW = 0.3  # of its prominence, for the other garments to go without the classifier
# Sleeves and legs leave gaps in a garment's hull, and a wallet fills its own.
SURE_COVERAGE, MOST_SOLID = 0.97 * 255, 0.9


def is_surely_cloth(garment: Region) -> bool:
    """The segmenter may take a wallet for a skirt. A wearer, or sleeves or legs, rule that out."""
    if garment.worn:
        return True
    inside = garment.coverage > 127
    hull = cv2.contourArea(cv2.convexHull(cv2.findNonZero(inside.view(np.uint8))))
    sure = garment.coverage[inside].mean() > SURE_COVERAGE
    return bool(sure and np.count_nonzero(inside) < MOST_SOLID * hull)


def predict_from_masks(
    picture: np.ndarray,
    garments: Sequence[Region],
    superclass: str,
    options: Options,
    classes: Classes,
) -> list[Prediction] | None:
    """The garments, classified by how each is worn alone; or None if the classifier is needed."""
    if len({garment.figure for garment in garments}) > 1 or garments[0].superclasses:
        return None
    (lead, first), *others = sorted(((prominence(g), g) for g in garments), key=lambda p: -p[0])
    broad, usual = options.shortcut == "broad", np.argmax(classes.superclasses == superclass)
    zone = WORN_IN_ZONE.get(classes.zones[usual]) if broad else None
    worn = np.isin(GARMENT_PARTS, zone) if zone else classes.fits_part[:, usual]
    if (
        first.parts @ worn < AGREES_ABOVE
        or first.area < SMALLEST_AREA
        or not is_surely_cloth(first)
    ):
        return None
    if any(size > MINOR_BELOW * lead or other.parts @ worn > 0.5 for size, other in others):
        return None
    if not broad:  # the classifier also helps to name a doubtful colour
        pixels, cloth, _ = GarmentCrop.of(picture, first, {})
        if clear_share(*kmeans(pixels[cloth], options.colors)) <= 0.5:
            return None
    predictions = []
    for garment in (first, *(other for _, other in others)):
        probabilities = garment.parts @ classes.fits_part + 1e-6
        predictions.append(Prediction(garment, probabilities / probabilities.sum()))
    return predictions
