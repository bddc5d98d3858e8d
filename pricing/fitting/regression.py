"""A sparse linear model that shrinks each weight toward zero and shrugs off wild prices."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from sys import intern

import numpy as np
from scipy import sparse

# A price that is this far off has half its pull, and one twice as far next to none. Chosen by
# cross-validation with 3% of prices made three times too high or low.
OUTLIER_SIGMAS = 3
MIN_SIGMA = 0.03  # or a list of equal prices would make every other one an outlier
# Twice as many change the median error by under 1% of itself. Earlier rounds only find outliers.
STEPS, EARLY_STEPS = 30, 12
# In the first round, narrow terms are this much stiffer, or they would explain a wild price away.
FIRST_STIFFNESS = 8
WIDE_KINDS = ("base", "superclass", "subclass", "brand", "shop", "country", "currency")


def numbered[T: Hashable](values: Iterable[T]) -> tuple[np.ndarray, list[T]]:
    """Each value's number, and the different values in that order."""
    numbers: dict[T, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, values), np.int32), list(numbers)


def side_by_side(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """As SciPy's `hstack`, whose extra copy of both would be the peak of a fit's memory."""
    lengths = np.column_stack([np.diff(left.indptr), np.diff(right.indptr)])
    on_left = np.tile([True, False], len(lengths)).repeat(lengths.ravel())
    values, columns = np.empty(len(on_left), np.float32), np.empty(len(on_left), np.int32)
    values[on_left], columns[on_left] = left.data, left.indices
    values[~on_left], columns[~on_left] = right.data, right.indices + left.shape[1]
    shape = len(lengths), left.shape[1] + right.shape[1]
    return sparse.csr_array((values, columns, left.indptr + right.indptr), shape)


@dataclass(frozen=True)
class Design:
    matrix: sparse.csr_array  # a row for each offer, a column for each term
    terms: list[str]
    groups: np.ndarray | None = None  # numbers from 0; offers of one group have equal rows

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]]) -> Design:
        numbers: dict[str, int] = defaultdict(count().__next__)
        columns, starts = array("i"), array("i", [0])
        for terms in rows:
            columns.extend(map(numbers.__getitem__, terms))
            starts.append(len(columns))
        parts = np.ones(len(columns), np.float32), np.asarray(columns), np.asarray(starts)
        return cls(sparse.csr_array(parts, (len(starts) - 1, len(numbers))), list(numbers))

    @classmethod
    def of_groups[T](
        cls, groups: tuple[np.ndarray, list[T]], terms_of: Callable[[T], Iterable[str]]
    ) -> Design:
        """For rows that have their group's terms. `groups` is as `numbered` gives it."""
        design = cls.of(map(terms_of, groups[1]))
        return cls(design.matrix[groups[0]], design.terms, groups[0])

    def only(self, keep: np.ndarray) -> Design:
        terms = [self.terms[index] for index in np.flatnonzero(keep)]
        return Design(self.matrix[:, keep], terms, self.groups)

    def beside(self, other: Design) -> Design:
        matrix = side_by_side(self.matrix, other.matrix)
        return Design(
            matrix, self.terms + other.terms, self.groups if self.groups is other.groups else None
        )

    def kinds(self) -> list[str]:
        return [intern(term.partition("|")[0]) for term in self.terms]

    def penalties(self, by_kind: Mapping[str, float]) -> np.ndarray:
        return np.array([by_kind[kind] for kind in self.kinds()], np.float32)[:, None]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each column with its like."""
    return np.asarray(np.einsum("ij,ij->j", a, b))


def ridge(
    design: Design,
    target: np.ndarray,
    trust: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray | None = None,
    steps: int = STEPS,
) -> np.ndarray:
    """One regression for each column of `trust`, which weighs the rows.

    A penalty counts as so many offers of no effect. All are solved together by conjugate
    gradients, which reads the matrix once a step for them all; SciPy's takes one at a time. No
    column sees another, so a row of weight zero has no effect on that column at all.
    """
    matrix, trust = design.matrix, trust.astype(np.float32)
    if (groups := design.groups) is not None and len(groups):  # one weighted row does for a group
        sums = sparse.csr_array(
            (np.ones(len(groups), np.float32), (groups, np.arange(len(groups))))
        )
        target, trust = sums @ (trust * target), sums @ trust
        matrix, target = matrix[sums.indices[sums.indptr[:-1]]], target / np.maximum(trust, 1e-12)
    transposed = matrix.T
    weights = np.zeros((matrix.shape[1], trust.shape[1]), np.float32) if start is None else start
    inverse = 1 / (np.abs(transposed @ trust) + penalties)
    left = (target - matrix @ weights).astype(np.float32)
    residual = transposed @ (trust * left) - penalties * weights
    direction = residual * inverse
    size, tiny = dot(residual, direction), np.float32(1e-20)
    for _ in range(steps if len(weights) else 0):
        pushed = transposed @ (trust * (matrix @ direction)) + penalties * direction
        step = size / (dot(direction, pushed) + tiny)
        weights += step * direction
        residual -= step * pushed
        scaled = residual * inverse
        size, before = dot(residual, scaled), size
        direction *= size / (before + tiny)
        direction += scaled
    return weights


def robust_ridge(
    design: Design,
    target: np.ndarray,
    trust: np.ndarray,
    penalties: np.ndarray,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """`ridge` in three rounds, each weighing the rows by their errors in the round before."""
    wide = np.array([kind in WIDE_KINDS for kind in design.kinds()], bool)
    if start is None:  # few steps would share a brand's level among all its terms, stiff or not
        start = np.zeros((len(wide), trust.shape[1]), np.float32)
        start[wide] = ridge(design.only(wide), target, trust, penalties[wide])
    first = np.where(wide[:, None], penalties, penalties * FIRST_STIFFNESS)
    weights = ridge(design, target, trust, first, start, EARLY_STEPS)
    for steps in (EARLY_STEPS, STEPS):
        errors = np.abs(target - design.matrix @ weights)
        sigmas = np.maximum(1.48 * medians(errors, trust > 0), MIN_SIGMA)
        pull = trust / (1 + np.square(np.square(errors / (OUTLIER_SIGMAS * sigmas))))
        weights = ridge(design, target, pull, penalties, weights, steps)
    return weights


def medians(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Of each column's used rows."""
    columns = zip(np.broadcast_to(values, used.shape).T, used.T, strict=True)
    return np.array([np.median(one[rows]) if rows.any() else 0 for one, rows in columns], "f4")
