"""The catalogue: the stored records as Parquet, derived from the parts and queried with DuckDB."""

import glob
import io
import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from hangtag.market import snapshots
from hangtag.market.corrections import log as correction_log
from hangtag.market.corrections.store import Corrections
from hangtag.market.files import FILE, ROOT, TABLES, CatalogueFiles
from hangtag.market.rows import OFFERS
from hangtag.market.segments import Piece, Segment, Span, plan
from hangtag.market.snapshots import Snapshot
from hangtag.market.tables import EMBEDDINGS, RECORDS, WRITING, Tables, problems_in, tables_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import READS_AT_ONCE, Entry
from hangtag.shared.storage.results import PART, ResultStore, written_order

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

log = logging.getLogger(__name__)

# A replaced segment stays this long, for any command that is still reading it.
GRACE_SECONDS = 3600
FRESH_SECONDS = 10  # of a listing; what others wrote since then is little to take in again
QUERY_MEMORY = "400MB"  # DuckDB spills past it, which keeps a command under 1 GB
BATCH_ROWS = 25_000  # half a segment; old ones may have only a few rows that are wanted
PROBLEMS_REPORTED = 20  # enough to see what is wrong, without flooding the terminal
SLOW_BYTES = 200_000_000  # of parts; taking in more is a wait that needs explaining
LISTED = re.compile(f"{FILE.pattern}|{correction_log.FILE.pattern}|{PART.pattern}")

VIEW = """
create temp view offers as
select *, (epoch_us(processed_at)::hugeint << 40) + position as recency
from (
    select *, getvariable('starts')[file_index::integer + 1] + file_row_number as position
    from read_parquet(getvariable('files'), hive_partitioning = false) {}
)"""
AND_SNAPSHOT = (
    "union all by name from read_parquet(getvariable('snapshot'), hive_partitioning = false)"
)
# An embedding is larger than all the rest of its row.
IN_SNAPSHOT = [name for name in OFFERS.names if name != "embedding"]

type Days = Callable[[date, date], bool]  # whether any day from one to the other is wanted


def any_day(first: date, last: date) -> bool:
    return True


class Catalogue:
    """Opening it takes in the parts that it lacks. A record's position is its place among all."""

    def __init__(self, store: ResultStore, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self.files = CatalogueFiles(store, settings)
        self.segments: list[Segment] = []
        self.snapshot: Snapshot | None = None
        self.derived: dict[object, Any] = {}
        self.corrections = Corrections(self)
        self.update()

    @classmethod
    def open(cls, location: str, settings: Settings | None = None) -> Catalogue:
        """Also names the parts that are damaged."""
        catalogue = cls(ResultStore(location), settings or Settings.load())
        damaged = (one for one in catalogue.segments if one.problems)
        with catalogue.explaining():
            problems = [p for s in damaged for p in problems_in(catalogue.files.path(s, "offers"))]
        for problem in problems[:PROBLEMS_REPORTED]:
            log.warning("%s", problem)
        if len(problems) > PROBLEMS_REPORTED:
            log.warning("and %d more such problems", len(problems) - PROBLEMS_REPORTED)
        return catalogue

    def __len__(self) -> int:
        return self.starts[-1]

    @property
    def version(self) -> str:
        """Differs whenever the segments or the corrections do."""
        return digest([one.span for one in self.segments], self.corrections.version)

    def derive[T](self, name: object, make: Callable[[Catalogue], T]) -> T:
        """What `make` gives, kept until the segments change."""
        if name not in (derived := self.derived):
            derived[name] = make(self)
        return cast(T, derived[name])

    def update(self) -> None:
        self.listed_at = time.monotonic()
        # The catalogue's keys sort first, so every part of a listed segment is listed too.
        entries = list(self.store.blobs.entries(LISTED))
        self.files.stored = {one.key: one for one in entries if one.key.startswith(ROOT)}
        self.corrections.update([one for one in entries if correction_log.FILE.fullmatch(one.key)])
        others = ROOT, correction_log.ROOT
        self._take_in([one for one in entries if not one.key.startswith(others)])

    def add(self, written: Sequence[Entry]) -> None:
        """As `update`. After a short run it spares a second listing, which grows with history."""
        if time.monotonic() - self.listed_at > FRESH_SECONDS:
            self.update()
        elif written:
            self._take_in({one.key: one for one in (*self.parts, *written)}.values())

    def _take_in(self, entries: Iterable[Entry]) -> None:
        self.parts = parts = sorted(entries, key=written_order)
        existing = self.files.segments()
        groups = list(plan(parts, existing))
        runs = [
            [piece.parts[0] for piece in same]
            for group in groups
            for held, same in groupby(group, lambda piece: piece.segment)
            if not held
        ]
        if sum(part.size for part in chain(*runs)) > SLOW_BYTES:
            count = sum(map(len, runs))
            log.info("adding %s parts to the catalogue, which is done once", f"{count:,}")
        with self.explaining(), closing(tables_of(self.store, runs, self.settings.threads)) as new:
            segments = [self._segment(group, new) for group in groups]
        starts = list(accumulate((one.rows for one in segments), initial=0))
        derived = self.derived if segments == self.segments else {}
        self.snapshot = self.files.newest_snapshot(parts)
        self.segments, self.starts, self.derived = segments, starts, derived
        # In a single day's crawl, every row is the latest.
        days = {day for one in segments if one.rows for day in (one.first_day, one.last_day)}
        if len(days) > 1 and snapshots.is_due(self.snapshot, len(self)):
            self.snapshot = self._new_snapshot(parts)

        settled = time.time() - GRACE_SECONDS
        self.files.delete_snapshots(self.snapshot, settled)
        if obsolete := existing.keys() - set(self.segments):
            in_use = {
                digest(part.key)
                for segment, group in zip(self.segments, groups, strict=True)
                if existing.get(segment, settled) >= settled
                for piece in group
                for part in piece.parts
            }
            self.files.delete(one.name for one in obsolete if one.span.first not in in_use)

    def _segment(self, pieces: Sequence[Piece], new: Iterator[Tables]) -> Segment:
        """`new` has the tables of each run of parts that no segment holds."""
        if len(pieces) == 1 and (segment := pieces[0].segment):
            if not self.files.is_stored(segment):
                self.files.publish(segment)
            return segment
        tables = Tables.joined(
            [
                Tables.read([self.files.path(held, one) for one in TABLES]) if held else next(new)
                for held, _ in groupby(pieces, lambda piece: piece.segment)
            ]
        )
        contents = tables.encoded(self.settings.threads)
        days = compute.min_max(tables.offers["day"]).as_py()
        segment = Segment(
            Span.of([part for piece in pieces for part in piece.parts]),
            first_day=days["min"] or date.min,
            last_day=days["max"] or date.min,
            rows=len(tables.offers),
            embedded=len(tables.offers) - tables.embeddings["vector"].null_count,
            problems=len(tables.problems),
            **{f"{table}_bytes": len(content) for table, content in contents.items()},
        )
        self.files.put(segment, contents)
        return segment

    def _new_snapshot(self, parts: Sequence[Entry]) -> Snapshot:
        with self.query(latest=True) as database:
            positions = fetch(database, snapshots.KEPT)["position"].to_numpy()
        file, schema = io.BytesIO(), pa.schema(map(OFFERS.field, IN_SNAPSHOT))
        with parquet.ParquetWriter(
            file, schema.append(pa.field("position", "int64")), **WRITING
        ) as writer:
            for some in self.batches(positions):
                writer.write_table(self.take(some, IN_SNAPSHOT).append_column("position", [some]))
        snapshot = Snapshot(Span.of(parts), len(self), len(positions), file.tell())
        self.files.put_snapshot(snapshot, file.getvalue())
        return snapshot

    @contextmanager
    def explaining(self, *errors: type[Exception]) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, *errors) as error:
            raise HangtagError(
                f"cannot read the catalogue ({str(error).splitlines()[0]}); if it is damaged, "
                f"delete _catalogue in {self.store.location} and {self.files.cache.root}"
            ) from None

    def holding(self, days: Days) -> list[int]:
        """The numbers of the segments that may hold those days."""
        numbered = enumerate(self.segments)
        return [n for n, one in numbered if one.rows and days(one.first_day, one.last_day)]

    @contextmanager
    def query(self, days: Days = any_day, latest: bool = False) -> Iterator[DuckDBPyConnection]:
        """A database with the view `offers`, which has at least the records of `days`.

        With `latest` it may lack those that a snapshot leaves out, and have others twice.
        """
        import duckdb

        chosen, snapshot = self.holding(days), self.snapshot if latest else None
        if snapshot:
            chosen = [number for number in chosen if self.starts[number + 1] > snapshot.covered]
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            paths = list(pool.map(lambda n: self.files.path(self.segments[n], "offers"), chosen))
        with tempfile.TemporaryDirectory() as spill, self.explaining(duckdb.Error):
            options = {"memory_limit": QUERY_MEMORY, "temp_directory": spill}
            options |= {"threads": str(min(self.settings.threads, 4))}  # each takes 100 MB of it
            options |= {
                "autoinstall_known_extensions": "false",
                "preserve_insertion_order": "false",
            }
            with duckdb.connect(config={**options}) as database:
                database.execute(
                    "set enable_progress_bar = false; set parquet_metadata_cache = true"
                )
                if not paths:
                    parquet.write_table(OFFERS.empty_table(), empty := f"{spill}/empty.parquet")
                files = [glob.escape(str(path.absolute())) for path in paths] or [empty]
                starts = [self.starts[number] for number in chosen] or [0]
                database.execute("set variable files = $1", [files])
                database.execute("set variable starts = $1::bigint[]", [starts])
                if snapshot:
                    path = self.files.snapshot_path(snapshot).absolute()
                    database.execute("set variable snapshot = $1", [glob.escape(str(path))])
                yield database.execute(VIEW.format(AND_SNAPSHOT if snapshot else ""))

    def read(self, number: int, columns: Sequence[str]) -> pa.Table:
        """One segment's offers."""
        with self.explaining():
            return self._file(number, "offers").read(columns)

    def may_have_embeddings(self, positions: np.ndarray) -> np.ndarray:
        embedded = np.array([one.embedded > 0 for one in self.segments], bool)
        return np.asarray(embedded[np.searchsorted(self.starts, positions, "right") - 1])

    def _file(self, number: int, table: str) -> parquet.ParquetFile:
        return opened(self.files.path(self.segments[number], table))

    def batches(self, positions: np.ndarray) -> list[np.ndarray]:
        """Sorted positions, cut only between segments, so that each is read once."""
        cuts = np.searchsorted(positions, self.starts)
        cuts = cuts[np.diff(cuts // BATCH_ROWS, prepend=0) > 0]
        return [one for one in np.split(positions, cuts) if len(one)]

    def take(self, positions: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """In the order given. The columns are all of one table."""
        schemas = zip(TABLES, (OFFERS, RECORDS, EMBEDDINGS), strict=True)
        table, schema = next(pair for pair in schemas if columns[0] in pair[1].names)
        wanted, found = np.argsort(positions, kind="stable"), []
        with self.explaining():
            places, snapshot = np.full(len(wanted), -1), self.snapshot
            if snapshot and {*columns} <= {*IN_SNAPSHOT}:
                file, held = self._held_by(snapshot)
                places = held.searchsorted(positions[wanted]).clip(max=len(held) - 1)
                places[held[places] != positions[wanted]] = -1
                found += rows_of(opened(file), places[places >= 0], columns)
            for number, rows in split(positions[wanted[places < 0]], self.starts):
                found += rows_of(self._file(number, table), rows, columns)
        if not found:
            return schema.empty_table().select(columns)
        joined = pa.concat_tables(found).replace_schema_metadata()
        order = np.concatenate([wanted[places >= 0], wanted[places < 0]])
        return joined if (np.diff(order) > 0).all() else joined.take(np.argsort(order))

    def _held_by(self, snapshot: Snapshot) -> tuple[Path, np.ndarray]:
        """Its file, and the positions of its rows."""
        path = self.files.snapshot_path(snapshot)
        return path, self.derive(
            snapshot, lambda _: opened(path).read(["position"])["position"].to_numpy()
        )


def opened(path: Path) -> parquet.ParquetFile:
    return parquet.ParquetFile(path, page_checksum_verification=True)


def rows_of(file: parquet.ParquetFile, rows: np.ndarray, columns: Sequence[str]) -> list[pa.Table]:
    """`rows` are sorted."""
    sizes = (file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))
    groups = split(rows, list(accumulate(sizes, initial=0)))
    found = ((file.read_row_group(group, columns), within) for group, within in groups)
    return [table if is_all(within, len(table)) else table.take(within) for table, within in found]


def is_all(rows: np.ndarray, count: int) -> bool:
    return np.array_equal(rows, np.arange(count))


def fetch(database: DuckDBPyConnection, query: str, *values: object) -> pa.Table:
    return database.sql(query, params=values or None).to_arrow_table()


def split(positions: np.ndarray, starts: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Sorted positions, by the number of the range that they are in, and counted from its start."""
    cuts = np.searchsorted(positions, starts)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        yield number, positions[cuts[number] : cuts[number + 1]] - starts[number]
