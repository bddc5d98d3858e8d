"""Names the garment in a title by finding its head noun in lexicon.toml."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain

from msgspec import Struct

from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF
from hangtag.text.words import words_of

# What follows these describes the garment: "shirt with tie", "Kleid mit Gürtel".
PREPOSITIONS = frozenset(["with", "in", "for", "mit", "aus", "fur", "avec", "con"])
LISTED = re.compile(r"[,&+]| (?:and|und|et|y|e) ", re.IGNORECASE)
LAST, FIRST, WEAK, IGNORED = range(4)

Phrase = tuple[str, ...]


class Category(Struct, frozen=True):
    """`superclass` is OTHER for a non-garment, and None when the text does not say."""

    superclass: str | None = None
    subclass: str | None = None
    # The noun also covers other subclasses, as "T-shirt" does polos, and no word narrowed it.
    broad: bool = False


def phrases(listed: str) -> list[Phrase]:
    return [tuple(phrase.split()) for phrase in listed.split(",") if phrase.strip()]


def by_first_word(rules: Mapping[str, str]) -> dict[str, list[tuple[int, str, str]]]:
    """Each phrase's rank, its subclass, and its words between spaces."""
    marks = defaultdict(list)
    for rank, (subclass, listed) in enumerate(rules.items()):
        for phrase in phrases(listed):
            marks[phrase[0]].append((rank, subclass, f" {' '.join(phrase)} "))
    return dict(marks)


class Lexicon:
    def __init__(self) -> None:
        source = tomllib.loads(files("hangtag.text").joinpath("lexicon.toml").read_text("utf-8"))
        self.nouns: dict[Phrase, tuple[int, str]] = {}
        tables = {WEAK: "weak_nouns", FIRST: "leading_nouns", LAST: "nouns"}
        entries = [(kind, k, v) for kind, name in tables.items() for k, v in source[name].items()]
        entries.append((IGNORED, "", source["ignored"]))
        for ending in ("es", "s", ""):  # a listed form beats another word's plural
            for kind, label, listed in entries:
                for *start, last in phrases(listed):
                    self.nouns[(*start, last + ending)] = (kind, label)
        self.longest: dict[str, int] = {}
        for phrase in self.nouns:
            self.longest[phrase[0]] = max(len(phrase), self.longest.get(phrase[0], 0))
        self.endings = tuple(word for (word,) in phrases(source["compounds"]["endings"]))
        self.not_compounds = {word for (word,) in phrases(source["compounds"]["not_compounds"])}
        self.refinements = {
            noun: by_first_word(rules) for noun, rules in source["refinements"].items()
        }
        self.usual: dict[str, list[str]] = source["usual"]
        self.split = lru_cache(maxsize=65536)(self._split)

    def _split(self, word: str) -> Phrase:
        if (
            word.endswith(self.endings)
            and word not in self.longest
            and word not in self.not_compounds
        ):
            ending = next(ending for ending in self.endings if word.endswith(ending))
            if len(word) >= len(ending) + 3:
                # A German "Shirt" is a T-shirt, and "Rock" in a compound is not the music.
                head = {"shirt": "tshirt", "rock": "skirt", "weste": "gilet"}.get(ending, ending)
                return word.removesuffix(ending), head
        return (word,)

    def head(self, words: Phrase) -> tuple[str | None, list[str]]:
        """The label of the noun that counts, and the words that may refine it."""
        best: tuple[int, str] | None = None
        rest: list[str] = []
        after, settled = 0, False
        for position, word in enumerate(words):
            if position < after:
                continue
            if word not in self.longest:  # most words, so they get a short way through
                rest.append(word)
                settled = settled or (word in PREPOSITIONS and best is not None)
                continue
            for length in range(self.longest[word], 0, -1):
                if found := self.nouns.get(words[position : position + length]):
                    break
            if found is None or found[0] != IGNORED or word == "short":
                rest += words[position : position + length]
            after = position + length
            if found is None:
                settled |= word in PREPOSITIONS and best is not None
            elif found[0] != IGNORED:
                kind = found[0]
                if (
                    best is None
                    or (best[0] == WEAK and kind != WEAK and not (settled and found[1] == OTHER))
                    or (not settled and (kind != WEAK or best[0] == WEAK))
                ):
                    best, settled = found, kind == FIRST
        return best[1] if best else None, rest

    def category(self, words: Sequence[str]) -> Category:
        label, rest = self.head(tuple(chain.from_iterable(map(self.split, words))))
        if label not in self.refinements:
            return _category_of(label, False)
        marks = self.refinements[label]
        if starts := marks.keys() & rest:
            text = f" {' '.join(rest)} "
            if fitting := [rule for word in starts for rule in marks[word] if rule[2] in text]:
                return _category_of(min(fitting)[1], False)
        return _category_of(label, True)

    def labels(self, found: Category) -> Sequence[str]:
        """The subclass, or the two likeliest where the text gives only the superclass."""
        return [found.subclass] if found.subclass else self.usual.get(found.superclass or "", ())


@cache
def _category_of(label: str | None, broad: bool) -> Category:
    if label in SUPERCLASS_OF:
        return Category(SUPERCLASS_OF[label], label, broad)
    return Category(label)


@cache
def lexicon() -> Lexicon:
    return Lexicon()


@lru_cache(maxsize=4096)
def shop_category(text: str | None) -> Category:
    """Of a trail such as "Women > Coats & Jackets", the narrowest step that names one thing."""
    for step in reversed(re.split("[>/|»]", (text or "")[:400])):
        found = {lexicon().category(words_of(part)) for part in LISTED.split(step)} - {Category()}
        if found:
            superclasses = {category.superclass for category in found}
            if len(found) == 1:
                return found.pop()
            return Category(superclasses.pop() if len(superclasses) == 1 else None)
    return Category()


def category_in(title: Sequence[str], of_shop: str | None) -> Category:
    """From the title's words, or else from the shop's own category."""
    found = lexicon().category(title)
    return found if found.superclass or not of_shop else shop_category(of_shop)
