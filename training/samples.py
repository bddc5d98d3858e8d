"""Turns each kind of labelled photo into one form that the segmenter can learn from.

The sources know different things, so a pixel's label is the set of parts it may be, as bits.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from hangtag.engines.parts import WORN_AS, Part
from hangtag.training.photos import Photo, read_legend, read_photos

UNSURE = 255  # in `Sample.garments`: may belong to any garment or none


@dataclass(frozen=True)
class Sample:
    pixels: np.ndarray  # (height, width, 3) RGB
    allowed: np.ndarray  # (height, width) bits of the parts that are right
    garments: np.ndarray  # (height, width) a number for each garment, 0 elsewhere
    subject: np.ndarray  # (height, width) 1 on the person or garment, 0 on the scene


def bits(*parts: Part) -> int:
    return sum(1 << part for part in set(parts))


def worn_bits(superclasses: tuple[str, ...]) -> int:
    return bits(*(WORN_AS[superclass][0] for superclass in superclasses))


def read_pixels(photo: Photo) -> np.ndarray:
    return np.asarray(Image.open(photo.image).convert("RGB"))


def outfit_samples(folder: Path) -> list[Sample]:
    """Photos whose masks give every garment, skin and hair, with values named in `legend.csv`."""
    special = {
        "skin": bits(Part.SKIN),
        "hair": bits(Part.HAIR),
        "cardigan": bits(Part.OUTER),
        "vest": bits(Part.TOP, Part.OUTER),
        "tights": bits(Part.BACKGROUND, Part.SKIN),
        "stockings": bits(Part.BACKGROUND, Part.SKIN),
    }
    allowed, garment = np.full(256, bits(Part.BACKGROUND), np.uint8), np.zeros(256, np.uint8)
    for value, (name, meaning) in read_legend(folder).items():
        if meaning or name in special:
            allowed[value] = special.get(name) or worn_bits((meaning,))
        if meaning not in ("", "skin", "hair"):
            garment[value] = value
    samples = []
    for photo in read_photos(folder):
        if photo.mask and (values := np.asarray(Image.open(photo.mask))).any():
            subject = (values > 0).astype(np.uint8)
            samples.append(Sample(read_pixels(photo), allowed[values], garment[values], subject))
    return samples


def flat_samples(folder: Path, outlines: Path) -> list[Sample]:
    """Photos of one unworn garment, with the masks that `draw_outlines` kept."""
    samples = []
    for photo in read_photos(folder):
        path = outlines / f"{photo.image.stem}.png"
        if path.exists() and photo.superclasses != ("none",):
            mask = np.asarray(Image.open(path)).astype(np.uint8)
            allowed = np.where(mask, worn_bits(photo.superclasses), bits(Part.BACKGROUND))
            samples.append(Sample(read_pixels(photo), allowed.astype(np.uint8), mask, mask))
    return samples


def studio_sample(photo: Photo, mask: np.ndarray) -> Sample:
    """A model on white. Only the garment for sale is masked; place and colour narrow the rest."""
    pixels = read_pixels(photo)
    subject = mask | (pixels.min(axis=2) < 238)
    subject = cv2.morphologyEx(subject.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
    _, red, blue = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    skin_like = (red > 137) & (red < 175) & (blue > 85) & (blue < 125)
    _, top, _, height = cv2.boundingRect(mask.astype(np.uint8))
    depth = np.broadcast_to((np.arange(len(mask))[:, None] - top) / height, mask.shape)

    allowed = np.zeros(mask.shape, np.uint8)
    if photo.superclasses == ("bottom",):
        other = depth < 0.25
        allowed[:] = bits(Part.BACKGROUND, Part.SKIN)
        allowed[other] = bits(Part.TOP, Part.OUTER, Part.BACKGROUND)
        allowed[skin_like] = bits(Part.SKIN)
        sold = bits(Part.BOTTOM)
    else:
        other = depth > 0.8
        allowed[:] = bits(Part.SKIN, Part.HAIR, Part.TOP, Part.OUTER)
        allowed[(depth < 0.05) | skin_like] = bits(Part.SKIN, Part.HAIR)
        allowed[other] = bits(Part.BOTTOM)
        allowed[other & skin_like] = bits(Part.SKIN, Part.BOTTOM)
        sold = worn_bits(photo.superclasses)
    garments = np.where(other & ~skin_like, 2, 0).astype(np.uint8)
    # The masks miss trims and zips, whose colour does not change between variants.
    rim = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5))) > 0
    allowed[rim] |= sold | bits(Part.BACKGROUND)
    garments[~other & ~skin_like] = UNSURE
    allowed[subject == 0], garments[subject == 0] = bits(Part.BACKGROUND), 0
    allowed[mask], garments[mask] = sold, 1
    return Sample(pixels, allowed, garments, subject)


def studio_samples(folder: Path) -> list[Sample]:
    return [
        studio_sample(photo, np.asarray(Image.open(photo.mask)) > 0)
        for photo in read_photos(folder)
        if photo.mask
    ]
