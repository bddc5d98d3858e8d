"""What a job was last seen to hold. Kept outside Redis, it shows when Redis has lost data."""

import logging
import re
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from hangtag.shared.storage.formats import decode_versioned

if TYPE_CHECKING:
    from hangtag.shared.storage.blobs import Folder
    from hangtag.shared.storage.s3 import Bucket

log = logging.getLogger(__name__)

FORMAT = 1


class Checkpoint(Struct, frozen=True):
    """Times are in milliseconds, by the clock of Redis.

    Redis loses either everything or its latest writes. So a job that still has the first and the
    last offer of each producer has all those between.
    """

    created: int
    expires: int  # a job of this name that begins later is another job
    keep: int
    offers: list[str]  # none once the job is finished, unless some are missing
    missing: list[str]
    format: int = FORMAT

    @classmethod
    def of(
        cls, created: int, expires: int, keep: int, present: list[bytes], missing: list[bytes]
    ) -> Checkpoint:
        offers, lost = (sorted(map(bytes.decode, one)) for one in (present + missing, missing))
        return cls(created, expires, keep, offers, lost)


def checkpoint_key(job: str) -> str:
    return f"_jobs/job={job}/checkpoint.json"  # Athena skips names that begin with an underscore


def stored_checkpoint(blobs: Folder | Bucket, job: str) -> Checkpoint | None:
    name = checkpoint_key(job)
    if not any(blobs.entries(re.compile(re.escape(name)), name.removesuffix("checkpoint.json"))):
        return None
    try:
        return decode_versioned(blobs.get(name), Checkpoint, FORMAT, f"{name} is a checkpoint")
    except msgspec.DecodeError as error:
        log.warning("%s is damaged and ignored: %s", name, error)
        return None


def job_start(blobs: Folder | Bucket, job: str) -> int | None:
    """In Unix microseconds. Older records of this name belong to an earlier job."""
    checkpoint = stored_checkpoint(blobs, job)
    return checkpoint.created * 1000 if checkpoint else None
