"""Which offers may be the same product, on another day or in another colour or size.

Such offers are held out together, so that none is priced from another. Taking two products for one
only costs a little evidence, so these keys err that way.
"""

import re
from hashlib import blake2b
from typing import NamedTuple

from hangtag.pricing.item import Item
from hangtag.shared.records import Product
from hangtag.text.lexicon import lexicon
from hangtag.text.word_kinds import COLOR_WORDS
from hangtag.text.words import words_of

SIZES = frozenset("xxs xs s m l xl xxl xxxl 2xl 3xl 4xl 5xl small medium large in".split())
NAME_WORDS = 10  # a longer title goes on with keywords, which differ between variants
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


def title_without_variant(product: Product, item: Item) -> list[str]:
    words = item.words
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


def product_keys(product: Product, item: Item) -> ProductKeys:
    """Titles leave the shop out: other shops' prices for one are mostly the same list price."""
    title = title_without_variant(product, item) if product.title else []
    name = [word for word in title if word not in COLOR_WORDS]
    title_key = hashed("title", item.brand, *title) if title else 0
    return ProductKeys(
        hashed("id", item.shop, product.id),
        hashed("url", _VARIANT_QUERY.sub("", product.url)) if product.url else 0,
        title_key,
        hashed("title", item.brand, *name) if name and name != title else title_key,
    )
