"""Products whose photo is given itself, and not named."""

import hashlib
from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from hangtag.producer.feeds.reader import Feed
from hangtag.shared.records import Product, ProductWithPhoto

SCHEME = "photo:"


def with_photo(photo: bytes, row: Mapping[str, Any], position: int, feed: Feed) -> Product | str:
    """The product, or what is wrong with the row. The same bytes always get the same name."""
    name = SCHEME + hashlib.sha256(photo).hexdigest()[:24]
    product = feed.product({**row, "image_url": name}, position)
    return product if isinstance(product, str) else ProductWithPhoto(**asdict(product), photo=photo)
