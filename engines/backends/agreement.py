"""The check that a back end gives float32's answers."""

from typing import NamedTuple

import numpy as np

from hangtag.engines.backends.cpu import Network
from hangtag.engines.backends.graphs import Graph
from hangtag.shared.errors import HangtagError

MIN_COSINE = 0.995  # fp16 rounding stays above this, and a wrong layer falls below
# With the tower's merging left free, rounding moves whole patches. This checks the choice of them.
MIN_MERGED_COSINE = 0.93
CLEAR_LEAD = 0.5  # logits; rounding may swap two options that are closer


class Agreement(NamedTuple):
    cosine: float  # the worst of the probes'; 0 if any output is not a number
    merged_cosine: float
    changed: int  # how many of float32's clear decisions went another way


def worst_cosine(truth: np.ndarray, found: np.ndarray) -> float:
    truth, found = (outputs.reshape(len(outputs), -1) for outputs in (truth, found))
    lengths = np.linalg.norm(truth, axis=1) * np.linalg.norm(found, axis=1)
    return float(np.nan_to_num((truth * found).sum(axis=1) / (lengths + 1e-12)).min())


def changed_decisions(truth: np.ndarray, found: np.ndarray) -> int:
    chosen = np.take_along_axis(truth, found.argmax(axis=1, keepdims=True), axis=1)
    return int((truth.max(axis=1, keepdims=True) - chosen > CLEAR_LEAD).sum())


def agreement(graph: Graph, network: Network) -> Agreement:
    (truth, merged_truth), (found, merged) = graph.reference(), graph.probe(network)
    with np.errstate(invalid="ignore"):
        changed = changed_decisions(*map(graph.logits, (truth, found))) if graph.logits else 0
    return Agreement(worst_cosine(truth, found), worst_cosine(merged_truth, merged), changed)


def verify(graph: Graph, network: Network) -> None:
    found = agreement(graph, network)
    if found.cosine < MIN_COSINE:
        problem = f"cosine {found.cosine:.4f}, below {MIN_COSINE}"
    elif found.merged_cosine < MIN_MERGED_COSINE:
        problem = f"cosine {found.merged_cosine:.4f} as it merges, below {MIN_MERGED_COSINE}"
    elif found.changed:
        problem = f"{found.changed} clear decisions differ"
    else:
        return
    raise HangtagError(f"its {graph.name} disagrees with float32 ({problem}) and is refused")
