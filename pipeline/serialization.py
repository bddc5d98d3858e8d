"""Detections as they cross Redis and rest in the vision cache."""

from compression import zstd

import cv2
import numpy as np
from msgspec import Struct

from hangtag.pipeline.appearance.crops import CROP_SIDE, GarmentCrop
from hangtag.pipeline.garments import Appearance, Detection
from hangtag.pipeline.previews import Outline
from hangtag.shared.records import Mask

ZSTD_LEVEL = 1  # a crop is packed once and read once, and higher levels find little in noise
MASK_BYTES = CROP_SIDE**2 // 8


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
    cloth, (red, green, blue) = crop.cloth.T.ravel(), cv2.split(cv2.transpose(crop.pixels))
    # Red and blue mostly follow green, and a pixel the one above it, so differences compress well.
    planes = np.stack([green, red - green, blue - green]).reshape(3, -1).compress(cloth, axis=1)
    steps = np.diff(planes, prepend=np.uint8(0))
    return zstd.compress(np.packbits(cloth).tobytes() + steps.tobytes(), ZSTD_LEVEL)


def unpack_crop(packed: bytes, hints: dict[str, float]) -> GarmentCrop:
    content = np.frombuffer(zstd.decompress(packed), np.uint8)
    cloth = np.unpackbits(content[:MASK_BYTES]).view(bool).reshape(CROP_SIDE, CROP_SIDE)
    green, red, blue = content[MASK_BYTES:].reshape(3, -1).cumsum(axis=1, dtype=np.uint8)
    planes = np.zeros((3, CROP_SIDE, CROP_SIDE), np.uint8)
    for plane, values in zip(planes, (red + green, green, blue + green), strict=True):
        plane[cloth] = values
    return GarmentCrop(cv2.transpose(cv2.merge(list(planes))), cloth.T.copy(), hints)
