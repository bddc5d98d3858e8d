"""Reduces a price's text to its digits, its punctuation, and one symbol for each word or sign.

"Was £70, now £42" becomes "W ¤70, N ¤42", with a private character for each different ¤. So the
rules that read a price are written once for every language.
"""

import re
import tomllib
from collections import defaultdict
from functools import cache, lru_cache
from importlib.resources import files
from unicodedata import normalize

from hangtag.producer.feeds.markup import TAG, Attributes, Renderer, shown
from hangtag.producer.feeds.money.currencies import SHARED, USUAL, WORDLIKE, codes, local_sign

# The symbol for each list in words.toml. Any other word is "?".
SYMBOLS = {
    "was": "W",
    "regular": "R",
    "now": "N",
    "other_before": "B",
    "other": "O",
    "other_after": "A",
    "lesser_after": "L",
    "for": "F",
    "to": "T",
    "count_before": "Q",
    "count_after": "U",
    "multiplier": "K",
    "plain": "P",
}
SIGN = "[\ue000-\ue7ff]"
MONEY = "\ue000"  # a mark such as the ",-" of 149,- which names no currency
RAISED = "·"  # before cents that were set small or high
MAX_PRICE_CHARACTERS = 400  # a theme's whole price block, with its labels for screen readers

UNSPACED = re.compile("[\u0e00-\u0e7f\u1100-\u11ff\u3040-\u9fff]")
UNKNOWN = re.compile(rf"[^ A-Z\ue000-\ue7ff.,:;'%/+|()~\-–{RAISED}]+")
PUNCTUATION = str.maketrans(
    dict(zip("’٫٬—−‒〜[]", "'.,–-–~()", strict=True))
    | dict.fromkeys('\u200b\u200e\u200f\u061c*!"', "")
    | {"→": " ", "•": ";", RAISED: RAISED}
)
SUPERSCRIPT_CENTS = re.compile(r"(?<=\d)[.,]?([⁰¹²³⁴-⁹]{2})|[⁰¹²³⁴-⁹]+")
UNBROKEN_GROUP = re.compile(r"(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))")
DOLLAR_THEN_COUNTRY = re.compile(r"\$ ?([\d.,]+) ?(US|CAN?|CDN|AU|NZ)\b(?! ?[\d$])")
NO_CENTS = re.compile(r"(?<=\d)[.,:/][-–]+(?!\d)")
CENTS_CLASS = re.compile("cents|fraction|decimal")
REGULAR_CLASS = re.compile(
    r"(?<![a-z])(was|old|original|regular|compare|rrp|mrp|before|strike\w*|line-through|crossed)"
)


class PriceRenderer(Renderer):
    def around(self, tag: str, attributes: Attributes, text: str) -> str:
        look = f"{attributes.get('class')} {attributes.get('style')}".lower()
        before = "".join(self.parts[-3:]).rstrip()
        if (tag in ("sup", "small") or CENTS_CLASS.search(look)) and text.strip().isdecimal():
            if len(text.strip()) == 2 and before[-1:].isdecimal():
                return RAISED + text.strip()
            if tag == "sup" and before[-1:] not in (".", ","):
                return ""  # a footnote
        if tag in ("s", "del", "strike"):
            return f" was {text};"
        if REGULAR_CLASS.search(look) and re.search(r"\d", text):
            return f" regular {text};"
        # Digits in two elements are two numbers, however close they are set.
        gap = " " * (text[:1].isdecimal() and before[-1:].isdecimal())
        return gap + super().around(tag, attributes, text)


def folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", normalize("NFKD", text.casefold())).replace("ı", "i")


@cache
def signs() -> list[str]:
    """In the order of the characters that stand for them."""
    return ["", *sorted(USUAL.keys() | SHARED.keys()), *sorted(codes())]


def signs_in(outlined: str) -> list[str]:
    found = (signs()[ord(symbol) - ord(MONEY)] for symbol in re.findall(SIGN, outlined))
    return list(filter(None, found))


@cache
def vocabulary() -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for every known phrase, and the symbol of each."""
    lists = tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))
    known = {
        folded(phrase.strip()): SYMBOLS[name]
        for name, listed in lists.items()
        for phrase in listed.split(",")
    }
    marks = {sign: chr(ord(MONEY) + index) for index, sign in enumerate(signs()) if sign}
    known = {folded(s): m for s, m in marks.items() if s not in WORDLIKE} | known

    # Grouped by whether they begin and end a word, since a test for each would be slow to compile.
    groups: dict[tuple[bool, bool], list[str]] = defaultdict(list)
    for phrase in sorted(known, key=len, reverse=True):
        spaced = not UNSPACED.search(phrase)
        text = re.sub(r"(?<=.)\\\$$", r" ?\\$", re.escape(phrase))  # US $
        text = re.sub(r"^\\\$(?=..)", r"\\$ ?", text)  # $ US
        groups[spaced and phrase[0].isalpha(), spaced and phrase[-1].isalpha()].append(text)
    order = (True, False), (True, True), (False, True), (False, False)  # US$, US, $US, then $
    patterns = (
        r"(?<![^\W\d])" * begins + f"(?:{'|'.join(groups[begins, ends])})" + r"(?![^\W\d])" * ends
        for begins, ends in order
    )
    return re.compile(rf"({'|'.join(patterns)})(?: ?:|(?<![$€£])\.)?"), known | marks


@lru_cache(maxsize=4096)
def outline_of_words(text: str) -> str:
    """Of text with no digits. A crawl has few different ones, whatever its prices."""
    phrases, symbols = vocabulary()
    if (alone := text.lstrip()).upper() in WORDLIKE:
        return text.replace(alone, symbols[alone.upper()])
    text = re.sub(SIGN, lambda found: found[0] if found[0] == MONEY else "?", text)
    text = re.sub(r"\b[A-Z]{3}\b", lambda m: symbols[m[0]] if m[0] in WORDLIKE else m[0], text)
    outlined = phrases.sub(lambda found: symbols[re.sub(r" ?\$ ?", "$", found[1])], folded(text))
    return re.sub(r"\?[ ?.']*\?|\?\.", "?", UNKNOWN.sub("?", outlined))


def outline(text: str, country: str | None) -> str:
    text = shown(text, PriceRenderer, TAG)[:MAX_PRICE_CHARACTERS]
    if not text.isascii():
        text = SUPERSCRIPT_CENTS.sub(lambda found: RAISED + found[1] if found[1] else "", text)
        text = normalize("NFKC", UNBROKEN_GROUP.sub("'", text))
        text = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)
    text = " ".join(text.translate(PUNCTUATION).split())
    if (local := local_sign(country)) and local[0] in text:
        text = re.sub(rf"(?<![^\W\d]){re.escape(local[0])}(?![^\W\d])\.?", local[1], text)
    text = NO_CENTS.sub(MONEY, DOLLAR_THEN_COUNTRY.sub(r"\2$\1", text))
    parts = re.split(r"(\d+(?:[.,]\d+)*)", text)
    parts[::2] = map(outline_of_words, parts[::2])
    outlined = "".join(parts)
    if not WORDLIKE.isdisjoint(found := signs_in(outlined)) and not WORDLIKE.issuperset(found):
        return re.sub(SIGN, lambda m: "?" if WORDLIKE & {*signs_in(m[0])} else m[0], outlined)
    return outlined
