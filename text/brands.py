"""One key for a brand, however it is spelt, whichever of its lines it is, wherever it is named."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from hangtag.text.words import brand_key, known_words, title_words

NO_BRAND = "?"
# Last words that name a line or a company's form, not another brand. Diffusion lines such as
# Emporio Armani are priced apart from their house, and stay brands of their own.
LINES = frozenset(
    "tall petite curve curves plus maternity big kids junior baby boys girls men mens man women "
    "womens woman ladies homme femme unisex design originals performance sportswear official "
    "clothing apparel inc ltd llc gmbh co and".split()
)
ALIASES = {
    "hennesmauritz": "hm",
    "levistrauss": "levis",
    "ysl": "saintlaurent",
    "yvessaintlaurent": "saintlaurent",
    "tnf": "northface",
    "christiandior": "dior",
    "benetton": "unitedcolorsofbenetton",
    "hugoboss": "boss",
}
LONGEST_NAME = 5  # words; "United Colors of Benetton" has four
# A name is ambiguous if other brands' titles use it this often, beside the brand's own products.
COMMON_WORD_SHARE, COMMON_WORD_USES = 0.2, 3
_DOMAIN = re.compile(r"^(?:https?://)?(?:www\d?\.)?([^./\s]+)(?:\.[a-z]{2,4})+/?$", re.IGNORECASE)


@lru_cache(maxsize=16384)
def split_line(brand: str) -> tuple[str, tuple[str, ...]]:
    """The brand's key, and the words of its line: "Topshop Tall" gives topshop and tall."""
    words = known_words(brand.replace("&amp;", "&"))
    start, end = int(len(words) > 1 and words[0] == "the"), len(words)
    while end - start > 1 and words[end - 1] in LINES:
        end -= 1
    key = brand_key(" ".join(words[start:end]))
    return ALIASES.get(key, key), tuple(words[end:])


@lru_cache(maxsize=4096)
def shop_key(shop: str | None) -> str:
    """The same for "Zara" and "www.zara.com"."""
    return split_line(_DOMAIN.sub(r"\1", shop.strip()))[0] if shop else ""


class Brands(Struct, frozen=True):
    names: dict[str, str] = {}  # by key, as shops write them
    ambiguous: list[str] = []  # keys such as "only" and "frame", which titles use as words
    aliases: dict[str, str] = {}  # the user's, from key to key

    def __or__(self, other: Brands) -> Brands:
        ambiguous = sorted({*self.ambiguous, *other.ambiguous})
        return Brands(self.names | other.names, ambiguous, self.aliases | other.aliases)

    @classmethod
    def with_aliases(cls, aliases: Mapping[str, str]) -> Brands:
        """From each other name to the brand's own."""
        keys = {brand_key(alias): split_line(brand)[0] for alias, brand in aliases.items()}
        return cls({split_line(brand)[0]: brand for brand in aliases.values()}, [], keys)

    def key(self, brand: str) -> str:
        key = split_line(brand)[0]
        return self.aliases.get(brand_key(brand)) or self.aliases.get(key, key)

    def find(self, brand: str | None, title: str | None, shop: str | None) -> tuple[str, list[str]]:
        """The brand's key, and the title's words without its name.

        With no brand, one that the title begins with counts; failing that, the shop is the brand.
        """
        words = title_words(title, brand)
        if brand and (key := self.key(brand)):
            return key, [*split_line(brand)[1], *words]
        for length in range(min(LONGEST_NAME, len(words)), 0, -1):
            key = self.key(name := " ".join(words[:length]))
            if key in self.names and key not in self.ambiguous:
                return key, [*split_line(name)[1], *words[length:]]
        key = shop_key(shop)
        return self.aliases.get(key, key) or NO_BRAND, words


def ambiguous_keys(products: Mapping[str, int], word_uses: Counter[str]) -> list[str]:
    """`products` counts by brand, and `word_uses` the words of titles without their brand."""
    return sorted(
        key
        for key, count in products.items()
        if len(key) < 2 or word_uses[key] >= max(COMMON_WORD_USES, COMMON_WORD_SHARE * count)
    )
