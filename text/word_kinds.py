"""What a word of a title says: a colour, who it is for, a code, a model's name."""

import re
import tomllib
from enum import IntEnum
from importlib.resources import files

from hangtag.text.lexicon import lexicon
from hangtag.text.vocabulary import PLAIN_LETTERS

_LISTS = tomllib.loads(files(__package__).joinpath("word_kinds.toml").read_text("utf-8"))
WORDS = {name: frozenset(words.split()) for name, words in _LISTS["words"].items()}
COLOR_OF = {word: name for name, words in _LISTS["colors"].items() for word in words.split()}
COLOR_WORDS = WORDS["shades"].union(COLOR_OF)

# Two products may be for the same people if they share a bit.
GENDER_BITS = {"men": 1, "women": 2, "unisex": 3, "boys": 4, "girls": 8, "kids": 12}
CHILDREN = GENDER_BITS["kids"]
GENDER_OF = {w: GENDER_BITS[name] for name, ws in _LISTS["genders"].items() for w in ws.split()}

NUMBERS = {"two": "2", "three": "3", "four": "4", "five": "5", "six": "6", "seven": "7"}
SPELLINGS = NUMBERS | {"ii": "2", "iii": "3", "iv": "4", "hoody": "hoodie", "goretex": "gtx"}
SPELLINGS |= {"tee": "tshirt", "mitt": "mitten", "ten": "10"}
_COUNT = rf"(\d{{1,2}}|{'|'.join(NUMBERS)}|ten)"
_PACK = re.compile(
    rf"\b{_COUNT}(?: ?er)? ?(?:packs?|pk|pairs?|paar)\b"
    rf"|\b(?:pack|set|lot|pacco|confezione) (?:of|de|da|di|van) {_COUNT}\b|\bmultipack\b"
)
_UNIT = re.compile(r"(?<=\d)(?:l|ml|cm|mm|in|oz|g)$")  # one shop's 26L is another's 26
_YEAR = re.compile(r"20[2-3]\d$")  # of the season, which one shop gives and another does not
_CODE = re.compile(r"\d{4}|\d[a-z]+\d")
STYLE_LENGTH = 6  # of a maker's code, before the part for its colourway
COMPOUNDS = ("tshirt", "goretex", "preowned", "secondhand")  # joined even if no title joins them
PACK_ENDINGS = tuple(WORDS["packs"])
SOME = 100  # the size of a multipack that does not say


class Kind(IntEnum):
    NUMBER = 0
    INITIALS = 1  # SL, FG
    NAME = 2
    DESCRIPTION = 3
    NOUN = 4
    CODE = 5
    COLOR = 6
    FILLER = 7


def normal_form(word: str) -> str:
    if not word.isascii():
        word = word.translate(PLAIN_LETTERS)
    if word in COLOR_OF or word in GENDER_OF:
        return word
    if len(word) > 3 and word[-1] == "s" and word[-2] not in "su" and word.isalpha():
        word = word[:-1]
    elif word[0].isdigit():
        word = _UNIT.sub("", word)
    return SPELLINGS.get(word, word)


def is_code(word: str) -> bool:
    """Such as 918206 or T5D8N, but not 2027, 100ml or max90."""
    return len(word) >= 5 and bool(_CODE.search(word))


def kind_of(word: str) -> Kind:
    """Of a word in its normal form."""
    if not word.isalpha():
        return Kind.CODE if is_code(word) else Kind.FILLER if _YEAR.match(word) else Kind.NUMBER
    if word in COLOR_WORDS:
        return Kind.COLOR
    if word in GENDER_OF or word in WORDS["filler"]:
        return Kind.FILLER
    if word in WORDS["descriptive"]:
        return Kind.DESCRIPTION
    if (word,) in (nouns := lexicon().nouns) or (f"{word}s",) in nouns:
        return Kind.NOUN
    return Kind.INITIALS if len(word) <= 3 and word.isascii() else Kind.NAME


def pack_size(words: str) -> int:
    """Of a title's words, joined by spaces."""
    if not (found := _PACK.search(words)):
        return 1
    count = found[1] or found[2]
    return int(SPELLINGS.get(count, count)) or 1 if count else SOME
