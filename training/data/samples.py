"""Turns each kind of labelled photo into one form that the segmenter can learn from.

The sources know different things, so a pixel's label is the set of parts it may be, as bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import cycle

import cv2
import numpy as np

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.training.data.photos import Mark, Photo

UNSURE = 255  # in `Sample.garments`: may belong to any garment or none
GARMENT_NUMBERS = 12  # for each photo, so that those of a mosaic fit in a byte
LONGEST_SIDE = 480  # twice the segmenter's, which leaves room to zoom in
SAMPLES_IN_MEMORY = 1000  # of each dataset


@dataclass(frozen=True)
class Sample:
    pixels: np.ndarray  # (height, width, 3) RGB
    allowed: np.ndarray  # (height, width) bits of the parts that are right
    garments: np.ndarray  # (height, width) a number for each garment, 0 elsewhere
    subject: np.ndarray  # (height, width) 1 on the person or garment, 0 on the scene

    @cached_property
    def worn(self) -> bool:
        return bool(self.garments.any() and (self.subject != (self.garments > 0)).any())

    @cached_property
    def whole_subject(self) -> bool:
        """Whether it can be cut out: a dataset of garments alone leaves the wearer unmarked."""
        return bool(self.subject.any() and (self.allowed[self.subject == 0] == 1).all())


def bits(*parts: PartLabel) -> int:
    return sum(1 << part for part in set(parts))


def outlined_sample(pixels: np.ndarray, marks: Sequence[Mark], body_marked: bool) -> Sample:
    """Every garment is outlined. Where outlines overlap, the smaller thing is in front."""
    garments, subject = np.zeros((2, *pixels.shape[:2]), np.uint8)
    rest = (
        (PartLabel.BACKGROUND,)
        if body_marked
        else (PartLabel.BACKGROUND, PartLabel.SKIN, PartLabel.HAIR)
    )
    allowed = np.full(subject.shape, bits(*rest), np.uint8)
    masks = sorted(((m.mask(pixels.shape), m.label) for m in marks), key=lambda m: -m[0].sum())
    numbers = cycle(range(1, GARMENT_NUMBERS + 1))
    for mask, label in masks:
        allowed[mask], subject[mask] = bits(*label.parts), 1
        garments[mask] = next(numbers) if label.is_garment else 0
    # Outlines drawn one by one leave cracks between them, which are not background.
    cracks = cv2.morphologyEx(subject, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > subject
    allowed[cracks] |= cv2.dilate(allowed, np.ones((3, 3), np.uint8))[cracks]
    garments[cracks] = cv2.dilate(garments, np.ones((3, 3), np.uint8))[cracks]
    return Sample(pixels, allowed, garments, subject | cracks)


def studio_sample(pixels: np.ndarray, product: Mark) -> Sample:
    """A model on white. Only the garment for sale is masked; place and colour narrow the rest."""
    mask, sold = product.mask(pixels.shape), bits(*product.label.parts)
    if np.median(pixels[:, [0, -1]]) < 238:  # not on white, so nothing is known of the rest
        allowed = np.where(mask, sold, bits(*set(PartLabel) - set(product.label.parts)))
        garments = np.where(mask, 1, UNSURE).astype(np.uint8)
        return Sample(pixels, allowed.astype(np.uint8), garments, mask.view(np.uint8))
    subject = mask | (pixels.min(axis=2) < 238)
    subject = cv2.morphologyEx(subject.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
    _, red, blue = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    skin_like = (red > 137) & (red < 175) & (blue > 85) & (blue < 125)
    _, top, _, height = cv2.boundingRect(mask.astype(np.uint8))
    depth = np.broadcast_to((np.arange(len(mask))[:, None] - top) / height, mask.shape)

    allowed = np.zeros(mask.shape, np.uint8)
    if product.label.lower:
        other = depth < 0.25
        allowed[:] = bits(PartLabel.BACKGROUND, PartLabel.SKIN)
        allowed[other] = bits(PartLabel.TOP, PartLabel.OUTER, PartLabel.BACKGROUND)
        allowed[skin_like] = bits(PartLabel.SKIN)
    else:
        other = depth > 0.8
        allowed[:] = bits(PartLabel.SKIN, PartLabel.HAIR, PartLabel.TOP, PartLabel.OUTER)
        allowed[(depth < 0.05) | skin_like] = bits(PartLabel.SKIN, PartLabel.HAIR)
        allowed[other] = bits(PartLabel.BOTTOM)
        allowed[other & skin_like] = bits(PartLabel.SKIN, PartLabel.BOTTOM)
    garments = np.where(other & ~skin_like, 2, 0).astype(np.uint8)
    # The masks miss trims and zips, whose colour does not change between variants.
    rim = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5))) > 0
    allowed[rim] |= sold | bits(PartLabel.BACKGROUND)
    garments[~other & ~skin_like] = UNSURE
    allowed[subject == 0], garments[subject == 0] = bits(PartLabel.BACKGROUND), 0
    allowed[mask], garments[mask] = sold, 1
    return Sample(pixels, allowed, garments, subject)


def sample_of(photo: Photo) -> Sample:
    pixels, marks = photo.picture().pixels, photo.marks or ()
    if (scale := LONGEST_SIDE / max(pixels.shape)) < 1:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if photo.product and marks:
        return studio_sample(pixels, marks[0])
    return outlined_sample(pixels, marks, photo.body_marked)


class Samples(Sequence[Sample]):
    """A dataset's outlined photos, read as they are needed."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.photos = [photo for photo in photos if photo.outlined]
        self.read = lru_cache(SAMPLES_IN_MEMORY)(lambda index: sample_of(self.photos[index]))

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> Sample:  # type: ignore[override]
        return self.read(index)
