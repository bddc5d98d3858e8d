"""Categories from text alone, by the built-in lexicon or by a fitted classifier."""

from collections.abc import Iterator, Sequence
from functools import cache

from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.text.classifier import Header, Label, TextClassifier
from hangtag.text.lexicon import Category, lexicon

LEXICON = TextClassifier(Header(classifier="lexicon", attributes=[], labels=[]), [])
CHUNK = 500  # a forest walks a dense table of so many titles


def label_of(name: str) -> Label:
    """Of a subclass or superclass of the taxonomy. Any other name is not a garment."""
    if name in SUPERCLASS_OF:
        return Label(ZONE_OF[SUPERCLASS_OF[name]], SUPERCLASS_OF[name], name)
    return Label(ZONE_OF[name], name, "") if name in ZONE_OF else Label("", "", "")


@cache
def labels_of(found: Category) -> list[Label]:
    names = lexicon().labels(found) or [found.superclass or ""]
    return [label_of(name) for name in names] if found.superclass else []


def classify_texts(
    model: TextClassifier, texts: Sequence[Sequence[str]], threshold: float
) -> Iterator[list[Label]]:
    if not model.models:
        yield from (labels_of(lexicon().category(words)) for words in texts)
        return
    for start in range(0, len(texts), CHUNK):
        yield from model.classify(texts[start : start + CHUNK], threshold)
