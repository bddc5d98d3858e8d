"""Names the garment in a title by finding its head noun in the vocabulary."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain

from msgspec import Struct

from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF
from hangtag.text.vocabulary import FIRST, IGNORED, PLAIN_LETTERS, WEAK, Phrase, Vocabulary
from hangtag.text.words import words_of

LISTED = re.compile(r"[,&+]| (?:and|und|et|y|e|ve|og|och|dan) ", re.IGNORECASE)
SHORTEST_PREFIX = 3  # with fewer, "frock" would be a kind of skirt


class Category(Struct, frozen=True):
    """`superclass` is OTHER for a non-garment, and None when the text does not say."""

    superclass: str | None = None
    subclass: str | None = None
    # The noun also covers other subclasses, as "T-shirt" does polos, and no word narrowed it.
    broad: bool = False


class Lexicon:
    def __init__(self) -> None:
        vocabulary = Vocabulary()
        self.nouns = vocabulary.nouns()
        self.cued = [(cues, self.nouns | nouns) for cues, nouns in vocabulary.cued_nouns()]
        self.cues = frozenset[str]().union(*(cues for cues, _ in self.cued))
        self.longest: dict[str, int] = {}
        for phrase in set(self.nouns).union(*(nouns for _, nouns in self.cued)):
            self.longest[phrase[0]] = max(len(phrase), self.longest.get(phrase[0], 0))
        self.prepositions = vocabulary.words("prepositions")
        self.details_after = vocabulary.words("details_after")
        self.details_before = vocabulary.words("details_before")
        self.compounds = vocabulary.compounds()
        self.endings = tuple(self.compounds)
        self.not_compounds = vocabulary.words("not_compounds")
        self.not_endings = tuple(vocabulary.words("not_endings"))
        self.refinements = vocabulary.refinements()
        self.usual: dict[str, list[str]] = vocabulary.base["usual"]
        self.split = lru_cache(maxsize=65536)(self._split)

    def _split(self, word: str) -> Phrase:
        word = word.translate(PLAIN_LETTERS)
        if (
            word.endswith(self.endings)
            and (word,) not in self.nouns
            and word not in self.not_compounds
            and not word.endswith(self.not_endings)
        ):
            ending = next(ending for ending in self.endings if word.endswith(ending))
            for cut in range(SHORTEST_PREFIX, len(word) - len(ending) - SHORTEST_PREFIX + 1):
                if (word[cut:],) in self.nouns:  # a listed compound says more than its ending
                    return word[:cut], word[cut:]
            if len(word) >= len(ending) + SHORTEST_PREFIX:
                return word.removesuffix(ending), self.compounds[ending]
        return (word,)

    def nouns_for(self, words: Phrase) -> Mapping[Phrase, tuple[int, str]]:
        """With the nouns of the language that the title shows most."""
        if self.cues.isdisjoint(words):
            return self.nouns
        return max(self.cued, key=lambda language: len(language[0].intersection(words)))[1]

    def head(self, words: Phrase) -> tuple[str | None, list[str]]:
        """The label of the noun that counts, and the words that may refine it."""
        best: tuple[int, str] | None = None
        rest: list[str] = []
        nouns, after, settled = self.nouns_for(words), 0, False
        for position, word in enumerate(words):
            if position < after:
                continue
            if word not in self.longest:  # most words, so they get a short way through
                rest.append(word)
                settled = settled or (word in self.prepositions and best is not None)
                continue
            for length in range(min(self.longest[word], len(words) - position), 0, -1):
                if found := nouns.get(words[position : position + length]):
                    break
            after = position + length
            if found is None or found[0] != IGNORED or word == "short":
                rest += words[position:after]
            if found is None:
                settled |= word in self.prepositions and best is not None
            elif found[0] != IGNORED and not self.is_detail(words, position, after):
                kind = found[0]
                if (
                    best is None
                    or (best[0] == WEAK and kind != WEAK and not (settled and found[1] == OTHER))
                    or (not settled and (kind != WEAK or best[0] == WEAK))
                ):
                    best, settled = found, kind == FIRST
        return best[1] if best else None, rest

    def is_detail(self, words: Phrase, start: int, end: int) -> bool:
        return (end < len(words) and words[end] in self.details_after) or (
            start > 0 and words[start - 1] in self.details_before
        )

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


@lru_cache(maxsize=1024)  # a batch of products asks for their records, and again for their prices
def category_of_words(words: Phrase) -> Category:
    return lexicon().category(words)


def category_in(title: Sequence[str], of_shop: str | None) -> Category:
    """From the title's words, or else from the shop's own category."""
    found = category_of_words(tuple(title))
    return found if found.superclass or not of_shop else shop_category(of_shop)
