"""All that pricing knows of a product."""

from collections.abc import Sequence
from sys import intern

from msgspec import Struct
from msgspec.structs import astuple, replace

from hangtag.shared.countries import currency_of
from hangtag.shared.records import Garment, Product
from hangtag.text.brands import Brands, shop_key
from hangtag.text.lexicon import Category, category_in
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


class Text(Struct, frozen=True, array_like=True, gc=False):
    """What an item takes from a product's brand, title, category and gender."""

    superclass: str
    subclass: str
    brand: str
    words: str


class Parsed(Struct, frozen=True, array_like=True, gc=False):
    text: Text
    named: tuple[str | None, str | None]  # as `category_of` gives them
    keys: bytes  # its ProductKeys, as uint64


class ParsedProduct(Product, frozen=True, kw_only=True):
    """Carries what was read from its text, which both the fit and its quote need."""

    parsed: Parsed | None  # None where that depends on which brands the other products have


def parsed_of(product: Product) -> Parsed | None:
    return product.parsed if type(product) is ParsedProduct else None


def category_of(product: Product) -> Category:
    """What its title names, or else the shop's category."""
    if parsed := parsed_of(product):
        return Category(*parsed.named)
    return category_in(title_words(product.title, product.brand), product.category)


def text_of(product: Product, brands: Brands | None, classify: bool = True) -> Text:
    """A book of format 1 has no `brands`, and takes them as written."""
    if brands is None:
        brand, words = brand_key(product.brand), title_words(product.title, product.brand)
    else:
        brand, words = brands.find(product.brand, product.title, product.shop)
    found = category_in(words, product.category) if classify else Category()
    if product.gender:
        words = known_words(product.gender) + words
    return Text(
        found.superclass or UNKNOWN, found.subclass or "", brand, " ".join(words[:MAX_WORDS])
    )


def item_of(product: Product, brands: Brands | None, classify: bool = True) -> Item:
    """From the text alone."""
    text = parsed.text if (parsed := parsed_of(product)) else text_of(product, brands, classify)
    return Item(
        intern(text.superclass),
        intern(text.subclass),
        intern(text.brand),
        intern((product.country or "").replace("|", " ")),
        intern(product.currency or currency_of(product.country, product.date) or ""),
        intern(product.date or ""),
        shop_key(product.shop),
        text.words,
    )
