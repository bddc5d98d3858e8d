"""The stage with the networks: pictures in, classified garments with small crops out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import Struct
from pycocotools import mask as run_lengths

from hangtag.engines.backends.dispatcher import EngineFailure
from hangtag.engines.classification.classes import Prediction
from hangtag.engines.loading import Engines
from hangtag.pipeline.appearance.colors import colors
from hangtag.pipeline.appearance.complexity import complexity
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.embedding import projected
from hangtag.pipeline.previews import Outline, outline_of, preview_of
from hangtag.pipeline.shortcut import predict_from_masks
from hangtag.shared.errors import ProductError
from hangtag.shared.images import Picture
from hangtag.shared.records import Color, Mask, Options, Preview


class Appearance(Struct, frozen=True):
    colors: list[Color]
    complexity: float

    @classmethod
    def of(cls, crop: GarmentCrop, options: Options) -> Appearance:
        pixels, cloth, hints = crop
        found = colors(pixels, cloth, options.colors, hints)
        return cls(found, round(complexity(pixels, cloth), 2))


@dataclass(frozen=True)
class Detection:
    probabilities: np.ndarray  # float16, over the classifier's classes
    box: tuple[int, int, int, int]
    mask: Mask | None
    appearance: GarmentCrop | Appearance  # the record stage turns the one into the other
    attributes: dict[str, tuple[str, float]] | None = None
    embedding: np.ndarray | None = None  # float16
    compact: bytes | None = None  # the compact form of the embedding, which is always kept
    outline: Outline = ()  # so that a thumbnail can be drawn later without the engines


@dataclass(frozen=True)
class VisionResult:
    garments: list[Detection]
    preview: Preview | int | None = None  # a number is the id of one that is stored already
    cache_key: str | None = None  # where the vision cache is to keep it


class VisionOptions(NamedTuple):
    record: Options = Options()
    preview: bool = False
    title_superclass: str | None = None  # from a title that may stand in for the classifier
    measure: bool = False  # colours and complexity too, which the fleet leaves to its cpu workers


VisionOutcome = VisionResult | ProductError


def detection_of(picture: Picture, garment: Prediction, asked: VisionOptions) -> Detection:
    (width, height), region, embedding = picture.size, garment.region, garment.embedding
    options, encoded = asked.record, None
    if options.masks:
        counts = run_lengths.encode(cv2.transpose(region.mask(width, height)).T)["counts"]
        encoded = Mask((height, width), counts.decode("ascii"))

    crop = GarmentCrop.of(picture.pixels, region, garment.color_hints)
    return Detection(
        probabilities=garment.probabilities.astype(np.float16),
        box=region.pixel_box(width, height),
        mask=encoded,
        appearance=Appearance.of(crop, options) if asked.measure else crop,
        attributes=garment.attributes if options.attributes else None,
        embedding=embedding.astype(np.float16)
        if options.embeddings and embedding is not None
        else None,
        compact=None if embedding is None else projected(embedding),
        outline=outline_of(region),
    )


def with_preview(result: VisionResult, picture: Picture) -> VisionResult:
    garments = ((one.box, one.outline) for one in result.garments)
    return replace(result, preview=preview_of(picture, garments))


def result_of(
    picture: Picture, garments: Sequence[Prediction], options: VisionOptions
) -> VisionResult:
    result = VisionResult([detection_of(picture, garment, options) for garment in garments])
    return with_preview(result, picture) if options.preview else result


def predict(
    engines: Engines, pictures: Sequence[np.ndarray], options: Sequence[VisionOptions]
) -> list[list[Prediction]]:
    outfits = engines.segmenter(pictures) if pictures else []
    found = [
        predict_from_masks(picture, outfit, one.title_superclass, one.record, engines.classes)
        if one.title_superclass
        else None
        for picture, outfit, one in zip(pictures, outfits, options, strict=True)
    ]
    rest = [index for index, garments in enumerate(found) if garments is None]
    inputs = [pictures[index] for index in rest], [outfits[index] for index in rest]
    classified = iter(engines.classifier(*inputs) if rest else [])
    return [next(classified) if garments is None else garments for garments in found]


def find_garments(
    engines: Engines, pictures: Sequence[Picture | ProductError], options: Sequence[VisionOptions]
) -> list[VisionOutcome]:
    """The garments in each picture. Errors pass through; one that breaks a batch fails alone."""
    batch = list(zip(pictures, options, strict=True))
    try:
        pixels = [picture.pixels for picture in pictures if isinstance(picture, Picture)]
        asked = [one for picture, one in batch if isinstance(picture, Picture)]
        outfits = iter(predict(engines, pixels, asked))
        return [
            result_of(picture, next(outfits), one) if isinstance(picture, Picture) else picture
            for picture, one in batch
        ]
    except EngineFailure:
        raise
    except Exception as error:
        if len(pictures) == 1:
            return [ProductError.unexpected(error)]
        return [find_garments(engines, [picture], [one])[0] for picture, one in batch]
