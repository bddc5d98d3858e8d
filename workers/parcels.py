"""What crosses Redis between the stages: a product with its crops, as one line of JSON."""

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from hangtag.shared.errors import ProductError
from hangtag.shared.records import Failure, Mask, Preview, Product
from hangtag.workers.vision import CROP_SIDE, Scene, Seen, Sighting

PNG = (
    *(cv2.IMWRITE_PNG_COMPRESSION, 1),
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_PAETH),
)


class PackedSighting(Struct, frozen=True):
    probabilities: bytes
    box: tuple[int, int, int, int]
    mask: Mask | None
    crop: bytes


class Parcel(Struct, frozen=True):
    product: Product
    segmenter: str
    classifier: str
    outcome: list[PackedSighting] | Failure
    preview: Preview | None = None

    def seen(self) -> Seen:
        if isinstance(self.outcome, Failure):
            return ProductError(self.outcome.code, self.outcome.message)
        return Scene(
            [
                Sighting(
                    np.frombuffer(s.probabilities, np.float16), s.box, s.mask, *unpack_crop(s.crop)
                )
                for s in self.outcome
            ]
        )


def pack_crop(crop: np.ndarray, cloth: np.ndarray) -> bytes:
    """Lossless on the cloth, so that the fleet's colours are those of `hangtag run`."""
    red, green, blue = cv2.split(crop * cloth[..., None])
    # Red and blue mostly follow green, so their differences from it compress far better.
    planes = np.vstack([green, red - green, blue - green, cloth])
    return cv2.imencode(".png", planes, PNG)[1].tobytes()


def unpack_crop(packed: bytes) -> tuple[np.ndarray, np.ndarray]:
    planes = np.asarray(cv2.imdecode(np.frombuffer(packed, np.uint8), cv2.IMREAD_GRAYSCALE))
    green, red, blue, cloth = planes.reshape(4, CROP_SIDE, CROP_SIDE)
    return np.dstack([red + green, green, blue + green]), cloth > 0


def pack(product: Product, seen: Seen, segmenter: str, classifier: str) -> bytes:
    if isinstance(seen, ProductError):
        parcel = Parcel(product, segmenter, classifier, Failure(seen.code, seen.message))
    else:
        packed = [
            PackedSighting(s.probabilities.tobytes(), s.box, s.mask, pack_crop(s.crop, s.cloth))
            for s in seen.garments
        ]
        parcel = Parcel(product, segmenter, classifier, packed, seen.preview)
    return msgspec.json.encode(parcel)


unpack = msgspec.json.Decoder(Parcel).decode
