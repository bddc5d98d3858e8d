"""Results: JSON Lines parts under job=NAME/day=DATE/. They are read through the catalogue."""

import logging
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from hangtag.shared import embeddings
from hangtag.shared.embeddings import StoredEmbeddings
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import SCHEMA, Preview, Record
from hangtag.shared.storage.blobs import READS_AT_ONCE, Entry, open_blobs
from hangtag.shared.storage.formats import check_format

if TYPE_CHECKING:
    from hangtag.shared.storage.thumbnails import ThumbnailStore

log = logging.getLogger(__name__)

PART = re.compile(r"(.*/)?part-[^/]*\.jsonl")
# Since 0.3, a part's name ends with its number of records, so that a cut one is noticed.
RECORD_COUNT = re.compile(r"-n(\d{1,9})\.jsonl$")
DAY = re.compile(r"day=([\d-]+)$")
EMBEDDINGS = re.compile(r"(.*/)?_embeddings-[^/]*\.msgpack")
LINES_REPORTED = 3  # of one part; a foreign file may have millions

decode_record = msgspec.json.Decoder(Record).decode


class Extras(NamedTuple):
    """What is stored beside a record, not in it."""

    preview: Preview | int | None = None  # a number is the id of one that is stored already
    embedding: bytes | None = None


Kept = tuple[Record, Extras | None]


class _AnyRecord(msgspec.Struct):
    """What tells a later release's record from another program's file."""

    schema: int
    id: msgspec.Raw


def check_job_name(job: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", job):
        raise HangtagError(f"a job's name is up to 100 letters, digits, '.', '_' or '-': {job!r}")
    return job


@lru_cache(maxsize=64)
def day_in(folder: str) -> str:
    return day[1] if (day := DAY.search(folder)) else ""


def written_order(entry: Entry) -> tuple[str, str, str]:
    folder, _, name = entry.key.rpartition("/")
    return day_in(folder), name, entry.key


def embeddings_key(part: str) -> str:
    folder, slash, name = part.rpartition("/")
    return f"{folder}{slash}_embeddings-{name.removeprefix('part-').removesuffix('.jsonl')}.msgpack"


def read_part[T](
    key: str, content: bytes, convert: Callable[[Record], T], report: Callable[[str], None]
) -> Iterator[tuple[T, bytes]]:
    """What `convert` makes of each whole record, with its line."""
    lines, damaged = content.splitlines(), 0
    for number, line in enumerate(lines, 1):
        try:
            if (record := decode_record(line)).schema <= SCHEMA:
                line.decode()  # the decoder does not check fields that it skips
                yield convert(record), line
                continue
        except (ValueError, OverflowError, RecursionError) as error:
            if line.strip() and (damaged := damaged + 1) <= LINES_REPORTED:
                report(f"{key} line {number} is damaged and skipped: {error}")
        with suppress(ValueError, RecursionError):
            schema = msgspec.json.decode(line, type=_AnyRecord).schema
            check_format(schema, SCHEMA, f"{key} has records of schema")
    if damaged > LINES_REPORTED:
        report(f"{key}: {damaged:,} lines are skipped in all")
    if (named := RECORD_COUNT.search(key)) and len(lines) < int(named[1]):
        report(f"{key} is cut off: it has {len(lines):,} of its {int(named[1]):,} lines")
    elif not content.strip():
        report(f"{key} is empty, so its records are lost")


class ResultStore:
    def __init__(self, location: str, write: bool = False) -> None:
        self.location = location
        self.blobs = open_blobs(location)
        self.blobs.check(write)

    @cached_property
    def thumbnails(self) -> ThumbnailStore:
        from hangtag.shared.storage.thumbnails import ThumbnailStore  # NumPy is slow to import

        return ThumbnailStore(self.blobs)

    def write(self, kept: Sequence[Kept]) -> list[Entry]:
        """One part for each job among them, with its embeddings if it has any."""
        self.write_thumbnails(kept)  # first, so that whoever finds a record finds its thumbnail
        now, encode, parts = datetime.now(UTC), msgspec.json.Encoder().encode_lines, []
        for job in dict.fromkeys(record.job for record, _ in kept):
            ours = [(record, extras or Extras()) for record, extras in kept if record.job == job]
            folder, name = f"job={job}/day={now:%Y-%m-%d}", f"{now:%H%M%S%f}-{secrets.token_hex(4)}"
            part = f"{folder}/part-{name}-n{len(ours)}.jsonl"
            # First, so that whoever finds the part finds these too.
            if vectors := {r.offer: extras.embedding for r, extras in ours if extras.embedding}:
                stored = StoredEmbeddings(vectors, embeddings.PROJECTION, embeddings.FORMAT)
                self.blobs.put(embeddings_key(part), msgspec.msgpack.encode(stored))
            parts.append(self.blobs.put(part, encode([record for record, _ in ours])))
        return parts

    def write_thumbnails(self, kept: Sequence[Kept]) -> None:
        """Never an error: they are only pictures, and the next crawl stores what is lacking."""
        seen = [((r.image_url, r.processed_at), x.preview) for r, x in kept if x and x.preview]
        try:
            if seen:
                self.thumbnails.add(seen)
        except HangtagError as error:
            log.warning("thumbnails are left out: %s", error)

    def embeddings(
        self, parts: Sequence[Entry], report: Callable[[str], None]
    ) -> dict[str, StoredEmbeddings]:
        """By the key of each part that has them."""
        wanted, found = {embeddings_key(part.key): part.key for part in parts}, {}
        folders = {key.rpartition("_embeddings-")[0] for key in wanted}
        listed = {one.key: one for name in folders for one in self.blobs.entries(EMBEDDINGS, name)}
        for key, content in self.contents(listed[key] for key in wanted if key in listed):
            try:
                stored = msgspec.msgpack.decode(content, type=StoredEmbeddings)
                check_format(stored.format, embeddings.FORMAT, f"{key} has embeddings of format")
                if set(map(len, stored.vectors.values())) != {embeddings.SIZE}:
                    raise ValueError("their size is wrong")
                found[wanted[key]] = stored
            except ValueError as error:
                report(f"{key} is damaged, so its products are compared by text: {error}")
        return found

    def contents(self, entries: Iterable[Entry]) -> Iterator[tuple[str, bytes]]:
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            for keys in batched((entry.key for entry in entries), READS_AT_ONCE, strict=False):
                yield from zip(keys, pool.map(self.blobs.get, keys), strict=True)
