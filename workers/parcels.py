"""What crosses Redis between the stages: a product with its crops, as one line of JSON."""

from functools import lru_cache

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from hangtag.engines.classes import Classes
from hangtag.engines.models import Models
from hangtag.shared.errors import ProductError
from hangtag.shared.records import Failure, Mask, Preview, Product
from hangtag.shared.taxonomy import STANDARD, Taxonomy
from hangtag.workers.swatches import CROP_SIDE, Swatch
from hangtag.workers.vision import Appearance, Scene, Seen, Sighting

PNG = (
    *(cv2.IMWRITE_PNG_COMPRESSION, 1),
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_PAETH),
)


class PackedSighting(Struct, frozen=True, omit_defaults=True):
    probabilities: bytes
    box: tuple[int, int, int, int]
    mask: Mask | None
    crop: bytes | Appearance
    attributes: dict[str, tuple[str, float]] | None = None
    embedding: bytes | None = None
    hints: dict[str, float] = {}

    @classmethod
    def of(cls, one: Sighting) -> PackedSighting:
        look = one.look
        crop, hints = (pack_crop(look), look.hints) if isinstance(look, Swatch) else (look, {})
        embedding = None if one.embedding is None else one.embedding.tobytes()
        return cls(
            one.probabilities.tobytes(), one.box, one.mask, crop, one.attributes, embedding, hints
        )

    def sighting(self) -> Sighting:
        look = unpack_crop(self.crop, self.hints) if isinstance(self.crop, bytes) else self.crop
        embedding = np.frombuffer(self.embedding, np.float16) if self.embedding else None
        odds = np.frombuffer(self.probabilities, np.float16)
        return Sighting(odds, self.box, self.mask, look, self.attributes, embedding)


class Parcel(Struct, frozen=True):
    product: Product
    segmenter: str
    classifier: str
    outcome: list[PackedSighting] | Failure
    preview: Preview | None = None
    taxonomy: str | None = None  # as JSON, unless it is the standard one
    key: str | None = None

    def seen(self) -> Seen:
        if isinstance(self.outcome, Failure):
            return ProductError(self.outcome.code, self.outcome.message)
        return Scene([one.sighting() for one in self.outcome], self.preview, self.key)


def pack_crop(swatch: Swatch) -> bytes:
    """Lossless on the cloth, so that the fleet's colours are those of `hangtag run`."""
    crop, cloth, _ = swatch
    red, green, blue = cv2.split(crop * cloth[..., None])
    # Red and blue mostly follow green, so their differences from it compress far better.
    planes = np.vstack([green, red - green, blue - green, cloth])
    return cv2.imencode(".png", planes, PNG)[1].tobytes()


def unpack_crop(packed: bytes, hints: dict[str, float]) -> Swatch:
    planes = np.asarray(cv2.imdecode(np.frombuffer(packed, np.uint8), cv2.IMREAD_GRAYSCALE))
    green, red, blue, cloth = planes.reshape(4, CROP_SIDE, CROP_SIDE)
    return Swatch(np.dstack([red + green, green, blue + green]), cloth > 0, hints)


@lru_cache(maxsize=8)
def classes_of(taxonomy: str | None) -> Classes:
    return Classes(Taxonomy(msgspec.json.decode(taxonomy)) if taxonomy else STANDARD)


def pack(product: Product, seen: Seen, models: Models) -> bytes:
    versions = models.segmenter_version, models.classifier_version
    if isinstance(seen, ProductError):
        return msgspec.json.encode(Parcel(product, *versions, Failure(seen.code, seen.message)))
    packed = list(map(PackedSighting.of, seen.garments))
    own = models.taxonomy is not STANDARD
    taxonomy = msgspec.json.encode(models.taxonomy.tree).decode() if own else None
    return msgspec.json.encode(Parcel(product, *versions, packed, seen.preview, taxonomy, seen.key))


unpack = msgspec.json.Decoder(Parcel).decode
