"""Categories for a feed from its text alone, and labelled feeds to learn from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from hangtag.pricing.item import category_of
from hangtag.producer.feeds.cells import text_of
from hangtag.producer.feeds.columns import simplified
from hangtag.producer.feeds.inputs import Input, read_inputs
from hangtag.producer.feeds.reader import Feed, Reading, opener
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings
from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF, ZONE_OF
from hangtag.text.classifier import Label, TextClassifier
from hangtag.text.labels import CHUNK, LEXICON, label_of, labels_of
from hangtag.text.words import title_words, words_of

NEEDS = ("title", "category")
NO_LABEL = Label("", "", "")


class Classified(Struct, frozen=True):
    id: str
    zone: str | None
    superclass: str | None
    subclass: str | None
    alternative: str | None  # a second label, where the text does not settle it


def classified(product: Product, labels: list[Label]) -> Classified:
    first, second = [*labels, NO_LABEL, NO_LABEL][:2]
    names = first.zone, first.superclass, first.subclass, second.subclass or second.superclass
    return Classified(product.id, *(name or None for name in names))


def classifier_words(product: Product) -> list[str]:
    return title_words(product.title, product.brand) or words_of(product.category or "")


def classify(
    inputs: Iterable[Input], reading: Reading, location: str | None, threshold: float
) -> Iterator[Classified]:
    reading.needs = NEEDS
    model = TextClassifier.load(location) if location else LEXICON
    products = read_inputs(inputs, reading, Settings.load())
    if not model.models:
        for product in products:
            found = category_of(product)
            yield classified(product, labels_of(found))
    while chunk := list(islice(products, CHUNK)):
        answers = model.classify([classifier_words(product) for product in chunk], threshold)
        yield from map(classified, chunk, answers)


def label_in(row: Mapping[str, Any]) -> Label | None:
    """None for a row with no label, or with a choice of them such as "jeans|trousers"."""
    cells = {simplified(name): (text_of(value) or "").lower() for name, value in row.items()}
    zone, superclass, subclass = (
        "" if "|" in (text := cells.get(name, "")) else text
        for name in ("zone", "superclass", "subclass")
    )
    subclass = subclass or cells.get("label", "")
    if not (name := subclass or superclass):
        return None
    if name == OTHER or name in SUPERCLASS_OF or name in ZONE_OF:
        return label_of(name)
    return Label(zone or ZONE_OF.get(superclass, ""), superclass, subclass)


def read_labelled(names: Iterable[str], reading: Reading) -> tuple[list[list[str]], list[Label]]:
    texts, labels = [], []
    for name in names:
        feed = Feed(name, os.getcwd(), reading, opener(name))
        for product, row in feed.with_rows():
            if (label := label_in(row)) and (words := classifier_words(product)):
                texts.append(words)
                labels.append(label)
            else:
                reading.skipped["rows without a title or a single label"] += 1
    if not labels:
        raise HangtagError("no row has a title and a `subclass`, `superclass` or `label`")
    return texts, labels
