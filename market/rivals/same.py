"""Whether two products are the very same. The model knows how titles agree, and no word."""

from functools import cache
from importlib.resources import files

import msgspec
import numpy as np
from msgspec import Struct
from scipy import sparse

from hangtag.market.rivals.titles import Titles, row_dots, scaled, unit_rows
from hangtag.text.word_kinds import CHILDREN, Kind

MODELS = files(__package__).joinpath("same.json")
NAMING = (Kind.NUMBER, Kind.INITIALS, Kind.NAME, Kind.DESCRIPTION, Kind.NOUN)
COUNTED_TO = 3  # more words in common, or apart, say no more
PAIRS_AT_ONCE = 50_000  # their trigrams take about 100 MB


class Network(Struct):
    """The layers of a perceptron."""

    weights: list[list[list[float]]]
    biases: list[list[float]]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = features.clip(0) if number else features
            features = inputs @ np.array(weight, np.float32) + np.array(bias, np.float32)
        return np.asarray(1 / (1 + np.exp(-features[:, 0].clip(-30, 30))))


class Models(Struct):
    by_title: Network  # made by tools/title_matching.py
    by_photo: Network  # from their likeness; made by tools/photo_matching.py


@cache
def models() -> Models:
    return msgspec.json.decode(MODELS.read_bytes(), type=Models)


def either_way(left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    return [np.minimum(left, right), np.maximum(left, right)]


def agree_or_differ(left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """Zero is not known."""
    known = (left > 0) & (right > 0)
    return [known & (left == right), known & (left != right)]


def name_features(titles: Titles, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """What each name has that the other's whole title has, and lacks."""
    by_kind = np.array(titles.kinds[:, None] == NAMING, np.float32)
    weights = titles.idf * by_kind.any(axis=1)
    found, lacking, shares, rarest = [], [], [], []
    for ours, theirs in ((left, right), (right, left)):
        name = titles.names[ours]
        met = name.multiply(titles.words[theirs])
        found.append((met @ by_kind).clip(max=COUNTED_TO))
        lacking.append(((name - met) @ by_kind).clip(max=COUNTED_TO))
        shares.append((met @ weights) / (name @ weights).clip(1e-9))
        rarest.append(scaled(name - met, weights).max(axis=1).toarray() / weights.max(initial=1))
    return [
        *np.minimum(*found).T,
        *np.hstack(either_way(*lacking)).T,
        *either_way(*shares),
        *either_way(*rarest),
        *either_way(*(one[:, : Kind.NAME + 1].any(axis=1) for one in lacking)),
    ]


def cosine_features(titles: Titles, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    def cosines(rows: sparse.csr_array) -> np.ndarray:
        rows = unit_rows(rows)
        return row_dots(rows[places[: len(left)]], rows[places[len(left) :]])

    distinct, places = np.unique(np.concatenate([left, right]), return_inverse=True)
    names = scaled(titles.names[distinct], titles.idf * np.isin(titles.kinds, NAMING))
    words = scaled(titles.words[distinct], titles.idf)
    return list(map(cosines, [names, words, names @ titles.trigrams, words @ titles.trigrams]))


def features(titles: Titles, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For pairs of rows. They are the same either way round."""
    columns = name_features(titles, left, right) + cosine_features(titles, left, right)
    for codes in titles.codes:
        ours, theirs = codes[left], codes[right]
        shared, both = row_dots(ours, theirs) > 0, ours.sum(axis=1) * theirs.sum(axis=1) > 0
        columns += [shared, both & ~shared]
    ours, theirs = titles.colors[left], titles.colors[right]
    both = (ours > 0) & (theirs > 0)
    columns += [both, np.bitwise_count(ours & theirs)]
    columns += either_way(
        *(both * np.bitwise_count(one) for one in (ours & ~theirs, theirs & ~ours))
    )
    columns += agree_or_differ(titles.first_colors[left], titles.first_colors[right])
    ours, theirs = titles.genders[left], titles.genders[right]
    columns += [*agree_or_differ(ours, theirs), (ours & CHILDREN > 0) != (theirs & CHILDREN > 0)]
    # In a plain title every word counts. In one that is stuffed with keywords, few do.
    columns += either_way(titles.is_plain[left], titles.is_plain[right])
    return np.stack(columns, axis=1, dtype=np.float32)


def names_a_model(titles: Titles, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Whether they share more than "slim cotton shirt", which any two brands might."""
    return row_dots(scaled(titles.words[left], titles.is_model_name), titles.words[right]) > 0


def name_other_models(titles: Titles, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between two plain titles, one more number, initial or name makes another model."""
    marks = scaled(titles.names, titles.kinds <= Kind.NAME)
    counts, shared = marks.sum(axis=1), row_dots(marks[left], marks[right])
    differ = counts[left] + counts[right] > 2 * shared
    one_code = row_dots(titles.codes[1][left], titles.codes[1][right]) > 0
    return np.asarray(titles.is_plain[left] & titles.is_plain[right] & differ & ~one_code)


def probabilities(titles: Titles, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    found = np.zeros(len(left), np.float32)
    for start in range(0, len(left), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        found[some] = models().by_title.probabilities(features(titles, left[some], right[some]))
    return found


def photo_probabilities(likeness: np.ndarray) -> np.ndarray:
    return models().by_photo.probabilities(likeness[:, None])
