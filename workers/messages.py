"""What crosses Redis between the stages: a product with its crops, in MessagePack."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from hangtag.engines.classification.classes import Classes
from hangtag.engines.model_folder import Models
from hangtag.pipeline.garments import VisionResult
from hangtag.pipeline.record import DetectedProduct
from hangtag.pipeline.serialization import PackedDetection
from hangtag.shared.errors import ProductError
from hangtag.shared.records import Failure, Preview, Product
from hangtag.shared.taxonomy import STANDARD, Taxonomy
from hangtag.text.lexicon import Category


class CropMessage(Struct, frozen=True, array_like=True):
    product: Product
    title: Category
    segmenter: str
    classifier: str
    outcome: list[PackedDetection] | Failure
    preview: Preview | int | None = None
    taxonomy: str | None = None  # as JSON, unless it is the standard one
    cache_key: str | None = None

    def failed(self, error: ProductError) -> DetectedProduct:
        return DetectedProduct(self.product, self.title, error)

    def unpacked(self) -> DetectedProduct:
        if isinstance(self.outcome, Failure):
            return self.failed(ProductError(self.outcome.code, self.outcome.message))
        garments = [one.unpacked() for one in self.outcome]
        result = VisionResult(garments, self.preview, self.cache_key)
        return DetectedProduct(self.product, self.title, result)


@lru_cache(maxsize=8)
def classes_of(taxonomy: str | None) -> Classes:
    return Classes(Taxonomy(msgspec.json.decode(taxonomy)) if taxonomy else STANDARD)


def encode_message(detected: DetectedProduct, models: Models) -> bytes:
    product, title, outcome = detected
    head = product, title, models.segmenter_version, models.classifier_version
    if isinstance(outcome, ProductError):
        return msgspec.msgpack.encode(CropMessage(*head, Failure(outcome.code, outcome.message)))
    packed = list(map(PackedDetection.of, outcome.garments))
    own = models.taxonomy is not STANDARD
    taxonomy = msgspec.json.encode(models.taxonomy.tree).decode() if own else None
    return msgspec.msgpack.encode(
        CropMessage(*head, packed, outcome.preview, taxonomy, outcome.cache_key)
    )


decode_product = msgspec.json.Decoder(Product).decode
decode_message = msgspec.msgpack.Decoder(CropMessage).decode
