"""Where the catalogue's files are: beside the parts, and on this machine where that is needed.

DuckDB reads local files, so those on S3 are copied to the cache folder, as they never change. A
location that cannot be written to has its catalogue there alone.
"""

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hangtag.market import snapshots
from hangtag.market.segments import Segment
from hangtag.market.snapshots import Snapshot
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import Entry, Folder
from hangtag.shared.storage.results import ResultStore

log = logging.getLogger(__name__)

# Each format has a folder of its own, so releases that share a location leave each other alone.
FORMAT = 1
ROOT = f"_catalogue/v{FORMAT}/"  # Athena skips names that begin with an underscore
TABLES = ("offers", "records", "embeddings")
SNAPSHOTS = f"{ROOT}{snapshots.FOLDER}/"
FILE = re.compile(rf"{ROOT}({'|'.join([*TABLES, snapshots.FOLDER])})/[^/]*\.parquet")


def is_whole(entries: Mapping[str, Entry], key: str, size: int) -> bool:
    return key in entries and entries[key].size == size


class CatalogueFiles:
    def __init__(self, store: ResultStore, settings: Settings) -> None:
        self.blobs, self.writable = store.blobs, True
        self.stored: dict[str, Entry] = {}
        whole = self.blobs.root.resolve() if isinstance(self.blobs, Folder) else store.location
        self.cache = Folder(
            str(settings.writable_cache / "catalogues" / digest(os.fsencode(whole)))
        )
        self.cached = {entry.key: entry for entry in self.cache.entries(FILE)}
        if not os.access(next(p for p in self.cache.root.parents if p.exists()), os.W_OK):
            self.temporary = tempfile.TemporaryDirectory()
            self.cache, self.cached = Folder(self.temporary.name), {}

    def segments(self) -> dict[Segment, float]:
        """The whole ones, with when each was written."""
        found, first = {}, f"{ROOT}{TABLES[0]}/"
        for entries in (self.cached, self.stored):
            for key, entry in entries.items():
                segment = Segment.named(key.removeprefix(first)) if key.startswith(first) else None
                if segment and self._is_in(entries, segment):
                    found[segment] = entry.modified
        return found

    @staticmethod
    def _is_in(entries: Mapping[str, Entry], segment: Segment) -> bool:
        name = segment.name
        return all(is_whole(entries, f"{ROOT}{one}/{name}", segment.size_of(one)) for one in TABLES)

    def is_stored(self, segment: Segment) -> bool:
        return self._is_in(self.stored, segment)

    def path(self, segment: Segment, table: str) -> Path:
        return self._path(f"{ROOT}{table}/{segment.name}", segment.size_of(table))

    def snapshot_path(self, snapshot: Snapshot) -> Path:
        return self._path(SNAPSHOTS + snapshot.name, snapshot.size)

    def _path(self, key: str, size: int) -> Path:
        if isinstance(self.blobs, Folder) and is_whole(self.stored, key, size):
            return self.blobs.root / key
        if not is_whole(self.cached, key, size):
            self._cache(key, self.blobs.get(key))
        return self.cache.root / key

    def _snapshots(self) -> list[Entry]:
        entries = [*self.cached.values(), *self.stored.values()]
        return [entry for entry in entries if entry.key.startswith(SNAPSHOTS)]

    def newest_snapshot(self, parts: Sequence[Entry]) -> Snapshot | None:
        found = (Snapshot.matching(entry, parts) for entry in self._snapshots())
        return max(filter(None, found), default=None)

    def delete_snapshots(self, kept: Snapshot | None, settled: float) -> None:
        """All the others, once the one that is kept was written before `settled`."""
        entries, key = self._snapshots(), kept and SNAPSHOTS + kept.name
        if all(entry.modified < settled for entry in entries if entry.key == key):
            self._delete(entry.key for entry in entries if entry.key != key)

    def _cache(self, key: str, content: bytes) -> None:
        self.cache.put(key, content)
        self.cached[key] = Entry(key, len(content), modified=time.time())

    def _store(self, key: str, content: bytes) -> bool:
        if self.writable:
            try:
                self.blobs.put(key, content)
                self.stored[key] = Entry(key, len(content), modified=time.time())
            except HangtagError as error:
                log.debug("the catalogue is kept in the cache: %s", error)
                self.writable = False
        return self.writable

    def put(self, segment: Segment, contents: Mapping[str, bytes]) -> None:
        for table, content in contents.items():
            self._put(f"{ROOT}{table}/{segment.name}", content)

    def put_snapshot(self, snapshot: Snapshot, content: bytes) -> None:
        self._put(SNAPSHOTS + snapshot.name, content)

    def _put(self, key: str, content: bytes) -> None:
        if not (self._store(key, content) and isinstance(self.blobs, Folder)):
            self._cache(key, content)

    def publish(self, segment: Segment) -> None:
        """One that only the cache has."""
        for table in reversed(TABLES):
            if self.writable:
                self._store(f"{ROOT}{table}/{segment.name}", self.path(segment, table).read_bytes())

    def delete(self, names: Iterable[str]) -> None:
        self._delete(f"{ROOT}{table}/{name}" for name in names for table in TABLES)

    def _delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            for blobs, entries in ((self.blobs, self.stored), (self.cache, self.cached)):
                if entries.pop(key, None):
                    with suppress(HangtagError):  # the next update tries again
                        blobs.delete(key)

    def read_summary(self, name: str) -> bytes:
        """Empty if there is none."""
        for blobs in (self.cache, self.blobs):
            with suppress(HangtagError):
                return blobs.get(ROOT + name)
        return b""

    def write_summary(self, name: str, content: bytes) -> None:
        if not self._store(ROOT + name, content) or self.cached:
            self.cache.put(ROOT + name, content)
