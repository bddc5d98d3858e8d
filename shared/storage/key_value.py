"""Bounded key-value stores for caches, in which any failure is only a miss."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

log = logging.getLogger(__name__)

SCHEMA = """
pragma auto_vacuum = full; pragma journal_mode = wal; pragma synchronous = normal;
drop table if exists shelf; -- as 0.2 named it; no later code could use its entries
create table if not exists entries (age integer primary key, key text unique, value blob);
"""
SPAN = "select (select min(age) from entries), (select max(age) from entries)"
SIZE = "select page_count * page_size from pragma_page_count, pragma_page_size"
BUSY_SECONDS = 5  # another run's write takes milliseconds
RENEWED_AT_ONCE = 256  # so that a hit does not cost a transaction
TOO_SMALL = (
    "the vision cache of %s MB is too small for this job, so the next crawl will analyse its "
    "photos again; raise HANGTAG_VISION_CACHE_MB to %s for each million photos"
)


class KeyValueStore(Protocol):
    def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def put(self, entries: Mapping[str, bytes]) -> None: ...


class SqliteStore:
    """SQLite, which several runs can share. What has gone unused for longest is dropped first."""

    def __init__(self, path: Path, limit: int) -> None:
        self.path, self.limit, self.lock = path, limit, threading.Lock()
        self.database: sqlite3.Connection | None = None
        self.used: dict[str, bytes] = {}  # to be made young again with the next write
        self.oldest_used: int | None = (
            None  # the age of the first entry that this run wrote or used
        )
        self.overflowed = False
        with self._guarded():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.database = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
            self.database.executescript(SCHEMA)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                log.warning("going on without the cache %s: %s", self.path, error)
                self._close()
                if type(error) is sqlite3.DatabaseError:  # damaged, so the next run starts anew
                    with suppress(OSError):
                        self.path.unlink()

    def _write(self, database: sqlite3.Connection, entries: Mapping[str, bytes]) -> None:
        if self.oldest_used is None:
            self.oldest_used = (database.execute(SPAN).fetchone()[1] or 0) + 1
        with database:
            database.executemany(
                "replace into entries (key, value) values (?, ?)",
                (self.used | dict(entries)).items(),
            )
        self.used = {}
        while database.execute(SIZE).fetchone()[0] > self.limit:
            oldest, newest = database.execute(SPAN).fetchone()
            if oldest is None:
                return
            with database:
                cut = (9 * oldest + newest) // 10
                database.execute("delete from entries where age <= ?", [cut])
            if cut >= self.oldest_used and not self.overflowed:
                self.overflowed = True
                log.warning(TOO_SMALL, f"{self.limit / 1e6:,g}", "2,000")

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        found: dict[str, bytes] = {}
        with self._guarded():
            if database := self.database:
                for key in keys:
                    found.update(
                        database.execute("select key, value from entries where key = ?", [key])
                    )
                self.used |= found
                if len(self.used) >= RENEWED_AT_ONCE:
                    self._write(database, {})
        return [found.get(key) for key in keys]

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._guarded():
            if self.database and entries:
                self._write(self.database, entries)

    def _close(self) -> None:
        if self.database:
            self.database.close()
        self.database = None

    def close(self) -> None:
        with self._guarded():
            if self.database and self.used:
                self._write(self.database, {})
            self._close()
