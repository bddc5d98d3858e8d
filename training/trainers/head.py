"""Fits a correction to the prompts, which acts only near the photos that it was fitted on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from sklearn.cluster import KMeans

from hangtag.engines.classification.classes import Classes
from hangtag.engines.classification.classifier import Classifier
from hangtag.engines.classification.head import features
from hangtag.engines.loading import Finder
from hangtag.engines.shapes import TOWER_WIDTH
from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.files import cached_bytes
from hangtag.training.data.examples import examples_in, folds_of, right_classes
from hangtag.training.data.photos import Photo
from hangtag.training.parallel import on_all_cores
from hangtag.training.trainers.prompts import Arrays

log = logging.getLogger(__name__)

# Of a dataset: no more anchors than an embedding has numbers, and never one for a single photo.
MOST_ANCHORS, EXAMPLES_PER_ANCHOR = 768, 6
STIFFNESS = 0.1  # the weight decay that keeps a few photos from overruling the prompts
# A mistake that someone corrected gets an anchor of its own, or few are learned. On training
# photos, this weight puts three times as many held-out ones right, and more adds nothing.
REVIEWED_WEIGHT = 10
FOLDS = 4  # each is a further fit, and only the temperature comes of them
STRETCH = 1000  # photos
FEWEST_TO_CALIBRATE = 200  # fewer have too few mistakes to fit a temperature on


@dataclass(frozen=True)
class LabelledEmbeddings:
    """A row for each labelled garment."""

    embeddings: np.ndarray
    logits: np.ndarray  # before this correction
    right: np.ndarray  # which classes are
    folds: np.ndarray
    reviewed: np.ndarray

    def where(self, chosen: np.ndarray) -> LabelledEmbeddings:
        return LabelledEmbeddings(*(column[chosen] for column in vars(self).values()))

    @property
    def mistakes(self) -> np.ndarray:
        """The reviewed garments that the classifier gets wrong."""
        is_right = self.right[np.arange(len(self.right)), self.logits.argmax(1)]
        return np.asarray(self.reviewed & ~is_right)

    @property
    def weights(self) -> np.ndarray:
        """Rare labels count for more, though not as much as to even them out."""
        _, kinds, counts = np.unique(self.right, axis=0, return_inverse=True, return_counts=True)
        weights = (counts[kinds.ravel()] + 20.0) ** -0.5
        weights = weights / weights.mean() * np.where(self.reviewed, REVIEWED_WEIGHT, 1)
        return np.asarray(weights, np.float32)


class HeldOut(NamedTuple):
    """Each photo is judged by a fit without its fold."""

    name: str
    photos: int
    right_before: int
    right_after: int


def gather(
    photos: Sequence[Photo], finder: Finder, classifier: Classifier, seed: int, kept: Path
) -> LabelledEmbeddings:
    """Embedding is the slow part, so each stretch of it outlasts an interruption."""
    head = classifier.head

    def rows_of(photo: Photo) -> list[np.ndarray]:
        pixels, rows, embedded = photo.picture().pixels, [], {}
        for example in examples_in(photo, pixels, finder):
            if (first := example.figure[0].coverage.tobytes()) not in embedded:
                (embedded[first],) = classifier.embed([(pixels, example.figure)])
            vectors, row = embedded[first], example.index + 1
            logits = head.logits(vectors, head.likeness(vectors), example.figure)
            right = right_classes(example.label, head.classes)
            rows.append(np.hstack([vectors[row], logits[row], right]))
        return rows

    def stretch(start: int) -> bytes:
        some = slice(start, start + STRETCH)
        found = on_all_cores(rows_of, photos[some], f"embedding, from {start:,} of {len(photos):,}")
        rows = [
            np.append(row, [fold, photo.reviewed])
            for each, fold, photo in zip(found, folds[some], photos[some], strict=True)
            for row in each
        ]
        return np.array(rows, np.float32).tobytes()

    folds, count = folds_of(photos, FOLDS, seed), len(head.classes.names)
    content = b"".join(
        cached_bytes(Path(f"{kept}-{start}"), partial(stretch, start))
        for start in range(0, len(photos), STRETCH)
    )
    if not content:
        raise HangtagError("no labelled garment was found in these photos")
    table = np.frombuffer(content, np.float32).reshape(-1, TOWER_WIDTH + 2 * count + 2).copy()
    embeddings, logits, right = np.split(table[:, :-2], [TOWER_WIDTH, TOWER_WIDTH + count], axis=1)
    return LabelledEmbeddings(embeddings, logits, right > 0, table[:, -2], table[:, -1] > 0)


def fit(labelled: LabelledEmbeddings, classes: Classes, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Anchors, and the correction. Part of that is shared by the subclasses of a superclass."""
    distinct = np.unique(labelled.embeddings, axis=0)
    count = min(MOST_ANCHORS, len(distinct) // EXAMPLES_PER_ANCHOR + 1)
    anchors = KMeans(count, max_iter=15, random_state=seed).fit(distinct).cluster_centers_
    anchors = np.vstack([anchors, np.unique(labelled.embeddings[labelled.mistakes], axis=0)])
    anchors /= np.linalg.norm(anchors, axis=1, keepdims=True)
    inputs = torch.from_numpy(features(labelled.embeddings, anchors))
    before, wrong = torch.from_numpy(labelled.logits).float(), torch.from_numpy(~labelled.right)
    weights = torch.from_numpy(labelled.weights)
    kin = np.vstack([np.eye(len(classes.names)), np.unique(classes.same_superclass, axis=0)])
    spread = torch.from_numpy(kin).float()
    free = torch.zeros(len(anchors), len(kin), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [free], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = before + inputs @ (free @ spread)
        cross_entropy = scores.logsumexp(1) - scores.masked_fill(wrong, -1e4).logsumexp(1)
        total = cross_entropy @ weights + STIFFNESS * free.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return anchors, (free @ spread).detach().numpy()


def held_out_logits(labelled: LabelledEmbeddings, classes: Classes, seed: int) -> np.ndarray:
    logits = labelled.logits.copy()
    for fold in np.unique(labelled.folds):
        if not (held := labelled.folds == fold).all():
            anchors, correction = fit(labelled.where(~held), classes, seed)
            logits[held] += features(labelled.embeddings[held], anchors) @ correction
    return logits


def temperature_for(logits: np.ndarray, right: np.ndarray) -> float:
    def cross_entropy(temperature: float) -> float:
        scaled = logits / temperature
        return float(np.mean(logsumexp(scaled, axis=1) - logsumexp(scaled, axis=1, b=right)))

    return float(minimize_scalar(cross_entropy, bounds=(0.5, 4)).x)


def uncorrected(head: Arrays) -> Arrays:
    emptied = {name: head[name][:0] for name in ("anchors", "correction")}
    return head | emptied | {"temperature": np.array(1.0)}


def held_out_counts(before: np.ndarray, after: np.ndarray) -> list[HeldOut]:
    """`before` and `after` say which reviewed photos were right."""
    groups = {"all": before | ~before, "that it got wrong": ~before, "that it got right": before}
    return [
        HeldOut(name, *(int(some.sum()) for some in (rows, before[rows], after[rows])))
        for name, rows in groups.items()
    ]


def corrected(
    head: Arrays, labelled: LabelledEmbeddings, classes: Classes, seed: int
) -> tuple[Arrays, list[HeldOut]]:
    """`head`, with a further correction on top of the one that it has."""
    further = zip(("anchors", "correction"), fit(labelled, classes, seed), strict=True)
    head = head | {name: np.vstack([head[name], rows]).astype(np.float16) for name, rows in further}
    # People review what looks wrong, so their photos would make every confidence too low.
    reviewed, others = labelled.reviewed, ~labelled.reviewed
    if others.sum() < FEWEST_TO_CALIBRATE and not reviewed.any():
        return head, []
    logits, rows = held_out_logits(labelled, classes, seed), np.arange(len(reviewed))
    before, after = (labelled.right[rows, x.argmax(1)] for x in (labelled.logits, logits))
    if others.sum() >= FEWEST_TO_CALIBRATE:
        head["temperature"] = np.array(temperature_for(logits[others], labelled.right[others]))
        shares = (100 * one[others].mean() for one in (before, after))
        log.info("right on held-out photos: %.1f%% before, %.1f%% after", *shares)
    if reviewed.any() and len(np.unique(labelled.folds)) == 1:
        log.warning("the reviewed photos are all alike, so none can be held out")
        return head, []
    return head, held_out_counts(before[reviewed], after[reviewed]) if reviewed.any() else []
