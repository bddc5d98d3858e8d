"""A product is a shop, a country, and the feed's own id; failing that its page, or its photo."""

from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from hangtag.shared.pages import canonical_page, shop_of
from hangtag.shared.records import Record, digest

DERIVED_ID_LENGTH = len(digest())


class Keys(NamedTuple):
    market: int  # a shop in a country
    product: int
    photo: int  # a product with one of its photos; with a date, that is an offer


def key_of(text: str | bytes) -> int:
    """Signed, as Athena and Spark have no other 64-bit integer."""
    content = text.encode() if isinstance(text, str) else text
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)


@lru_cache(maxsize=4096)
def market_key(shop: str | None, country: str | None) -> int:
    return key_of(digest(shop and shop.casefold(), country))


def shop_name(record: Record) -> str | None:
    return record.shop or shop_of(record.url)


def keys_of(record: Record, shop: str | None) -> Keys:
    id = record.id
    # Up to 0.2, a missing id was derived from the photo even where there was a page.
    if record.url and len(id) == DERIVED_ID_LENGTH and id == digest(record.image_url):
        id = digest(canonical_page(record.url))
    market = market_key(shop, record.country)
    product = key_of(f"{market} {id}")
    return Keys(market, product, key_of(f"{product} {record.image_url}"))


def content_key(record: Record) -> int:
    """The same for two records that differ only in when they were made."""
    return key_of(msgspec.json.encode(msgspec.structs.replace(record, processed_at="")))


def preview_key(job: str, offer: str) -> int:
    return key_of(job + offer)
