"""All that pricing knows of a product."""

from collections.abc import Sequence

from msgspec import Struct

from hangtag.shared.records import Garment, Product
from hangtag.text.lexicon import category_in
from hangtag.text.words import brand_key, known_words, title_words

UNKNOWN = "?"
MAX_WORDS = 24  # bounds the cost of a title stuffed with keywords


class Item(Struct, frozen=True, gc=False):
    """Text that is not known is empty."""

    superclass: str
    subclass: str
    brand: str
    country: str
    currency: str
    date: str
    words: str = ""  # joined by spaces: a million lists of words would not fit in memory
    color: str = ""  # family
    rgb: bytes = b""
    complexity: float | None = None


def item_of(product: Product, garments: Sequence[Garment] = ()) -> Item:
    """The category comes from the photo if there is one, else from the title or shop category."""
    words = title_words(product.title, product.brand)
    color, rgb, complexity = "", b"", None
    if garments:
        garment = garments[0]
        superclass, subclass, complexity = garment.superclass, garment.subclass, garment.complexity
        if garment.colors:
            color, rgb = garment.colors[0].family, bytes.fromhex(garment.colors[0].hex[1:])
    else:
        found = category_in(words, product.category)
        superclass, subclass = found.superclass or UNKNOWN, found.subclass or ""
    if product.gender:
        words = known_words(product.gender) + words
    return Item(
        superclass,
        subclass,
        brand_key(product.brand),
        (product.country or "").replace("|", " "),
        product.currency or "",
        product.date or "",
        " ".join(words[:MAX_WORDS]),
        color,
        rgb,
        complexity,
    )
