"""Detections as they cross Redis and rest in the vision cache."""

import cv2
import numpy as np
from msgspec import Struct

from hangtag.pipeline.appearance.crops import CROP_SIDE, GarmentCrop
from hangtag.pipeline.garments import Appearance, Detection
from hangtag.pipeline.previews import Outline
from hangtag.shared.records import Mask

# The quickest settings: a crop is encoded once and read once.
PNG = (
    *(cv2.IMWRITE_PNG_COMPRESSION, 1),
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_PAETH),
)


class PackedDetection(Struct, frozen=True, array_like=True):
    """Without the fields' names, which would be a tenth of the vision cache."""

    probabilities: bytes
    box: tuple[int, int, int, int]
    mask: Mask | None
    crop: bytes | Appearance
    attributes: dict[str, tuple[str, float]] | None = None
    embedding: bytes | None = None
    hints: dict[str, float] = {}
    compact: bytes | None = None
    outline: Outline = ()

    @classmethod
    def of(cls, one: Detection) -> PackedDetection:
        shown = one.appearance
        crop, hints = (
            (pack_crop(shown), shown.hints) if isinstance(shown, GarmentCrop) else (shown, {})
        )
        embedding = None if one.embedding is None else one.embedding.tobytes()
        shared = one.box, one.mask, crop, one.attributes
        return cls(one.probabilities.tobytes(), *shared, embedding, hints, one.compact, one.outline)

    def unpacked(self) -> Detection:
        crop = unpack_crop(self.crop, self.hints) if isinstance(self.crop, bytes) else self.crop
        embedding = np.frombuffer(self.embedding, np.float16) if self.embedding else None
        probabilities = np.frombuffer(self.probabilities, np.float16)
        shared = self.box, self.mask, crop, self.attributes
        return Detection(probabilities, *shared, embedding, self.compact, self.outline)


def pack_crop(crop: GarmentCrop) -> bytes:
    """Lossless on the cloth, so that the fleet's colours are those of `hangtag run`."""
    red, green, blue = cv2.split(crop.pixels * crop.cloth[..., None])
    # Red and blue mostly follow green, so their differences from it compress far better.
    planes = np.vstack([green, red - green, blue - green, crop.cloth])
    return cv2.imencode(".png", planes, PNG)[1].tobytes()


def unpack_crop(packed: bytes, hints: dict[str, float]) -> GarmentCrop:
    planes = np.asarray(cv2.imdecode(np.frombuffer(packed, np.uint8), cv2.IMREAD_GRAYSCALE))
    green, red, blue, cloth = planes.reshape(4, CROP_SIDE, CROP_SIDE)
    return GarmentCrop(np.dstack([red + green, green, blue + green]), cloth > 0, hints)
