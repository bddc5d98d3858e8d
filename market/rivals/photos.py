"""The products' compact embeddings, and the search among them."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
from pyarrow import compute
from scipy import sparse

from hangtag.market.catalogue import Catalogue
from hangtag.market.vectors import unit, vectors_in
from hangtag.shared.embeddings import SIZE, VISUAL_SIZE

COLOR_SHARE = 0.3  # of a likeness; the best in cross-validation over the training products
OFFSET_HALVED_AT = 20  # products; with few, a shop's mean embedding is mostly their own
ROWS_AT_ONCE = 32_768  # 25 MB as floats
PAIRS_AT_ONCE = 4096  # their vectors stay in the processor's caches
QUERIES_AT_ONCE, GROUP = 256, 32  # a block of scores is 34 MB, and is searched by groups' maxima


def comparable(vectors: np.ndarray, offsets: np.ndarray | float = 0) -> np.ndarray:
    """Rows whose dot product is the likeness of their photos."""
    visual, colors = map(unit, np.hsplit(vectors.astype(np.float32), [VISUAL_SIZE]))
    return np.hstack([unit(visual - offsets) * (1 - COLOR_SHARE) ** 0.5, colors * COLOR_SHARE**0.5])


def blocks(rows: np.ndarray, size: int = ROWS_AT_ONCE) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def best_columns(scores: np.ndarray, most: int) -> np.ndarray:
    """Unordered. The best are all in the groups with the best maxima, which are quick to find."""
    rows, width = scores.shape
    if width <= most:
        return np.tile(np.arange(width), (rows, 1))
    if width % GROUP or (groups := width // GROUP) <= most:
        return np.argpartition(scores, -most)[:, -most:]
    best = np.argpartition(scores.reshape(rows, GROUP, groups).max(axis=1), -most)[:, -most:]
    columns = (best[:, None] + groups * np.arange(GROUP)[:, None]).reshape(rows, -1)
    within = np.argpartition(np.take_along_axis(scores, columns, 1), -most)[:, -most:]
    return np.take_along_axis(columns, within, 1)


class Photos:
    """`models` is zero for a product with no embedding. Only those of one number are compared."""

    def __init__(
        self,
        catalogue: Catalogue,
        positions: np.ndarray,
        usable: np.ndarray,
        shops: np.ndarray,
        kinds: np.ndarray,
    ) -> None:
        self.threads = catalogue.settings.threads
        self.vectors = np.zeros((len(positions), SIZE), np.int8)
        self.models = np.zeros(len(positions), np.int32)
        self.numbers: dict[str, int] = defaultdict(count(1).__next__)
        wanted = np.flatnonzero(usable & catalogue.may_have_embeddings(positions))
        for rows in blocks(wanted[np.argsort(positions[wanted])], 4 * ROWS_AT_ONCE):
            table = catalogue.take(positions[rows], ["model", "vector"])
            rows, table = rows[table["vector"].is_valid().to_numpy()], table.drop_null()
            models = compute.dictionary_encode(table["model"].combine_chunks())
            numbers = np.array([self.numbers[name] for name in models.dictionary.to_pylist()], int)
            self.models[rows] = numbers[models.indices.to_numpy()]
            content = b"".join(table["vector"].to_pylist())
            self.vectors[rows] = vectors_in(content)
        self.sources = shops * (len(self.numbers) + 1) + self.models
        self.offsets = self._offsets(kinds * (len(self.numbers) + 1) + self.models)

    def _offsets(self, kinds: np.ndarray) -> np.ndarray:
        """How each shop's photos differ from all shops' of the same garments: models, backdrops."""
        shape = self.sources.max(initial=0) + 1, kinds.max(initial=0) + 1
        of_sources, of_kinds = (np.zeros((size, VISUAL_SIZE), np.float32) for size in shape)
        counts = np.zeros(shape, np.float32)
        for rows in blocks(np.flatnonzero(self.models)):
            visual, ones = (
                unit(self.vectors[rows, :VISUAL_SIZE].astype(np.float32)),
                np.ones(len(rows)),
            )
            for sums, groups in ((of_sources, self.sources[rows]), (of_kinds, kinds[rows])):
                members = (groups, np.arange(len(rows)))
                sums += sparse.csr_array((ones, members), (len(sums), len(rows))) @ visual
            np.add.at(counts, (self.sources[rows], kinds[rows]), 1)
        expected = counts @ (of_kinds / counts.sum(axis=0).clip(1)[:, None])
        return np.asarray(
            (of_sources - expected) / (counts.sum(axis=1)[:, None] + OFFSET_HALVED_AT)
        )

    def of(self, rows: np.ndarray) -> np.ndarray:
        return comparable(self.vectors[rows], self.offsets[self.sources[rows]])

    def likeness(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """NaN for a pair that cannot be compared."""
        found = np.full(len(left), np.nan, np.float32)
        models = self.models[left]
        pairs = np.flatnonzero((models > 0) & (models == self.models[right]))
        pairs = pairs[np.argsort(right[pairs])]  # so that each photo is prepared about once

        def compare(some: np.ndarray) -> None:
            theirs, places = np.unique(right[some], return_inverse=True)
            pair = ours[mine.searchsorted(left[some])], self.of(theirs)[places]
            found[some] = np.einsum("ij,ij->i", *pair)

        with ThreadPoolExecutor(self.threads) as pool:
            for mine in blocks(np.flatnonzero(np.bincount(left[pairs]))):
                ours, within = self.of(mine), (left[pairs] >= mine[0]) & (left[pairs] <= mine[-1])
                list(pool.map(compare, blocks(pairs[within], PAIRS_AT_ONCE)))
        return found

    def closest(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Each row's likeness to its nearest of `among`, where one has the same model."""
        distinct, places = np.unique(rows, return_inverse=True)
        best = distinct.copy()
        for model in np.unique(self.models[distinct]):
            others = among[self.models[among] == model]
            for some in blocks(np.flatnonzero(self.models[distinct] == model)):
                best[some] = self.nearest(self.of(distinct[some]), others, 1)[:, 0]
        return np.asarray(self.likeness(distinct, best)[places])

    def nearest(self, queries: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
        """An exact search: up to `most` of the rows `among` for each query, the best first."""
        kept, kept_scores = np.zeros((len(queries), 0), int), np.zeros((len(queries), 0), "f4")

        def search(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            columns = best_columns(scores := some @ theirs.T, most)
            return rows[columns], np.take_along_axis(scores, columns, 1)

        with ThreadPoolExecutor(self.threads) as pool:
            for rows in blocks(among):
                theirs = self.of(rows)
                found, scores = zip(
                    *pool.map(search, blocks(queries, QUERIES_AT_ONCE)), strict=True
                )
                kept = np.hstack([kept, np.vstack(found)])
                kept_scores = np.hstack([kept_scores, np.vstack(scores)])
                best = np.argsort(-kept_scores, kind="stable")[:, :most]
                kept, kept_scores = (np.take_along_axis(a, best, 1) for a in (kept, kept_scores))
        return kept
