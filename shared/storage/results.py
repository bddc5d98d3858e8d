"""Results: JSON Lines parts under job=NAME/day=DATE/. The newest record of an offer counts."""

import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice

import msgspec

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.checkpoints import job_start
from hangtag.shared.records import SCHEMA, Preview, Record
from hangtag.shared.storage.blobs import open_blobs
from hangtag.shared.storage.formats import check_format
from hangtag.shared.storage.scratch import scratch_database

log = logging.getLogger(__name__)

PART = re.compile(r"(.*/)?part-[^/]*\.jsonl")
PREVIEWS = "_previews/"  # Athena skips names that begin with an underscore
PREVIEW_PART = re.compile(r".*/previews-[^/]*\.jsonl")
PARTS_AT_ONCE = 8  # hides S3's latency, within boto3's ten connections

decode_record = msgspec.json.Decoder(Record).decode


Kept = tuple[Record, Preview | None]


class StoredPreview(msgspec.Struct):
    job: str
    offer: str
    preview: Preview
    schema: int = SCHEMA


class _Schema(msgspec.Struct):
    schema: int


def check_job_name(job: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", job):
        raise HangtagError(f"a job's name is up to 100 letters, digits, '.', '_' or '-': {job!r}")
    return job


class Newest:
    """The newest record of each offer, or of each offer in each job."""

    def __init__(self, by_job: bool = False) -> None:
        self.by_job = by_job
        self.database = scratch_database(
            "create table records (key text primary key, time text, line blob)"
        )

    def add(self, record: Record, line: bytes) -> None:
        self.database.execute(
            "insert into records values (?, ?, ?) on conflict (key) do update "
            "set time = excluded.time, line = excluded.line where excluded.time > time",
            (record.offer + record.job * self.by_job, record.processed_at, line),
        )

    def get(self, offer: str) -> Record | None:
        row = self.database.execute("select line from records where key = ?", (offer,)).fetchone()
        return decode_record(row[0]) if row else None

    def lines(self) -> Iterator[bytes]:
        with closing(self):
            for (line,) in self.database.execute("select line from records order by rowid"):
                yield line

    def close(self) -> None:
        self.database.close()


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
            self.blobs.put(f"{folder}/part-{name}.jsonl", encode([record for record, _ in ours]))
            # Last, and never an error, so that a write that is tried again repeats nothing.
            if previews := [StoredPreview(job, r.offer, preview) for r, preview in ours if preview]:
                try:
                    self.blobs.put(f"{PREVIEWS}{folder}/previews-{name}.jsonl", encode(previews))
                except HangtagError as error:
                    log.warning("thumbnails are left out: %s", error)

    def previews(self, job: str | None = None) -> dict[str, Preview]:
        """By job and offer, joined. One that cannot be read is only a picture, and is left out."""
        found, decode = {}, msgspec.json.Decoder(StoredPreview).decode
        for _, content in self.parts(job, PREVIEWS, PREVIEW_PART):
            for line in content.splitlines():
                with suppress(ValueError):
                    stored = decode(line)
                    found[stored.job + stored.offer] = stored.preview
        return found

    def parts(
        self, job: str | None, under: str = "", named: re.Pattern[str] = PART
    ) -> Iterator[tuple[str, bytes]]:
        prefix = under + (f"job={check_job_name(job)}/" if job else "")
        keys = filter(named.fullmatch, self.blobs.keys(prefix))
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            while group := list(islice(keys, PARTS_AT_ONCE)):
                yield from zip(group, pool.map(self.blobs.get, group), strict=True)

    def records(
        self, job: str | None = None, quiet: bool = False
    ) -> Iterator[tuple[Record, bytes]]:
        """Every one, with its line. Unless `quiet`, a damaged line is reported."""
        for key, content in self.parts(job):
            for number, line in enumerate(content.splitlines(), 1):
                try:
                    schema = msgspec.json.decode(line, type=_Schema).schema
                    check_format(schema, SCHEMA, f"{key} has records of schema")
                    yield decode_record(line), line
                except ValueError as error:
                    if not quiet:
                        log.warning("%s line %d is damaged and skipped: %s", key, number, error)

    def newest(self, job: str | None = None, by_job: bool = False) -> Newest:
        newest, start = Newest(by_job), job and job_start(self.blobs, check_job_name(job))
        for record, line in self.records(job):
            if not start or record.processed_at >= start:
                newest.add(record, line)
        return newest
