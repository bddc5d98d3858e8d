"""Splits titles and brands into words that compare equal however they were typed."""

import re
import unicodedata
from functools import lru_cache

# Chinese, Japanese and Thai have no spaces, so each character is a word and pairs carry the sense.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
MAX_TITLE_CHARACTERS = 400  # longer text is a description, not a title


def words_of(text: str) -> list[str]:
    text = text[:MAX_TITLE_CHARACTERS]
    if text.isascii():
        return _ASCII_WORD.findall(text.lower().replace("'s", "s"))
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", re.sub("[®™]", " ", text).casefold()))
    return _WORD.findall(unicodedata.normalize("NFC", re.sub("['’]s", "s", plain)))


@lru_cache(maxsize=16384)
def known_words(text: str) -> list[str]:
    """For text that recurs, such as a brand. The list is shared, so it must not be changed."""
    return words_of(text)


@lru_cache(maxsize=16384)
def brand_key(brand: str | None) -> str:
    """The same for "H&M", "h & m", "H and M" and "HM"."""
    return "".join(
        word for word in known_words((brand or "").replace("&amp;", "&")) if word != "and"
    )


def title_words(title: str | None, brand: str | None) -> list[str]:
    """Without the brand's name, which may be Polo or Pepe Jeans."""
    words = words_of(title or "")
    name = known_words(brand) if brand else []
    if name and name[0] in words:
        start = words.index(name[0])
        if words[start : start + len(name)] == name:
            del words[start : start + len(name)]
    return words
