"""Products whose photo is given itself, as bytes or a PIL image, and not named."""

import hashlib
import io
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeIs

from msgspec.structs import asdict

from hangtag.producer.feeds.columns import all_columns
from hangtag.producer.feeds.reader import Feed
from hangtag.shared.records import Product, ProductWithPhoto

if TYPE_CHECKING:
    from PIL.Image import Image

type Photo = bytes | bytearray | memoryview | Image

SCHEME = "photo:"


def is_photo(value: object) -> TypeIs[Photo]:
    pillow = sys.modules.get("PIL.Image")  # whoever has an image has imported it
    return isinstance(value, bytes | bytearray | memoryview) or bool(
        pillow and isinstance(value, pillow.Image)
    )


def file_of(image: Image) -> bytes:
    """An untouched image's own file, which gives the same record as its path; else a copy."""
    from hangtag.shared.images import to_8_bits

    if getattr(image, "tile", None) and (file := getattr(image, "fp", None)) and not image.tell():
        file.seek(0)
        return bytes(file.read())
    copy, plain = io.BytesIO(), to_8_bits(image)
    kept = {"exif": image.getexif(), "icc_profile": image.info.get("icc_profile")}
    plain.save(copy, "TIFF" if plain.mode == "CMYK" else "PNG", compress_level=1, **kept)
    return copy.getvalue()


@lru_cache(maxsize=256)
def photo_columns(columns: tuple[str, ...]) -> list[str]:
    return all_columns(columns).get("image_url", [])


class FeedWithPhotos(Feed):
    """Its rows may hold a photo where others name one. The same bytes always get the same name."""

    def product(self, row: Mapping[str, Any], line: int) -> Product | str:
        columns = photo_columns(tuple(row))
        given = next((cell for name in columns if is_photo(cell := row[name])), None)
        if given is None:
            return super().product(row, line)
        try:
            is_file = isinstance(given, bytes | bytearray | memoryview)
            photo = bytes(given) if is_file else file_of(given)  # type: ignore[arg-type]
        except Exception as error:  # Pillow has no one error for a closed or empty image
            return f"its image cannot be read ({str(error) or type(error).__name__})"
        fields = {name: cell for name, cell in row.items() if name not in columns}
        name = SCHEME + hashlib.sha256(photo).hexdigest()[:24]
        if isinstance(product := super().product(fields | {"image_url": name}, line), str):
            return product
        return ProductWithPhoto(**asdict(product), photo=photo)
