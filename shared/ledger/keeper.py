"""Keeps jobs' checkpoints in memory and beside the results, and holds Redis to them."""

import logging
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.ledger.checkpoints import Checkpoint, checkpoint_key, stored_checkpoint
from hangtag.shared.ledger.client import Batch, Ledger
from hangtag.shared.storage.blobs import Folder, open_blobs

if TYPE_CHECKING:
    from hangtag.shared.storage.s3 import Bucket

log = logging.getLogger(__name__)

SYNC_SECONDS = 2  # while a job is being added to, each costs one request to S3
PAUSE_SECONDS = 30  # after the store has failed, so that records do not wait on it each time
JOBS_REMEMBERED = 10_000  # about 3 MB; one that is forgotten is read again


class CheckpointKeeper:
    """Never raises: a store that takes no checkpoint must not stop the records."""

    def __init__(self, ledger: Ledger, location: str) -> None:
        self.ledger, self.location = ledger, location
        self.blobs: Folder | Bucket | None = None
        self.seen: dict[str, Checkpoint] = {}  # of unfinished jobs
        self.stored: dict[str, Checkpoint] = {}
        self.paused_until: dict[str | None, float] = {}  # None stands for every job
        self.lock = threading.Lock()

    def knows(self, batch: Batch) -> bool:
        """Whether its job has been compared with the store since Redis created it."""
        stored = self.stored.get(batch.job)
        return stored is not None and stored.created == batch.job_created

    def follow(self) -> None:
        while True:
            with suppress(HangtagError):
                for job in self.ledger.active_jobs() | set(self.seen):
                    self.sync(job)
            time.sleep(SYNC_SECONDS)

    def sync(self, job: str) -> None:
        with self.lock, suppress(HangtagError):
            now = self.ledger.verify(job, self.seen.get(job))
            if now:
                self.seen[job] = now
            if not now or (self._store(job, now) and not self.stored[job].offers):
                self.seen.pop(job, None)

    def _store(self, job: str, now: Checkpoint) -> bool:
        self.paused_until = {k: t for k, t in self.paused_until.items() if t > time.monotonic()}
        if job in self.paused_until or None in self.paused_until:
            return False
        try:
            blobs = self.blobs = self.blobs or open_blobs(self.location)
            old = self.stored.get(job)
            if not old or old.created != now.created:
                old = stored_checkpoint(blobs, job)
                now = self.ledger.verify(job, old) or now
            same = old and (old.created, old.offers) == (now.created, now.offers)
            if not (old and same and now.expires - old.expires < now.keep / 2):
                blobs.put(checkpoint_key(job), msgspec.json.encode(old := now))
        except (HangtagError, OSError) as error:
            log.warning("job %s: cannot keep its checkpoint beside the results: %s", job, error)
            paused = None if isinstance(error, Unavailable) else job
            self.paused_until[paused] = time.monotonic() + PAUSE_SECONDS
            return False
        if len(self.stored) > JOBS_REMEMBERED:
            self.stored.clear()
        self.stored[job] = old
        return True
