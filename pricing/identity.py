"""Which offers may be the same product, on another day or in another colour or size.

Such offers are held out together, so that none is priced from another. Taking two products for one
only costs a little evidence, so these keys err that way.
"""

import re
import struct
from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress, starmap
from typing import NamedTuple

from msgspec.structs import asdict

from hangtag.pricing.item import Item, Parsed, ParsedProduct, Text, category_of, parsed_of, text_of
from hangtag.shared.records import Product
from hangtag.text.brands import Brands, shop_key
from hangtag.text.lexicon import lexicon
from hangtag.text.word_kinds import COLOR_WORDS
from hangtag.text.words import words_of

SIZES = frozenset("xxs xs s m l xl xxl xxxl 2xl 3xl 4xl 5xl small medium large in".split())
NAME_WORDS = 10  # a longer title goes on with keywords, which differ between variants
PACKED_KEYS = struct.Struct("4Q")  # a third of the memory of four numbers
_SIZE = re.compile(r"\b(?:size|sz|gr|taille|talla|uk|eu|us) \d+\w*|\bsize\b|\b[wl]\d\d\b")
_SEGMENT = re.compile(r"\s[-–—|/]\s|,\s|\s?[(\[]|\sin\s")
_VARIANT_QUERY = re.compile(
    r"#.*|[?&](?:variant|colou?r|size|sku|dwvar|utm_|gclid|fbclid|srsltid|ref\b)[^&#]*", re.I
)


class ProductKeys(NamedTuple):
    """Zero where the offer lacks one."""

    id: int
    url: int
    title: int  # without its size, and without a colour that is set apart: "Hoodie - Red"
    name: int  # without any colour


def hashed(*parts: str) -> int:
    return int.from_bytes(blake2b("\n".join(parts).encode(), digest_size=8).digest())


def title_without_variant(product: Product, words: str) -> list[str]:
    if product.title and len(segments := _SEGMENT.split(product.title[:400])) > 1:
        # Shops make up colour names, so all after the garment's own segment is dropped.
        named = (
            n for n, one in enumerate(segments) if lexicon().category(words_of(one)).superclass
        )
        if tail := words_of(" ".join(segments[next(named, 0) + 1 :])):
            whole = f" {' '.join(tail)}"
            words = (
                words.removesuffix(whole)
                if words.endswith(whole)
                else words.split(f" {tail[0]} ")[0]
            )
    return [word for word in _SIZE.sub(" ", words).split() if word not in SIZES][:NAME_WORDS]


def product_keys(product: Product, item: Item | Text) -> ProductKeys:
    """Titles leave the shop out: other shops' prices for one are mostly the same list price."""
    if parsed := parsed_of(product):
        return ProductKeys(*PACKED_KEYS.unpack(parsed.keys))
    title = title_without_variant(product, item.words) if product.title else []
    name = [word for word in title if word not in COLOR_WORDS]
    title_key = hashed("title", item.brand, *title) if title else 0
    return ProductKeys(
        hashed("id", shop_key(product.shop), product.id),
        hashed("url", _VARIANT_QUERY.sub("", product.url)) if product.url else 0,
        title_key,
        hashed("title", item.brand, *name) if name and name != title else title_key,
    )


def parse_all(products: Sequence[Product], aliases: Brands) -> list[ParsedProduct]:
    """A step at a time for them all, so that its code stays in the processor's caches."""
    is_branded = [bool(one.brand and aliases.key(one.brand)) for one in products]
    branded = list(compress(products, is_branded))
    texts = [text_of(one, aliases) for one in branded]
    named = [(one.superclass, one.subclass) for one in map(category_of, branded)]
    keys = starmap(PACKED_KEYS.pack, map(product_keys, branded, texts))
    found = map(Parsed, texts, named, list(keys))
    return [
        ParsedProduct(**asdict(product), parsed=next(found) if wanted else None)
        for product, wanted in zip(products, is_branded, strict=True)
    ]
