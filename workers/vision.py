"""The first stage: photos in, named garments with small crops out. It knows nothing of queues."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import Struct
from pycocotools import mask as run_lengths

from hangtag.engines.classes import Named
from hangtag.engines.dispatch import EngineFailure
from hangtag.engines.loading import Engines
from hangtag.shared.errors import ProductError
from hangtag.shared.images import Picture
from hangtag.shared.records import Color, Mask, Options, Preview
from hangtag.workers.shortcut import unnamed
from hangtag.workers.swatches import Swatch

PREVIEW_SIDE = 192


class Appearance(Struct, frozen=True):
    colors: list[Color]
    complexity: float


@dataclass(frozen=True)
class Sighting:
    probabilities: np.ndarray  # float16, over the classifier's classes
    box: tuple[int, int, int, int]
    mask: Mask | None
    look: Swatch | Appearance  # the second stage turns the one into the other
    attributes: dict[str, tuple[str, float]] | None = None
    embedding: np.ndarray | None = None  # float16


@dataclass(frozen=True)
class Scene:
    garments: list[Sighting]
    preview: Preview | None = None
    key: str | None = None  # where the vision cache is to keep it


class Wanted(NamedTuple):
    options: Options = Options()
    preview: bool = False
    said: str | None = None  # the superclass, from a title that may stand in for the classifier


Seen = Scene | ProductError


def sighting_of(picture: Picture, garment: Named, options: Options) -> Sighting:
    (width, height), region, embedding = picture.size, garment.region, garment.embedding
    encoded = None
    if options.masks:
        counts = run_lengths.encode(cv2.transpose(region.mask(width, height)).T)["counts"]
        encoded = Mask((height, width), counts.decode("ascii"))

    return Sighting(
        probabilities=garment.probabilities.astype(np.float16),
        box=region.pixel_box(width, height),
        mask=encoded,
        look=Swatch.of(picture.pixels, region, garment.color_hints),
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


def garments_in(
    engines: Engines, pictures: Sequence[np.ndarray], wants: Sequence[Wanted]
) -> list[list[Named]]:
    outfits = engines.segmenter(pictures) if pictures else []
    found = [
        unnamed(picture, outfit, wanted.said, wanted.options, engines.classes)
        if wanted.said
        else None
        for picture, outfit, wanted in zip(pictures, outfits, wants, strict=True)
    ]
    rest = [index for index, garments in enumerate(found) if garments is None]
    unseen = [pictures[index] for index in rest], [outfits[index] for index in rest]
    named = iter(engines.classifier(*unseen) if rest else [])
    return [next(named) if garments is None else garments for garments in found]


def see(
    engines: Engines, pictures: Sequence[Picture | ProductError], wants: Sequence[Wanted]
) -> list[Seen]:
    """The garments in each picture. Errors pass through; one that breaks a batch fails alone."""
    try:
        pixels = [picture.pixels for picture in pictures if isinstance(picture, Picture)]
        asked = [w for one, w in zip(pictures, wants, strict=True) if isinstance(one, Picture)]
        outfits = iter(garments_in(engines, pixels, asked))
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
