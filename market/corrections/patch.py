"""What the rows that corrections are about become."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import compute

from hangtag.market.corrections.flags import CORRECTED_FLAG, FOLLOWS_FLAG
from hangtag.market.corrections.rules import Rules, index_for_sale
from hangtag.market.rows import GARMENT, garment_cells, table_of
from hangtag.shared.palette import FAMILY_OF, PALETTE
from hangtag.shared.records import UNKNOWN_CATEGORY_FLAG, Color, Garment, Record

DOUBTS = ("title_disagrees", "category_disagrees", UNKNOWN_CATEGORY_FLAG)  # a review settles them
FOR_SALE = "garment_index"
PATCHED = [*GARMENT, "flags", "status"]
KIND = ("zone", "superclass", "subclass")
COLOR_NAMES = pa.array(FAMILY_OF)
COLOR_HEXES = pa.array([f"#{PALETTE[family][name][:6]}" for name, family in FAMILY_OF.items()])
BARE = Garment(
    zone="",
    superclass="",
    subclass=None,
    confidence=None,
    alternatives=[],
    box=None,
    colors=[],
    complexity=None,
)

type Cells = pa.Array | pa.ChunkedArray
type Repricing = Callable[[Record, Record, bool], Record]
type RecordsAt = Callable[[Sequence[int]], list[Record]]


def replaced(column: Cells, rows: np.ndarray, values: Cells) -> pa.Array:
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    chunks = [c for one in (column, values) for c in getattr(one, "chunks", [one])]
    return pa.chunked_array([c.cast(column.type) for c in chunks], column.type).take(sources)


def patched(table: pa.Table, rows: np.ndarray, cells: Mapping[str, Cells]) -> pa.Table:
    for at, name in enumerate(table.column_names):
        if name in cells:
            table = table.set_column(at, name, replaced(table[name], rows, cells[name]))
    return table


def mask(column: Cells) -> np.ndarray:
    return np.asarray(column.fill_null(False), bool)


def differ(one: Cells, other: Cells) -> np.ndarray:
    return mask(compute.not_equal(one.fill_null(""), other.fill_null("")))


class Patch:
    """`stored` has PATCHED. `followed` has for each row the category that it follows, or -1."""

    def __init__(
        self, stored: pa.Table, records_at: RecordsAt, rules: Rules, followed: np.ndarray
    ) -> None:
        self.stored, self.records_at, self.rules = stored, records_at, rules
        self.cells: dict[str, Cells] = {name: stored[name] for name in PATCHED}
        products = stored["product_key"].to_numpy()
        own, garments = rules.categories.find(products), rules.garments.find(products)
        follows = (own < 0) & (garments < 0) & (followed >= 0)
        categories = np.where(follows, followed, own)

        moved = self._choose_garments(garments, categories)
        renamed = self._set_categories(categories, follows)
        recolored = self._set_colors(rules.color_numbers(stored))
        self.recategorized = moved | renamed
        self.changed = self.recategorized | recolored
        self._set_flags(
            corrected=(self.recategorized & ~follows) | recolored,
            follows=self.recategorized & follows,
            settled=(own >= 0) | self.recategorized,
        )

    def _set(self, where: np.ndarray, **values: Any) -> None:
        for name, value in values.items():
            if where.any():
                self.cells[name] = compute.if_else(where, value, self.cells[name])

    def _choose_garments(self, garments: np.ndarray, categories: np.ndarray) -> np.ndarray:
        """One that was chosen comes first, or else one that is of the corrected category."""
        rules, stored = self.rules, self.stored
        meant = rules.categories.cells("superclass", categories)
        is_other_kind = mask(compute.not_equal(meant, stored["superclass"]))
        several = stored["garments"].to_numpy() > 1
        rows = np.flatnonzero(several & ((garments >= 0) | is_other_kind))
        photo_keys, indexes = stored["photo_key"].to_numpy(), np.zeros(len(stored), np.int64)
        cells = []
        for row, record in zip(rows, self.records_at(rows.tolist()), strict=True):
            found = record.garments
            chosen = rules.categories.corrections[categories[row]] if garments[row] < 0 else None
            chosen = chosen or rules.garments.corrections[garments[row]]
            indexes[row] = index_for_sale(found, chosen, photo_keys[row])
            cells.append(garment_cells(with_first(found, indexes[row])))
        if indexes.any():
            table = table_of(cells, pa.schema(GARMENT))
            self.cells |= {name: replaced(self.cells[name], rows, table[name]) for name in GARMENT}
        self.cells[FOR_SALE] = pa.array(indexes)
        return indexes > 0

    def _set_categories(self, numbers: np.ndarray, follows: np.ndarray) -> np.ndarray:
        cells, meant = self.cells, {n: self.rules.categories.cells(n, numbers) for n in KIND}
        changed = (numbers >= 0) & differ(meant["superclass"], cells["superclass"])
        changed |= mask(meant["subclass"].is_valid()) & differ(meant["subclass"], cells["subclass"])
        removed = changed & mask(meant["zone"].is_null())
        self._set(changed, **meant, confidence=pa.array(np.ones(len(numbers)), mask=follows))
        self._set(changed, garments=compute.max_element_wise(cells["garments"], 1))
        self._set(removed, **{name: pa.scalar(None, kind) for name, kind in GARMENT.items()})
        self._set(removed, garments=0)
        is_lower = mask(compute.equal(cells["zone"], "lower"))
        self._set(changed & is_lower, sleeves=pa.scalar(None, pa.string()))
        has_failed = mask(compute.equal(cells["status"], "failed"))
        self._set(changed & ~has_failed, status=pa.array(np.where(removed, "no_garment", "ok")))
        return np.asarray(changed)

    def _set_colors(self, numbers: np.ndarray) -> np.ndarray:
        """The measured hex stays, unless it is of another family."""
        cells, colors = self.cells, self.rules.colors
        name, family = colors.cells("color", numbers), colors.cells("color_family", numbers)
        applies = (numbers >= 0) & (cells["garments"].to_numpy() > 0)
        other_family = applies & differ(family, cells["color_family"])
        changed = other_family | (applies & mask(name.is_valid()) & differ(name, cells["color"]))
        name = compute.coalesce(name, family)
        self._set(changed, color=name, color_family=family)
        self._set(changed, color_share=cells["color_share"].fill_null(1))
        self._set(other_family, color_hex=COLOR_HEXES.take(compute.index_in(name, COLOR_NAMES)))
        return np.asarray(changed)

    def _set_flags(self, corrected: np.ndarray, follows: np.ndarray, settled: np.ndarray) -> None:
        """Few combinations occur, so each is worked out once."""
        before = pa.chunked_array(self.stored["flags"]).fill_null("").combine_chunks()
        encoded = before.dictionary_encode()
        cases = np.column_stack([encoded.indices, corrected, follows, settled])
        distinct, places = np.unique(cases, axis=0, return_inverse=True)
        after = []
        for number, is_corrected, is_following, is_settled in distinct.tolist():
            flags = encoded.dictionary[number].as_py().split()
            flags = [flag for flag in flags if not (is_settled and flag in DOUBTS)]
            flags += [CORRECTED_FLAG] * is_corrected + [FOLLOWS_FLAG] * is_following
            after.append(" ".join(flags) or None)
        self.cells["flags"] = pa.array(after, pa.string()).take(places.ravel())

    def records(self, rows: Sequence[int], reprice: Repricing | None) -> Iterator[Record]:
        """The records of `rows`, with their corrected values."""
        table = pa.table(self.cells).drop_columns("embedding").take(np.array(rows, np.int64))
        for row, before, cells in zip(rows, self.records_at(rows), table.to_pylist(), strict=True):
            after = with_cells(before, cells)
            if reprice and self.changed[row]:
                after = reprice(before, after, self.recategorized[row])
            yield after


def with_first(garments: Sequence[Garment], index: int) -> list[Garment]:
    return [garments[index], *garments[:index], *garments[index + 1 :]]


def with_cells(record: Record, cells: Mapping[str, Any]) -> Record:
    record = replace(record, status=cells["status"], flags=(cells["flags"] or "").split())
    if not cells["garments"]:
        return replace(record, garments=[])
    first, *others = with_first(record.garments or [BARE], cells[FOR_SALE])
    if any(getattr(first, name) != cells[name] for name in KIND):
        attributes = first.attributes and {n: a for n, a in first.attributes.items() if cells[n]}
        kind = {name: cells[name] for name in (*KIND, "confidence")}
        first = replace(first, **kind, alternatives=[], attributes=attributes)
    if cells["color"]:
        color = Color(*(cells[f"color{part}"] for part in ("", "_family", "_hex", "_share")))
        first = replace(first, colors=[color, *first.colors[1:]])
    return replace(record, garments=[first, *others])
