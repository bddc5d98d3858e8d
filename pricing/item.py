"""All that pricing knows of a product."""

from collections.abc import Sequence
from sys import intern

from msgspec import Struct
from msgspec.structs import astuple, replace

from hangtag.shared.countries import currency_of
from hangtag.shared.records import Garment, Product
from hangtag.text.brands import Brands, shop_key
from hangtag.text.lexicon import category_in
from hangtag.text.words import brand_key, known_words, title_words

UNKNOWN = "?"
MAX_WORDS = 24  # bounds the cost of a title stuffed with keywords


class Item(Struct, frozen=True, gc=False):
    """Text that is not known is empty. What repeats is interned, as a fit holds millions."""

    superclass: str
    subclass: str
    brand: str
    country: str
    currency: str
    date: str
    shop: str = ""
    words: str = ""  # joined by spaces: a million lists of words would not fit in memory
    color: str = ""  # family
    rgb: bytes = b""
    complexity: float | None = None

    @property
    def cell(self) -> tuple[str, ...]:
        """What products that differ only in title and appearance share."""
        return astuple(self)[:7]

    def with_photo(self, garments: Sequence[Garment]) -> Item:
        """With the category and appearance of the garment for sale, if there is one."""
        if not garments:
            return self
        first, color = garments[0], next(iter(garments[0].colors), None)
        return replace(
            self,
            superclass=intern(first.superclass),
            subclass=intern(first.subclass or ""),
            color=intern(color.family) if color else "",
            rgb=bytes.fromhex(color.hex[1:]) if color else b"",
            complexity=first.complexity,
        )


def item_of(product: Product, brands: Brands | None, classify: bool = True) -> Item:
    """From the text alone. A book of format 1 has no `brands`, and takes them as written."""
    if brands is None:
        brand, words = brand_key(product.brand), title_words(product.title, product.brand)
    else:
        brand, words = brands.find(product.brand, product.title, product.shop)
    found = category_in(words, product.category) if classify else None
    if product.gender:
        words = known_words(product.gender) + words
    return Item(
        (found and found.superclass) or UNKNOWN,
        (found and found.subclass) or "",
        brand,
        intern((product.country or "").replace("|", " ")),
        intern(product.currency or currency_of(product.country, product.date) or ""),
        intern(product.date or ""),
        shop_key(product.shop),
        " ".join(words[:MAX_WORDS]),
    )
