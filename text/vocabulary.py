"""Loads lexicon.toml and the files of languages/ into tables that titles can be looked up in."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from hangtag.text.words import words_of

LAST, FIRST, WEAK, IGNORED = range(4)
# Letters with no accent to take off. words_of leaves them, since price books keep its words.
PLAIN_LETTERS = str.maketrans({"ı": "i", "ł": "l", "ø": "o", "æ": "ae", "œ": "oe", "đ": "d"})

Phrase = tuple[str, ...]
Nouns = dict[Phrase, tuple[int, str]]  # which of a title's nouns it beats, and its label
Source = Mapping[str, Any]


def phrases(listed: str) -> list[Phrase]:
    found = (words_of(phrase.casefold().translate(PLAIN_LETTERS)) for phrase in listed.split(","))
    return [tuple(words) for words in found if words]


def inflected(word: str, source: Source) -> Iterator[str]:
    for ending in source.get("endings", "").split(","):
        old, _, new = ending.strip().rpartition(">")
        if new and word.endswith(old):
            yield word.removesuffix(old) + new


def nouns_in(source: Source, tables: Mapping[str, int]) -> tuple[Nouns, Nouns]:
    """As they are listed, and with their endings. `tables` has the kind of each table."""
    listed: Nouns = {
        phrase: (kind, label)
        for name, kind in tables.items()
        for label, text in source.get(name, {}).items()
        for phrase in phrases(text)
    }
    forms = {
        (*start, form): meaning
        for (*start, last), meaning in listed.items()
        for form in inflected(last, source)
    }
    return listed, forms


def head_of(source: Source) -> int:
    return {"last": LAST, "first": FIRST}[source["head"]]


class Vocabulary:
    def __init__(self) -> None:
        folder = files("hangtag.text")
        paths = sorted(folder.joinpath("languages").iterdir(), key=lambda path: path.name)
        paths = [folder.joinpath("lexicon.toml"), *(p for p in paths if p.name.endswith(".toml"))]
        self.sources = [tomllib.loads(path.read_text("utf-8")) for path in paths]
        self.base = self.sources[0]

    def words(self, key: str) -> frozenset[str]:
        return frozenset(w for source in self.sources for (w,) in phrases(source.get(key, "")))

    def nouns(self) -> Nouns:
        """A listed form beats another word's plural, and lexicon.toml the other files."""
        all_listed: Nouns = {}
        all_forms: Nouns = {}
        for source in reversed(self.sources):
            tables = {"weak_nouns": WEAK, "leading_nouns": FIRST, "nouns": head_of(source)}
            ignored = {"ignored": {"": source.get("ignored", "")}}
            listed, forms = nouns_in({**source, **ignored}, tables | {"ignored": IGNORED})
            all_listed |= listed
            all_forms |= forms
        return all_forms | all_listed

    def cued_nouns(self) -> list[tuple[frozenset[str], Nouns]]:
        """For each language, the words that show it, and the nouns that count only then."""
        found = []
        for source in (*self.base["cued"], *self.sources):
            listed, _ = nouns_in(source, {"cued_nouns": head_of(source)})
            found.append((frozenset(w for (w,) in phrases(source.get("cues", ""))), listed))
        return found

    def compounds(self) -> dict[str, str]:
        """What each word that may end a compound stands for, the longest first."""
        heads = {
            form: form
            for source in self.sources
            for (word,) in phrases(source.get("compounds", ""))
            for form in (word, *(inflected(word, source) if source is not self.base else ()))
        }
        for source in self.sources:
            heads |= source.get("compound_meanings", {})
        return dict(sorted(heads.items(), key=lambda head: -len(head[0])))

    def refinements(self) -> dict[str, dict[str, list[tuple[int, str, str]]]]:
        """For each noun, by first word: a phrase's rank, its subclass, and it between spaces."""
        found: dict[str, dict[str, list[tuple[int, str, str]]]] = {}
        ranks: dict[tuple[str, str], int] = {}
        for source in self.sources:
            for noun, rules in source["refinements"].items():
                marks = found.setdefault(noun, defaultdict(list))
                for subclass, listed in rules.items():
                    rank = ranks.setdefault((noun, subclass), len(ranks))
                    for phrase in phrases(listed):
                        marks[phrase[0]].append((rank, subclass, f" {' '.join(phrase)} "))
        return found
