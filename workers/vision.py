"""The first stage: photos in, named garments with small crops out. It knows nothing of queues."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from hangtag.engines.classifier import Named
from hangtag.engines.dispatch import EngineFailure
from hangtag.engines.loading import Engines
from hangtag.engines.regions import cut
from hangtag.shared.errors import ProductError
from hangtag.shared.images import Picture
from hangtag.shared.records import Mask

CROP_SIDE = 88


@dataclass(frozen=True)
class Sighting:
    probabilities: np.ndarray  # float16, over the classifier's classes
    box: tuple[int, int, int, int]
    mask: Mask | None
    crop: np.ndarray  # (CROP_SIDE, CROP_SIDE, 3) of the garment's box
    cloth: np.ndarray  # which pixels of the crop are the garment


Seen = list[Sighting] | ProductError


def sighting_of(picture: Picture, garment: Named, with_mask: bool) -> Sighting:
    width, height = picture.size
    mask = garment.region.mask(width, height)
    x, y, box_width, box_height = cv2.boundingRect(mask)
    encoded = None
    if with_mask:
        counts = run_lengths.encode(cv2.transpose(mask).T)["counts"]
        encoded = Mask((height, width), counts.decode("ascii"))

    frame = garment.region.box
    coverage = garment.region.within(frame, CROP_SIDE)
    # Pixels on the outline are part background or skin, and would add a colour of their own.
    inner = cv2.erode(coverage, np.ones((3, 3), np.uint8)) > 160
    return Sighting(
        probabilities=garment.probabilities.astype(np.float16),
        box=(x, y, box_width, box_height),
        mask=encoded,
        crop=cut(picture.pixels, frame, CROP_SIDE),
        cloth=inner if inner.sum() >= 100 else coverage >= coverage.max() // 2,
    )


def see(
    engines: Engines, pictures: Sequence[Picture | ProductError], masks: Sequence[bool]
) -> list[Seen]:
    """The garments in each picture. Errors pass through; one that breaks a batch fails alone."""
    try:
        pixels = [picture.pixels for picture in pictures if isinstance(picture, Picture)]
        outfits = iter(engines.classifier(pixels, engines.segmenter(pixels)) if pixels else [])
        return [
            [sighting_of(picture, garment, with_mask) for garment in next(outfits)]
            if isinstance(picture, Picture)
            else picture
            for picture, with_mask in zip(pictures, masks, strict=True)
        ]
    except EngineFailure:
        raise
    except Exception as error:
        if len(pictures) == 1:
            return [ProductError.unexpected(error)]
        return [see(engines, [one], [mask])[0] for one, mask in zip(pictures, masks, strict=True)]
