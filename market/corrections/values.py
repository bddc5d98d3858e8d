"""What a correction may say, however it is spelled."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import normalize

from hangtag.shared.errors import HangtagError
from hangtag.shared.palette import FAMILY_OF
from hangtag.shared.taxonomy import OTHER, STANDARD, SUPERCLASS_OF, ZONE_OF
from hangtag.text.lexicon import category_in
from hangtag.text.words import title_words

NO_GARMENT = "other"
MATCHES = ("same", "similar", "different")
SYNONYMS = {
    "category": {OTHER: NO_GARMENT, "nogarment": NO_GARMENT, "notagarment": NO_GARMENT},
    "match": dict.fromkeys(["yes", "y", "true", "1"], "same")
    | dict.fromkeys(["no", "n", "false", "0"], "different")
    | {"lookalike": "similar"},
}


class Kind(NamedTuple):
    zone: str | None
    superclass: str | None
    subclass: str | None


def kinds_of(subclasses: Collection[Kind]) -> dict[str, Kind]:
    """By name. Where a subclass is named as its superclass is, the name means the subclass."""
    broad = {one.superclass or NO_GARMENT: one._replace(subclass=None) for one in subclasses}
    return broad | {one.subclass: one for one in subclasses if one.subclass}


KINDS = kinds_of(
    [Kind(ZONE_OF[of], of, name) for name, of in SUPERCLASS_OF.items()] + [Kind(None, None, None)]
)


def choices(field: str) -> list[str]:
    """Each superclass before its subclasses, and colours by family."""
    if field == "category":
        names = (name for group, held in STANDARD.members.items() for name in (group, *held))
        return [*dict.fromkeys(names), NO_GARMENT]
    return list({"color": FAMILY_OF, "match": MATCHES}.get(field, ()))


def plain(text: str) -> str:
    """Without case, accents, spaces or punctuation."""
    return re.sub(r"[\W_]", "", normalize("NFKD", text).casefold()).replace("gray", "grey")


def spelled(field: str, text: str, names: Collection[str]) -> str | None:
    if text in names:
        return text
    known: Mapping[str, str] = SYNONYMS.get(field, {}) | {plain(name): name for name in names}
    return known.get(key := plain(text)) or known.get(key.removesuffix("s"))


def refusal(field: str, text: str, names: Collection[str]) -> HangtagError:
    near = get_close_matches(text.casefold(), names, n=3) if field != "match" else MATCHES
    hint = f"try {' or '.join(near)}" if near else "`hangtag correct --choices` lists them"
    return HangtagError(f"{text!r} is no {field}; {hint}")


def named(field: str, text: str) -> str:
    """A colour or a match."""
    if (name := spelled(field, text, names := choices(field))) is None:
        raise refusal(field, text, names)
    return name


def category_named(text: str, kinds: Mapping[str, Kind] = KINDS) -> str:
    """Also by the words that titles use, such as "Jumpers" or "tee"."""
    if name := spelled("category", text, kinds):
        return name
    said = category_in(title_words(text, None), None)
    if said.superclass is None:
        raise refusal("category", text, kinds)
    if said.superclass == OTHER:
        return NO_GARMENT
    return said.subclass if said.subclass and not said.broad else said.superclass
