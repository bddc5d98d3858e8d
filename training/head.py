"""Fits a correction to the prompts, which acts only near the photos that it was fitted on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from sklearn.cluster import KMeans

from hangtag.engines.classes import Classes
from hangtag.engines.classifier import Classifier
from hangtag.engines.head import features
from hangtag.engines.loading import Finder
from hangtag.engines.parts import TOWER_WIDTH
from hangtag.shared.errors import HangtagError
from hangtag.shared.files import cached_bytes
from hangtag.training.course import on_all_cores
from hangtag.training.examples import examples_in, folds_of, right_classes
from hangtag.training.photos import Photo
from hangtag.training.prompts import Arrays

log = logging.getLogger(__name__)

MOST_ANCHORS, EXAMPLES_PER_ANCHOR = 768, 6
STIFFNESS = 0.1
FOLDS = 4
STRETCH = 1000  # photos
FEWEST_TO_CALIBRATE = 200


@dataclass(frozen=True)
class Evidence:
    """A row for each labelled garment."""

    embeddings: np.ndarray
    logits: np.ndarray  # before this correction
    right: np.ndarray  # which classes are
    folds: np.ndarray

    def where(self, chosen: np.ndarray) -> Evidence:
        return Evidence(*(column[chosen] for column in vars(self).values()))

    @property
    def weights(self) -> np.ndarray:
        """Rare labels count for more, though not as much as to even them out."""
        _, kinds, counts = np.unique(self.right, axis=0, return_inverse=True, return_counts=True)
        weights = (counts[kinds.ravel()] + 20.0) ** -0.5
        return np.asarray(weights / weights.mean(), np.float32)


def gather(
    photos: Sequence[Photo], finder: Finder, classifier: Classifier, seed: int, kept: Path
) -> Evidence:
    """Embedding is the slow part, so each stretch of it outlasts an interruption."""
    head = classifier.head

    def rows_of(photo: Photo) -> list[np.ndarray]:
        pixels, rows, seen = photo.picture().pixels, [], {}
        for example in examples_in(photo, pixels, finder):
            if (first := example.figure[0].coverage.tobytes()) not in seen:
                (seen[first],) = classifier.embed([(pixels, example.figure)])
            vectors, row = seen[first], example.index + 1
            logits = head.logits(vectors, head.likeness(vectors), example.figure)
            right = right_classes(example.label, head.classes)
            rows.append(np.hstack([vectors[row], logits[row], right]))
        return rows

    def stretch(start: int) -> bytes:
        some = slice(start, start + STRETCH)
        found = on_all_cores(rows_of, photos[some], f"embedding, from {start:,} of {len(photos):,}")
        rows = [
            np.append(row, fold)
            for each, fold in zip(found, folds[some], strict=True)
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
    table = np.frombuffer(content, np.float32).reshape(-1, TOWER_WIDTH + 2 * count + 1).copy()
    embeddings, logits, right = np.split(table[:, :-1], [TOWER_WIDTH, TOWER_WIDTH + count], axis=1)
    return Evidence(embeddings, logits, right > 0, table[:, -1])


def fit(evidence: Evidence, classes: Classes, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Anchors, and the correction. Part of that is shared by the subclasses of a superclass."""
    distinct = np.unique(evidence.embeddings, axis=0)
    count = min(MOST_ANCHORS, len(distinct) // EXAMPLES_PER_ANCHOR + 1)
    anchors = KMeans(count, max_iter=15, random_state=seed).fit(distinct).cluster_centers_
    anchors /= np.linalg.norm(anchors, axis=1, keepdims=True)
    inputs = torch.from_numpy(features(evidence.embeddings, anchors))
    before, wrong = torch.from_numpy(evidence.logits).float(), torch.from_numpy(~evidence.right)
    weights = torch.from_numpy(evidence.weights)
    kin = np.vstack([np.eye(len(classes.names)), np.unique(classes.same_superclass, axis=0)])
    spread = torch.from_numpy(kin).float()
    free = torch.zeros(count, len(kin), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [free], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = before + inputs @ (free @ spread)
        surprise = scores.logsumexp(1) - scores.masked_fill(wrong, -1e4).logsumexp(1)
        total = surprise @ weights + STIFFNESS * free.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return anchors, (free @ spread).detach().numpy()


def held_out_logits(evidence: Evidence, classes: Classes, seed: int) -> np.ndarray:
    logits = evidence.logits.copy()
    for fold in np.unique(evidence.folds):
        if not (held := evidence.folds == fold).all():
            anchors, correction = fit(evidence.where(~held), classes, seed)
            logits[held] += features(evidence.embeddings[held], anchors) @ correction
    return logits


def temperature_for(logits: np.ndarray, right: np.ndarray) -> float:
    def surprise(temperature: float) -> float:
        scaled = logits / temperature
        return float(np.mean(logsumexp(scaled, axis=1) - logsumexp(scaled, axis=1, b=right)))

    return float(minimize_scalar(surprise, bounds=(0.5, 4)).x)


def uncorrected(head: Arrays) -> Arrays:
    emptied = {name: head[name][:0] for name in ("anchors", "correction")}
    return head | emptied | {"temperature": np.array(1.0)}


def corrected(head: Arrays, evidence: Evidence, classes: Classes, seed: int) -> Arrays:
    """`head`, with a further correction on top of the one that it has."""
    further = zip(("anchors", "correction"), fit(evidence, classes, seed), strict=True)
    head = head | {name: np.vstack([head[name], rows]).astype(np.float16) for name, rows in further}
    if len(evidence.logits) >= FEWEST_TO_CALIBRATE:
        logits = held_out_logits(evidence, classes, seed)
        head["temperature"] = np.array(temperature_for(logits, evidence.right))
        rows = np.arange(len(logits))
        before, after = (
            evidence.right[rows, x.argmax(1)].mean() for x in (evidence.logits, logits)
        )
        log.info("right on held-out photos: %.1f%% before, %.1f%% after", 100 * before, 100 * after)
    return head
