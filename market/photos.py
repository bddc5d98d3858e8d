"""Lends a record that saw no photo what an earlier run saw of its product."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import compute

from hangtag.market.catalogue import Catalogue
from hangtag.market.rows import GARMENT
from hangtag.market.snapshots import PHOTO_SEEN, POSITION
from hangtag.shared.records import UNKNOWN_CATEGORY_FLAG, Record
from hangtag.shared.storage.results import decode_record

EARLIER_PHOTO_FLAG = "earlier_photo"
KEYS = ("photo_key", "product_key")  # the very photo first, as colourways may share a product
NEEDED = (*KEYS, "no_photos", "status")
SEEN = (*GARMENT, "preview_key")
WITH_PHOTOS = f"""
create temp table seen as select photo_key, product_key, max(recency) as recency from offers
where {PHOTO_SEEN} and ($1::text is null or job = $1) group by all"""
NEWEST = f"""
select {{0}} as key, (max(recency) & {POSITION})::bigint as position from seen
group by all order by key"""


def photo_positions(table: pa.Table) -> np.ndarray:
    """For rows from `EarlierPhotos.take`, the records that saw their photos."""
    lenders = table["lender"].to_numpy()
    return np.asarray(np.where(lenders >= 0, lenders, table["position"].to_numpy()))


def flags_with_photo(flags: Sequence[str]) -> list[str]:
    return [*(flag for flag in flags if flag != UNKNOWN_CATEGORY_FLAG), EARLIER_PHOTO_FLAG]


@lru_cache(maxsize=256)
def flag_cell(flags: str | None) -> str:
    return " ".join(flags_with_photo((flags or "").split()))


def with_photo(record: Record, earlier: Record) -> Record:
    status = "failed" if record.status == "failed" else earlier.status
    flags = flags_with_photo(record.flags)
    return replace(record, status=status, garments=earlier.garments, flags=flags)


class EarlierPhotos:
    """With `for_failures`, a record whose photo failed borrows too. It stays a failure."""

    def __init__(self, catalogue: Catalogue, job: str | None, for_failures: bool) -> None:
        self.catalogue, self.job, self.for_failures = catalogue, job, for_failures

    def _newest(self, catalogue: Catalogue) -> list[dict[str, np.ndarray]]:
        with catalogue.query(latest=self.job is None) as database:
            database.execute(WITH_PHOTOS, [self.job])
            return [database.execute(NEWEST.format(key)).fetchnumpy() for key in KEYS]

    @property
    def newest(self) -> list[dict[str, np.ndarray]]:
        return self.catalogue.derive(("newest photos", self.job), self._newest)

    def lenders(self, table: pa.Table) -> np.ndarray:
        """For each row, the position of the record that it borrows from, or -1."""
        found, lacking = np.full(len(table), -1), table["no_photos"].to_numpy()
        if self.for_failures:
            lacking = lacking | compute.equal(table["status"], "failed").to_numpy()
        for name, known in zip(KEYS, self.newest, strict=True) if lacking.any() else ():
            if len(known["key"]):
                keys = table[name].to_numpy()
                places = np.minimum(np.searchsorted(known["key"], keys), len(known["key"]) - 1)
                matches = lacking & (found < 0) & (known["key"][places] == keys)
                found[matches] = known["position"][places[matches]]
        return found

    def take(self, positions: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """As `Catalogue.take`, with the further columns `position` and `lender`."""
        table = self.catalogue.take(positions, list(dict.fromkeys([*columns, *NEEDED])))
        cells = dict(zip(table.column_names, table.columns, strict=True))
        if (borrows := (lenders := self.lenders(table)) >= 0).any():
            seen = [name for name in columns if name in SEEN]
            lent = self.catalogue.take(
                np.where(borrows, lenders, lenders.max()), seen or ["garments"]
            )
            cells |= {name: compute.if_else(borrows, lent[name], cells[name]) for name in seen}
            is_failed = compute.equal(table["status"], "failed").to_numpy()
            cells["status"] = compute.if_else(borrows & ~is_failed, "ok", table["status"])
            if "flags" in cells:
                flags = pa.array(map(flag_cell, table["flags"].to_pylist()))
                cells["flags"] = compute.if_else(borrows, flags, table["flags"])
        return pa.table(cells | {"position": positions, "lender": lenders})

    def lines(self, positions: np.ndarray, lenders: np.ndarray) -> list[bytes]:
        """The records of rows from `take`, as JSON."""

        def stored(positions: np.ndarray) -> list[bytes]:
            records = self.catalogue.take(positions, ["record"])["record"]
            return list(records.cast(pa.large_binary()).to_pylist())

        lines, borrowers = stored(positions), np.flatnonzero(lenders >= 0)
        for row, earlier in zip(borrowers, stored(lenders[borrowers]), strict=True):
            merged = with_photo(decode_record(lines[row]), decode_record(earlier))
            lines[row] = msgspec.json.encode(merged)
        return lines
