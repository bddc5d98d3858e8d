"""The first stage: photos in, named garments with small crops out. It knows nothing of queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from hangtag.engines.classes import Named
from hangtag.engines.dispatch import EngineFailure
from hangtag.engines.loading import Engines
from hangtag.engines.regions import cut
from hangtag.shared.errors import ProductError
from hangtag.shared.images import Picture
from hangtag.shared.records import Mask, Options, Preview

CROP_SIDE = 88
PREVIEW_SIDE = 192


@dataclass(frozen=True)
class Sighting:
    probabilities: np.ndarray  # float16, over the classifier's classes
    box: tuple[int, int, int, int]
    mask: Mask | None
    crop: np.ndarray  # (CROP_SIDE, CROP_SIDE, 3) of the garment's box
    cloth: np.ndarray  # which pixels of the crop are the garment
    attributes: dict[str, tuple[str, float]] | None = None
    embedding: np.ndarray | None = None  # float16


@dataclass(frozen=True)
class Scene:
    garments: list[Sighting]
    preview: Preview | None = None


class Wanted(NamedTuple):
    options: Options = Options()
    preview: bool = False


Seen = Scene | ProductError


def sighting_of(picture: Picture, garment: Named, options: Options) -> Sighting:
    width, height = picture.size
    mask = garment.region.mask(width, height)
    x, y, box_width, box_height = cv2.boundingRect(mask)
    encoded = None
    if options.masks:
        counts = run_lengths.encode(cv2.transpose(mask).T)["counts"]
        encoded = Mask((height, width), counts.decode("ascii"))

    frame, embedding = garment.region.box, garment.embedding
    coverage = garment.region.within(frame, CROP_SIDE)
    # Pixels on the outline are part background or skin, and would add a colour of their own.
    inner = cv2.erode(coverage, np.ones((3, 3), np.uint8)) > 160
    return Sighting(
        probabilities=garment.probabilities.astype(np.float16),
        box=(x, y, box_width, box_height),
        mask=encoded,
        crop=cut(picture.pixels, frame, CROP_SIDE),
        cloth=inner if inner.sum() >= 100 else coverage >= coverage.max() // 2,
        attributes=garment.attributes if options.attributes else None,
        embedding=embedding.astype(np.float16)
        if options.embeddings and embedding is not None
        else None,
    )


def outline_of(mask: np.ndarray) -> str:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    points = (cv2.approxPolyDP(contour, 0.7, closed=True).ravel().tolist() for contour in contours)
    return "".join(f"M{' '.join(map(str, corners))}Z" for corners in points)


def scene_of(picture: Picture, garments: Sequence[Named], wanted: Wanted) -> Scene:
    sightings = [sighting_of(picture, garment, wanted.options) for garment in garments]
    if not wanted.preview:
        return Scene(sightings)
    width, height = (
        max(1, round(side * PREVIEW_SIDE / max(picture.size))) for side in picture.size
    )
    small = cv2.resize(picture.pixels, (width, height), interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
    outlines = [
        (sighting.box, outline_of(garment.region.mask(width, height)))
        for sighting, garment in zip(sightings, garments, strict=True)
    ]
    return Scene(sightings, Preview(jpeg, (width, height), outlines))


def see(
    engines: Engines, pictures: Sequence[Picture | ProductError], wants: Sequence[Wanted]
) -> list[Seen]:
    """The garments in each picture. Errors pass through; one that breaks a batch fails alone."""
    try:
        pixels = [picture.pixels for picture in pictures if isinstance(picture, Picture)]
        outfits = iter(engines.classifier(pixels, engines.segmenter(pixels)) if pixels else [])
        return [
            scene_of(picture, next(outfits), wanted) if isinstance(picture, Picture) else picture
            for picture, wanted in zip(pictures, wants, strict=True)
        ]
    except EngineFailure:
        raise
    except Exception as error:
        if len(pictures) == 1:
            return [ProductError.unexpected(error)]
        return [see(engines, [one], [want])[0] for one, want in zip(pictures, wants, strict=True)]
