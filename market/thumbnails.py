"""The thumbnail of any stored record."""

import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue, split
from hangtag.market.rows import plain_rows
from hangtag.market.segments import Segment
from hangtag.market.thumbnails_released import ReleasedPreviews
from hangtag.shared.records import Preview
from hangtag.shared.storage.results import ResultStore
from hangtag.shared.storage.thumbnail_index import mapped

COLUMNS = "image_url", "processed_at", "job", "preview_key"
# Those columns of each segment, unpacked: Parquet takes 20 ms to give even one row of them.
_unpacked: WeakKeyDictionary[ResultStore, dict[Segment, pa.RecordBatch]] = WeakKeyDictionary()


class Thumbnails:
    """Any number of threads may share it. A later one on the same ResultStore starts warm."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.made = catalogue, time.monotonic()
        self.store, self.released = catalogue.store.thumbnails, ReleasedPreviews(catalogue.store)
        earlier = _unpacked.get(catalogue.store, {})
        self.unpacked = {one: earlier[one] for one in catalogue.segments if one in earlier}
        _unpacked[catalogue.store] = self.unpacked

    def get(self, positions: Sequence[int]) -> list[Preview | None]:
        """For records that saw a photo. None where no thumbnail was kept, or it cannot be read."""
        distinct, order = np.unique(np.array(positions, np.int64), return_inverse=True)
        rows = [
            row
            for number, within in split(distinct, self.catalogue.starts)
            for row in plain_rows(pa.table(self._columns(number).take(within)))
        ]
        self.store.refresh(since=self.made)
        stored = self.store.read([(url, when) for url, when, _, _ in rows])
        found = [
            preview or self.released.get(job, key)
            for preview, (_, _, job, key) in zip(stored, rows, strict=True)
        ]
        return [found[index] for index in order]

    def _columns(self, number: int) -> pa.RecordBatch:
        if (segment := self.catalogue.segments[number]) not in self.unpacked:
            (batch,) = self.catalogue.read(number, COLUMNS).combine_chunks().to_batches()
            content = pa.py_buffer(mapped(batch.serialize().to_pybytes()))
            self.unpacked[segment] = pa.ipc.read_record_batch(content, batch.schema)
        return self.unpacked[segment]
