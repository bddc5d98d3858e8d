"""Lays the corrections over stored rows and records, which themselves never change.

The rules work on columns, in `Patch`. A record then takes its values from its corrected row.
"""

from collections.abc import Sequence
from functools import cache, partial

import msgspec
import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.followers import Followers, near, title_allows
from hangtag.market.corrections.patch import FOR_SALE, PATCHED, Patch, patched
from hangtag.market.corrections.prices import Repricer
from hangtag.market.corrections.rules import rules_of
from hangtag.market.identity import keys_of, shop_name
from hangtag.market.photos import EarlierPhotos, photo_positions
from hangtag.market.rows import OFFERS, PRICE, price_cells, row_of, table_of
from hangtag.market.vectors import vectors_in
from hangtag.pricing.quotes import gap_percent
from hangtag.shared.embeddings import model_name
from hangtag.shared.records import Record
from hangtag.shared.storage.results import Extras, decode_record

PRICED = pa.schema(OFFERS.field(name) for name in (*PRICE, "gap_percent", "flags"))


def repricer_of(catalogue: Catalogue) -> Repricer:
    return catalogue.derive("repricer", Repricer)


class CorrectedRows(EarlierPhotos):
    def take(self, positions: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """`columns` may have FOR_SALE: the index that the garment for sale was stored at."""
        table = super().take(positions, [name for name in columns if name != FOR_SALE])
        if FOR_SALE in columns:
            table = table.append_column(FOR_SALE, [np.zeros(len(table), np.int64)])
        if not (self.catalogue.corrections and (found := self._patch(table))):
            return table
        rows, patch = found
        table, changed = patched(table, rows, patch.cells), np.flatnonzero(patch.changed)
        if len(changed) and {*PRICED.names} & {*columns} - {"flags"}:
            records = patch.records(changed.tolist(), repricer_of(self.catalogue))
            cells = [
                (*price_cells(r.price), gap_percent(r.product, r.price), " ".join(r.flags))
                for r in records
            ]
            priced = table_of(cells, PRICED)
            table = patched(table, rows[changed], {name: priced[name] for name in PRICED.names})
        return table

    def lines(self, positions: np.ndarray, lenders: np.ndarray, priced: bool = True) -> list[bytes]:
        lines = super().lines(positions, lenders)
        if self.catalogue.corrections and (
            found := self._patch(super().take(positions, []), lines)
        ):
            rows, patch = found
            repricer = repricer_of(self.catalogue) if priced else None
            for row, record in zip(rows, patch.records(range(len(rows)), repricer), strict=True):
                lines[row] = msgspec.json.encode(record)
        return lines

    def _patch(
        self, table: pa.Table, lines: Sequence[bytes] = ()
    ) -> tuple[np.ndarray, Patch] | None:
        """The numbers of the rows that corrections are about, and what those become."""
        rules, followers = rules_of(self.catalogue), self.catalogue.derive("followers", Followers)
        positions, lenders = table["position"].to_numpy(), table["lender"].to_numpy()
        followed = followers.find(photo_positions(table), rules.categories)
        is_corrected = np.isin(table["product_key"].to_numpy(), rules.products)
        if not len(rows := np.flatnonzero(is_corrected | (followed >= 0))):
            return None

        def records_at(numbers: Sequence[int]) -> list[Record]:
            at = rows[list(numbers)]
            found = [lines[n] for n in at] if lines else stored_lines(positions[at], lenders[at])
            return list(map(decode_record, found))

        stored_lines = super().lines
        stored = super().take(positions[rows], PATCHED)
        if (lenders[rows] >= 0).any():
            keys = self.catalogue.take(photo_positions(stored), ["photo_key"])["photo_key"]
            stored = stored.drop_columns("photo_key").append_column("photo_key", keys)
        is_own = rules.categories.find(stored["product_key"].to_numpy()) >= 0
        followed = np.where(is_own, -1, followed[rows])
        others = np.flatnonzero(followed >= 0)
        texts = self.catalogue.take(positions[rows[others]], ["title", "brand"]).to_pylist()
        for row, text in zip(others, texts, strict=True):
            if not title_allows(**text, source=rules.categories.corrections[followed[row]]):
                followed[row] = -1
        return rows, Patch(stored, records_at, rules, followed)


class NewRecords:
    """Corrects records as a run makes them, before the catalogue has them."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.rules = catalogue, rules_of(catalogue)
        self.ids = {one.product_id for one in catalogue.corrections.active()}
        followers = catalogue.derive("followers", Followers)
        self.vectors_of = cache(partial(followers.vectors_of, self.rules.categories))

    def __call__(self, record: Record, extras: Extras | None) -> Record:
        followed = self._followed(record, extras.embedding) if extras and extras.embedding else -1
        if followed < 0 and not (
            record.id in self.ids
            and keys_of(record, shop_name(record)).product in self.rules.products
        ):
            return record
        patch = Patch(
            table_of([row_of(record)]),
            lambda rows: [record for _ in rows],
            self.rules,
            np.array([followed]),
        )
        return next(patch.records([0], repricer_of(self.catalogue)))

    def _followed(self, record: Record, embedding: bytes) -> int:
        categories = self.rules.categories
        sources = self.vectors_of(model_name(record.versions.classifier))
        if not len(hits := near(vectors_in(embedding), sources)):
            return -1
        number = int(max(hits, key=lambda hit: (hit["cosine"], hit["source"]))["source"])
        return (
            number
            if title_allows(record.title, record.brand, categories.corrections[number])
            else -1
        )
