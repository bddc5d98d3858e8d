"""Fits and compares the four text classifiers of "Garment Categorization Using Data Mining"."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.tree import DecisionTreeClassifier

from hangtag.shared.errors import HangtagError
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.text.classifier import (
    Arrays,
    Header,
    Label,
    TextClassifier,
    attributes_of,
    presence,
)
from hangtag.text.labels import LEXICON, classify_texts, label_of

TREES, LEAF, SEED = 200, 3, 1000  # the paper's
SELECTION_TREES = 50  # enough to rank attributes, at a quarter of a forest's cost
IMPORTANCE_OVER_MEDIAN = 1.25  # the paper's
MAX_ATTRIBUTES = 5000  # bounds the model's size; rarer words add little
# A fifth of the fewest must be left to compare on, and the most must fit in memory.
MIN_EXAMPLES, MAX_EXAMPLES, MAX_LABELS = 20, 500_000, 500

Texts = Sequence[Sequence[str]]


class Scores(Struct, frozen=True):
    zone_accuracy: float
    accuracy: float
    soft_accuracy: float  # either of two close labels counts
    macro_f1: float


def tree_arrays(estimators: Sequence[Any], columns: np.ndarray) -> Arrays:
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    features = np.concatenate([tree.feature for tree in trees])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    return {
        "roots": roots,
        "features": np.where(features < 0, -1, columns[np.maximum(features, 0)]).astype(np.int32),
        "children": np.vstack([c + r for c, r in zip(children, roots, strict=True)]).astype(
            np.int32
        ),
        "values": np.vstack([tree.value[:, 0].astype(np.float16) for tree in trees]),
    }


def naive_bayes(x: sparse.csr_array, y: np.ndarray, columns: np.ndarray) -> Arrays:
    model = BernoulliNB().fit(x[:, columns], y)
    absent = np.log1p(-np.exp(model.feature_log_prob_))
    weights = np.zeros((x.shape[1], len(absent)), np.float32)
    weights[columns] = (model.feature_log_prob_ - absent).T
    return {"weights": weights, "bias": model.class_log_prior_ + absent.sum(axis=1)}


def decision_tree(x: sparse.csr_array, y: np.ndarray, columns: np.ndarray) -> Arrays:
    tree = DecisionTreeClassifier(min_samples_leaf=LEAF, random_state=SEED)
    return tree_arrays([tree.fit(x[:, columns], y)], columns)


def random_forest(x: sparse.csr_array, y: np.ndarray, columns: np.ndarray) -> Arrays:
    forest = RandomForestClassifier(TREES, min_samples_leaf=LEAF, random_state=SEED, n_jobs=-1)
    return tree_arrays(forest.fit(x[:, columns], y).estimators_, columns)


def bayesian_forest(x: sparse.csr_array, y: np.ndarray, columns: np.ndarray) -> Arrays:
    """Each tree sees every example, under weights drawn from an exponential distribution."""
    rng, chosen = np.random.default_rng(SEED), x[:, columns].tocsc()
    trees = [
        DecisionTreeClassifier(
            min_samples_leaf=LEAF, max_features="sqrt", random_state=SEED + n
        ).fit(chosen, y, rng.exponential(size=len(y)))
        for n in range(TREES)
    ]
    return tree_arrays(trees, columns)


CLASSIFIERS: dict[str, Callable[[sparse.csr_array, np.ndarray, np.ndarray], Arrays]] = {
    "naive-bayes": naive_bayes,
    "decision-tree": decision_tree,
    "random-forest": random_forest,
    "bayesian-forest": bayesian_forest,
}


def important_columns(x: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    forest = RandomForestClassifier(SELECTION_TREES, random_state=SEED, n_jobs=-1).fit(x, y)
    importance = forest.feature_importances_
    kept = np.flatnonzero(importance > IMPORTANCE_OVER_MEDIAN * np.median(importance))
    return kept if len(kept) else np.arange(x.shape[1])


def fit_classifiers(
    texts: Texts, labels: Sequence[Label], names: Sequence[str]
) -> dict[str, TextClassifier]:
    counts = Counter(name for words in texts for name in sorted(attributes_of(words)))
    attributes = [name for name, count in counts.most_common(MAX_ATTRIBUTES) if count > 1]
    if not attributes:
        raise HangtagError("no word is in more than one title, so nothing can be learned")
    x = presence(texts, {name: index for index, name in enumerate(attributes)})
    _, zones = np.unique([label.zone for label in labels], return_inverse=True)
    tasks, zone_labels = [(x, zones, np.arange(len(attributes)))], []
    for zone in range(zones.max() + 1):
        rows = np.flatnonzero(zones == zone).tolist()
        zone_labels.append(sorted({labels[row] for row in rows}))
        number = {label: index for index, label in enumerate(zone_labels[-1])}
        y = np.array([number[labels[row]] for row in rows])
        tasks.append((x[rows], y, important_columns(x[rows], y)))
    return {
        name: TextClassifier(
            Header(classifier=name, attributes=attributes, labels=zone_labels),
            [CLASSIFIERS[name](*task) for task in tasks],
        )
        for name in names
    }


def scores_of(truth: Sequence[Label], answers: Sequence[Sequence[Label]]) -> Scores:
    def agrees(label: Label, said: Label) -> bool:
        """A label that stops at the superclass accepts any of its subclasses."""
        return said == label or (not label.subclass and said.superclass == label.superclass)

    # No answer reads the same to users as "not a garment".
    silence = label_of("") if label_of("") in truth else Label("?", "?", "?")
    pairs = [(label, said or [silence]) for label, said in zip(truth, answers, strict=True)]
    first = [(label, said[0]) for label, said in pairs]
    names = [str(label) for label in truth]
    said_names = [str(label if agrees(label, said) else said) for label, said in first]
    figures = (
        np.mean([label.zone == said.zone for label, said in first]),
        np.mean([agrees(*pair) for pair in first]),
        np.mean([any(agrees(label, one) for one in said) for label, said in pairs]),
        f1_score(names, said_names, labels=sorted(set(names)), average="macro", zero_division=0),
    )
    return Scores(*(round(float(figure), 3) for figure in figures))


def in_taxonomy(label: Label) -> bool:
    name = label.subclass or label.superclass
    return (name in SUPERCLASS_OF or name in ZONE_OF or not name) and label == label_of(name)


def fit_classifier(
    texts: Texts, labels: Sequence[Label], wanted: str | None, threshold: float
) -> tuple[TextClassifier, Mapping[str, Scores]]:
    """Compares them on a fifth of the titles, then fits the `wanted` one, or the best, on all."""
    if not MIN_EXAMPLES <= len(texts) <= MAX_EXAMPLES or not 2 <= len(set(labels)) <= MAX_LABELS:
        raise HangtagError(
            f"it takes {MIN_EXAMPLES} to {MAX_EXAMPLES:,} labelled titles with 2 to {MAX_LABELS} "
            f"labels, and there are {len(texts):,} with {len(set(labels)):,}"
        )
    # By the text, so that a repeated title is never on both sides.
    held = [zlib.crc32(" ".join(words).encode()) % 5 == 0 for words in texts]
    if all(held) or not any(held):
        raise HangtagError("there are too few different titles to compare classifiers on")

    def side(values: Sequence[Any], test: bool) -> list[Any]:
        return [value for value, is_held in zip(values, held, strict=True) if is_held == test]

    rivals = fit_classifiers(side(texts, False), side(labels, False), list(CLASSIFIERS))
    if all(map(in_taxonomy, set(labels))):
        rivals = {"lexicon": LEXICON, **rivals}
    scores = {
        name: scores_of(
            side(labels, True), list(classify_texts(rival, side(texts, True), threshold))
        )
        for name, rival in rivals.items()
    }
    best = wanted or max(scores, key=lambda name: scores[name].macro_f1)
    return LEXICON if best == "lexicon" else fit_classifiers(texts, labels, [best])[best], scores
