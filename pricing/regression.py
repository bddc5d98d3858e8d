"""A sparse linear model that shrinks each weight toward zero and shrugs off wild prices."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

OUTLIER_SIGMAS = 6  # dear and cheap products keep their pull; misread prices lose it
MIN_SIGMA = 0.03  # or a list of equal prices would make every other one an outlier


@dataclass(frozen=True)
class Design:
    matrix: sparse.csr_array  # a row for each offer, a column for each term
    terms: list[str]

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]]) -> Design:
        numbers: dict[str, int] = defaultdict(count().__next__)
        columns, starts = array("i"), array("i", [0])
        for terms in rows:
            columns.extend(map(numbers.__getitem__, terms))
            starts.append(len(columns))
        parts = np.ones(len(columns), np.float32), np.asarray(columns), np.asarray(starts)
        return cls(sparse.csr_array(parts, (len(starts) - 1, len(numbers))), list(numbers))

    def only(self, keep: np.ndarray) -> Design:
        return Design(self.matrix[:, keep], [self.terms[index] for index in np.flatnonzero(keep)])

    def beside(self, other: Design) -> Design:
        matrix = sparse.hstack([self.matrix, other.matrix], format="csr")
        return Design(matrix, self.terms + other.terms)

    def kinds(self) -> list[str]:
        return [term.partition("|")[0] for term in self.terms]

    def penalties(self, by_kind: Mapping[str, float]) -> np.ndarray:
        return np.array([by_kind[kind] for kind in self.kinds()], np.float32)

    def table(self, weights: np.ndarray) -> dict[str, float]:
        return dict(zip(self.terms, weights.astype(float).round(4).tolist(), strict=True))


def solve(
    matrix: sparse.csr_array,
    target: np.ndarray,
    trust: np.ndarray,
    penalties: np.ndarray,
    rounds: int = 3,
) -> np.ndarray:
    """Ridge regression under Cauchy's loss. A penalty counts as so many offers of no effect."""
    weights = np.zeros(matrix.shape[1], np.float32)
    target, used, shape = target.astype(np.float32), trust > 0, (len(weights),) * 2
    pull = trust.astype(np.float32)
    for round_number in range(rounds if len(weights) else 0):
        if round_number:
            errors = np.abs(target - matrix @ weights)
            limit = OUTLIER_SIGMAS * max(1.48 * float(np.median(errors[used])), MIN_SIGMA)
            pull = (trust / (1 + (errors / limit) ** 2)).astype(np.float32)
        diagonal = np.abs(matrix.T @ pull) + penalties

        def normal(vector: np.ndarray, pull: np.ndarray = pull) -> np.ndarray:
            return np.asarray(matrix.T @ (pull * (matrix @ vector)) + penalties * vector)

        weights, _ = cg(
            LinearOperator(shape, normal, dtype=np.float32),
            matrix.T @ (pull * target),
            weights,
            rtol=1e-5,
            maxiter=int(np.clip(1.5e9 / matrix.nnz, 30, 300)),
            M=sparse.diags_array(1 / diagonal),
        )
    return weights
