"""Results: JSON Lines parts under job=NAME/day=DATE/. They are read through the catalogue."""

import logging
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched

import msgspec

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import SCHEMA, Preview, Record
from hangtag.shared.storage.blobs import Entry, open_blobs
from hangtag.shared.storage.formats import check_format

log = logging.getLogger(__name__)

PART = re.compile(r"(.*/)?part-[^/]*\.jsonl")
# Since 0.3, a part's name ends with its number of records, so that a cut one is noticed.
RECORD_COUNT = re.compile(r"-n(\d{1,9})\.jsonl$")
DAY = re.compile(r"day=([\d-]+)/[^/]*$")
PREVIEWS = "_previews/"  # Athena skips names that begin with an underscore
PREVIEW_PART = re.compile(r".*/previews-[^/]*\.jsonl")
LINES_REPORTED = 3  # of one part; a foreign file may have millions
PARTS_AT_ONCE = 8  # hides S3's latency, within boto3's ten connections

decode_record = msgspec.json.Decoder(Record).decode


Kept = tuple[Record, Preview | None]


class StoredPreview(msgspec.Struct):
    job: str
    offer: str
    preview: Preview
    schema: int = SCHEMA


class _AnyRecord(msgspec.Struct):
    """What tells a later release's record from another program's file."""

    schema: int
    id: msgspec.Raw


def check_job_name(job: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", job):
        raise HangtagError(f"a job's name is up to 100 letters, digits, '.', '_' or '-': {job!r}")
    return job


def written_order(entry: Entry) -> tuple[str, str, str]:
    day = DAY.search(entry.key)
    return day[1] if day else "", entry.key.rpartition("/")[2], entry.key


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

    def write(self, kept: Sequence[Kept]) -> None:
        """One part for each job among them, and one of its previews if it has any."""
        now, encode = datetime.now(UTC), msgspec.json.Encoder().encode_lines
        for job in dict.fromkeys(record.job for record, _ in kept):
            ours = [(record, preview) for record, preview in kept if record.job == job]
            folder, name = f"job={job}/day={now:%Y-%m-%d}", f"{now:%H%M%S%f}-{secrets.token_hex(4)}"
            records = encode([record for record, _ in ours])
            self.blobs.put(f"{folder}/part-{name}-n{len(ours)}.jsonl", records)
            # Last, and never an error, so that a write that is tried again repeats nothing.
            if previews := [StoredPreview(job, r.offer, preview) for r, preview in ours if preview]:
                try:
                    self.blobs.put(f"{PREVIEWS}{folder}/previews-{name}.jsonl", encode(previews))
                except HangtagError as error:
                    log.warning("thumbnails are left out: %s", error)

    def previews(self, job: str | None = None) -> Iterator[StoredPreview]:
        """The newest first. One that cannot be read is only a picture, and is left out."""
        prefix = PREVIEWS + (f"job={check_job_name(job)}/" if job else "")
        parts = sorted(self.blobs.entries(PREVIEW_PART, prefix), key=written_order, reverse=True)
        decode = msgspec.json.Decoder(StoredPreview).decode
        for _, content in self.contents(parts):
            for line in content.splitlines():
                with suppress(ValueError):
                    yield decode(line)

    def contents(self, entries: Iterable[Entry]) -> Iterator[tuple[str, bytes]]:
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for keys in batched((entry.key for entry in entries), PARTS_AT_ONCE, strict=False):
                yield from zip(keys, pool.map(self.blobs.get, keys), strict=True)
