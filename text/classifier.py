"""Text classifiers fitted to users' labels, as plain arrays: the zone first, then the label."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
from msgspec import Struct
from scipy import sparse, special

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.blobs import open_blob
from hangtag.shared.storage.formats import decode_versioned

FORMAT = 1
Arrays = Mapping[str, np.ndarray]


class Label(Struct, frozen=True, order=True):
    zone: str
    superclass: str
    subclass: str


def attributes_of(words: Sequence[str]) -> set[str]:
    """Words, and pairs of them, as "dress shirt" is not "shirt dress"."""
    return {*words, *map(" ".join, pairwise(words))}


def presence(texts: Sequence[Sequence[str]], columns: Mapping[str, int]) -> sparse.csr_array:
    rows = [sorted(columns[a] for a in attributes_of(words) if a in columns) for words in texts]
    found = np.array([column for row in rows for column in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array(
        (np.ones(len(found), np.float32), found, starts), (len(rows), len(columns))
    )


def probabilities(model: Arrays, present: sparse.csr_array) -> np.ndarray:
    """Of a linear model (`weights`, `bias`), or of trees that share one list of nodes."""
    if "weights" in model:
        return np.asarray(special.softmax(present @ model["weights"] + model["bias"], axis=1))
    table, roots, features = present.astype(bool).toarray(), model["roots"], model["features"]
    rows, nodes = np.repeat(np.arange(len(table)), len(roots)), np.tile(roots, len(table))
    walking = np.flatnonzero(features[nodes] >= 0)
    while len(walking):
        here = nodes[walking]
        side = table[rows[walking], features[here]].view(np.uint8)
        nodes[walking] = here = model["children"][here, side]
        walking = walking[features[here] >= 0]
    votes = model["values"][nodes].reshape(len(table), len(roots), -1)
    return np.asarray(votes.mean(axis=1, dtype=np.float32))


class Header(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    classifier: str
    attributes: list[str]
    labels: list[list[Label]]  # for each zone


@dataclass
class TextClassifier:
    """With no `models`, it stands for the built-in lexicon."""

    header: Header
    models: list[Arrays]  # the one that tells zones apart, then one for each zone

    def __post_init__(self) -> None:
        self.columns = {name: index for index, name in enumerate(self.header.attributes)}

    def classify(self, texts: Sequence[Sequence[str]], threshold: float) -> list[list[Label]]:
        """No label for text with no known word; two if they are within `threshold`."""
        present = presence(texts, self.columns)
        zones = probabilities(self.models[0], present).argmax(axis=1)
        answers: list[list[Label]] = [[] for _ in texts]
        for zone, labels in enumerate(self.header.labels):
            rows = np.flatnonzero((zones == zone) & (np.diff(present.indptr) > 0))
            for row, each in zip(rows, self._probabilities(zone, present[rows]), strict=True):
                first, *others = np.argsort(-each, kind="stable")[:2]
                close = [other for other in others if each[first] - each[other] < threshold]
                answers[row] = [labels[index] for index in (first, *close)]
        return answers

    def _probabilities(self, zone: int, present: sparse.csr_array) -> np.ndarray:
        return probabilities(self.models[zone + 1], present) if present.shape[0] else np.empty(0)

    def save(self, location: str) -> None:
        arrays = {f"{n}/{k}": v for n, model in enumerate(self.models) for k, v in model.items()}
        arrays["header"] = np.frombuffer(msgspec.json.encode(self.header), np.uint8)
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
        blobs, name = open_blob(location)
        blobs.put(name, file.getvalue())

    @classmethod
    def load(cls, location: str) -> TextClassifier:
        blobs, name = open_blob(location)
        try:
            arrays = dict(np.load(io.BytesIO(blobs.get(name)), allow_pickle=False))
            text = arrays.pop("header").tobytes()
            header = decode_versioned(text, Header, FORMAT, f"{location} is a model")
        except ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
            raise HangtagError(f"{location} is not a model from `hangtag classify-fit`") from None
        models: dict[str, dict[str, np.ndarray]] = {}
        for key, values in arrays.items():
            models.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = values
        return cls(header, [models[str(number)] for number in range(len(models))])
