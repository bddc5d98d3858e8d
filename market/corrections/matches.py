"""Corrected matches, among the rows of one assortment."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hangtag.market.corrections.log import Correction


class CorrectedMatches:
    """A match holds both ways, and in every country that the two shops list those ids in."""

    def __init__(self, table: pa.Table, corrections: Sequence[Correction]) -> None:
        """`corrections` have the oldest first."""
        ids = pa.array({id for c in corrections for id in (c.product_id, c.rival_id)}, pa.string())
        rows = np.flatnonzero(compute.is_in(table["id"], ids))
        rows_of = defaultdict(list)
        for row, cells in zip(
            rows, table.select(["shop", "id"]).take(rows).to_pylist(), strict=True
        ):
            rows_of[(cells["shop"] or "").casefold(), cells["id"]].append(int(row))
        said = {}
        for one in corrections:
            ours = rows_of[(one.shop or "").casefold(), one.product_id]
            theirs = rows_of[(one.rival_shop or "").casefold(), one.rival_id]
            for left, right in product(ours, theirs):
                said[left << 32 | right] = said[right << 32 | left] = one
        self.keys = np.array(sorted(said), np.int64)
        # The last entry is for a pair that has no correction.
        self.values = np.array([*(said[key].value for key in sorted(said)), ""])
        self.changes = np.array([*(not said[key].agrees for key in sorted(said)), False])
        self.changed_rows = np.unique(self.keys[self.changes[:-1]] >> 32)

    def _places(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.full(len(left), -1)
        keys = left.astype(np.int64) << 32 | right
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def verdicts(self, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
        """Which pairs are said to be the same, which similar and which different."""
        places = self._places(left, right)
        return [(self.values == value)[places] for value in ("same", "similar", "different")]

    def are_changed(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.asarray(self.changes[self._places(left, right)])

    def added_to(
        self, found: tuple[np.ndarray, np.ndarray], mine: np.ndarray, theirs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the pairs that no search found."""
        if not len(self.keys):
            return found
        left, right = np.divmod(np.delete(self.keys, (p := self._places(*found))[p >= 0]), 1 << 32)
        wanted = np.isin(left, mine) & np.isin(right, theirs)
        return np.append(found[0], left[wanted]), np.append(found[1], right[wanted])
