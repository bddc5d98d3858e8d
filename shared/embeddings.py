"""The compact embedding of the garment for sale, which is stored beside its record."""

from msgspec import Struct

# int8 numbers: first how it looks, then its colours. Each part is compared by its cosine.
VISUAL_SIZE, COLOR_SIZE = 128, 64
SIZE = VISUAL_SIZE + COLOR_SIZE
PROJECTION = 2  # raise it when pipeline/embedding.py or its matrix gives other numbers
FORMAT = 1


class StoredEmbeddings(Struct):
    """Those of one part's records, by offer."""

    vectors: dict[str, bytes]
    projection: int
    format: int


def model_name(classifier: str, projection: int = PROJECTION) -> str:
    """Only embeddings with the same one can be compared."""
    return f"{classifier}-{projection}"
