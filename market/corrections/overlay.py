"""Lays the corrections over stored rows and records, which themselves never change.

The rules work on columns, in `Patch`. A record then takes its values from its corrected row.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from hangtag.market.corrections.patch import FOR_SALE, PATCHED, Patch, patched
from hangtag.market.corrections.rules import Rules
from hangtag.market.photos import EarlierPhotos


class CorrectedRows(EarlierPhotos):
    @property
    def rules(self) -> Rules:
        state, kept = self.catalogue.corrections.state, self.catalogue.derived
        if not (isinstance(rules := kept.get("rules"), Rules) and rules.state is state):
            rules = kept["rules"] = Rules(state)
        return rules

    def _patch(self, table: pa.Table) -> tuple[np.ndarray, Patch | None]:
        """The numbers of the rows that corrections are about, and what those become."""
        rules = self.rules
        rows = np.flatnonzero(np.isin(table["product_key"].to_numpy(), rules.products))
        if not len(rows):
            return rows, None
        earlier = EarlierPhotos(self.catalogue, self.job, self.for_failures)
        stored = earlier.take(table["position"].to_numpy()[rows], PATCHED)
        return rows, Patch(earlier, stored, rules, np.full(len(rows), -1))

    def take(self, positions: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """`columns` may have FOR_SALE: the index that the garment for sale was stored at."""
        table = super().take(positions, [name for name in columns if name != FOR_SALE])
        if FOR_SALE in columns:
            table = table.append_column(FOR_SALE, [np.zeros(len(table), np.int64)])
        if not self.catalogue.corrections:
            return table
        rows, patch = self._patch(table)
        return patched(table, rows, patch.cells) if patch else table

    def lines(self, positions: np.ndarray, lenders: np.ndarray, priced: bool = True) -> list[bytes]:
        lines = super().lines(positions, lenders)
        if self.catalogue.corrections:
            rows, patch = self._patch(super().take(positions, []))
            for row, record in zip(rows, patch.records(lines, rows) if patch else (), strict=True):
                lines[row] = msgspec.json.encode(record)
        return lines
