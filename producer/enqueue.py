"""Sends products to the fleet in batches, and waits while the workers are behind."""

import atexit
import logging
import os
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import redis
from msgspec.structs import replace

from hangtag.shared.credentials import without_password
from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.ledger.checkpoints import Checkpoint
from hangtag.shared.ledger.client import JobSpec, Ledger, Outage, fingerprint, milliseconds
from hangtag.shared.ledger.keeper import CheckpointKeeper
from hangtag.shared.locations import host_of
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import check_job_name

log = logging.getLogger(__name__)

BATCH = 32  # one lease covers them, and a lost worker repeats no more
TEXT_BATCH = 512  # without photos, so many take about as long
CHUNK = 1024  # products in one call to Redis
FLUSH_SECONDS = 0.1  # a crawler's product is on its way at once, yet a fast feed is batched
POLL_SECONDS = 0.25  # workers free room for many products in that time
REMINDER_SECONDS = 60  # shows life in a log without flooding it
MEMORY_SHARE = 0.7  # the rest is left for crops
FULL = "Redis is short of memory; if this lasts, raise its maxmemory or cancel finished jobs"
LOST = "Redis lost its data, and job {} lacks products; enqueue them again"


class Enqueuer:
    """Safe across threads. A product is in Redis once `flush` or `close` has returned."""

    def __init__(self, job: str, spec: JobSpec, settings: Settings, book: bytes = b"") -> None:
        self.job, self.spec, self.settings, self.book = check_job_name(job), spec, settings, book
        self.ledger, self.no_photos = Ledger(settings.redis_url), bool(spec.options.no_photos)
        self.ledger.check()
        self.added = self.repeated = 0
        self.waiting: list[Product] = []
        self.lock = threading.RLock()
        self.closing = threading.Event()
        self.reminded = -REMINDER_SECONDS
        self.opened = False
        # Set for products that come out of Redis: holding them back would free nothing there.
        self.relayed = False
        self.name = secrets.token_hex(3)
        self.seen: Checkpoint | None = None
        self.first = self.last = ""  # its own offers in the job's checkpoint
        self.lost: set[str] = set()
        self.hosts_with_passwords: set[str] = set()
        atexit.register(self.close, patient=False)  # for a crawler that forgets to
        threading.Thread(target=self._flush_now_and_then, daemon=True).start()

    def add(self, product: Product) -> None:
        with self.lock:
            if self.closing.is_set():
                raise HangtagError(f"job {self.job}: the client is closed")
            self.waiting.append(
                product.unsigned if self.no_photos else self._without_password(product)
            )
            # The first goes at once, so that a job that cannot be added to is reported at once.
            if len(self.waiting) >= CHUNK or not self.opened:
                self.flush()

    def flush(self) -> None:
        with self.lock:
            outage = Outage()
            while self.waiting:
                try:
                    obstacle = self._send(bounded=not (self.closing.is_set() or self.relayed))
                    outage.over()
                except Unavailable as error:
                    outage.tolerate(error)
                    obstacle = str(error)
                if obstacle and self.closing.is_set():
                    raise HangtagError(f"{len(self.waiting):,} products are not queued: {obstacle}")
                if obstacle:
                    self._remind(obstacle)
                    self.closing.wait(POLL_SECONDS)

    def verify(self, durably: bool = True) -> None:
        """Flushes, and has Redis mark the job if it has lost what this producer saw there.

        `durably` also compares and updates the checkpoint beside the results.
        """
        with self.lock:
            self.flush()
            if self.seen and not self.relayed:
                with suppress(Unavailable):
                    self._note(self.ledger.verify(self.job, self.seen))
                    # Not `settings.results`, which may be another location, only to learn from.
                    if durably and (location := os.environ.get("HANGTAG_RESULTS")):
                        CheckpointKeeper(self.ledger, location).sync(self.job)
                        self._note(self.ledger.verify(self.job, self.seen))

    def close(self, patient: bool = True) -> None:
        """If not `patient`, what is left gets one try, whether or not the queue is full."""
        try:
            if patient and not self.closing.is_set():
                self.verify()
                if self.lost:
                    raise HangtagError(LOST.format(self.job))
        finally:
            atexit.unregister(self.close)
            self.closing.set()
            self.flush()
            self.ledger.redis.close()

    def _flush_now_and_then(self) -> None:
        while not self.closing.wait(FLUSH_SECONDS):
            try:
                self.flush()
            except HangtagError:
                # The products stay, and the caller's next `add` meets the same error.
                self.opened = False

    def _without_password(self, product: Product) -> Product:
        if (
            not product.signed_url
            or (url := without_password(product.signed_url)) == product.signed_url
        ):
            return product
        if (host := host_of(url)) not in self.hosts_with_passwords:
            self.hosts_with_passwords.add(host)
            log.warning(
                "the password for %s is not sent to the fleet; if its photos need one, give the "
                "gpu workers an Authorization header for it in HANGTAG_HOSTS",
                host,
            )
        return product.unsigned if url == product.image_url else replace(product, signed_url=url)

    def _note(self, seen: Checkpoint | None) -> None:
        missing = set(seen.missing if seen else ())
        if missing and self.seen and missing - set(self.seen.missing):
            log.warning("%s", LOST.format(self.job))
        self.lost = (self.lost | {self.first, self.last}) & missing
        self.seen = seen

    def _remind(self, obstacle: str) -> None:
        if time.monotonic() - self.reminded > REMINDER_SECONDS:
            self.reminded = int(time.monotonic())
            log.warning("job %s: waiting: %s", self.job, obstacle)

    def _memory_is_short(self) -> bool:
        with self.ledger.reaching() as client:
            memory = client.info("memory")
        limit = memory.get("maxmemory", 0) * MEMORY_SHARE
        # With nothing queued, waiting would free nothing.
        return bool(0 < limit < memory["used_memory"] and any(self.ledger.totals().values()))

    def _send(self, bounded: bool) -> str | None:
        """Sends what is waiting, or says why not."""
        if bounded and self._memory_is_short():
            return FULL
        try:
            outcome, *details = self._add(self.waiting, bounded, b"")
            if outcome == b"book_needed":
                outcome, *details = self._add(self.waiting, bounded, self.book)
        except Unavailable as error:
            if isinstance(error.__cause__, redis.OutOfMemoryError):
                return FULL
            raise
        if outcome == b"behind":
            return f"the workers are {self.settings.max_queued:,} or more products behind"
        if outcome != b"added":
            why = (
                "was cancelled" if outcome == b"cancelled" else "has other options or another book"
            )
            raise HangtagError(f"job {self.job} {why}; give this one a new name")
        added, last, checkpoint = details
        self._note(Checkpoint.of(*checkpoint))
        if last and self.first:
            self.last = last.decode()
        elif last:
            self.first = last.decode()
        self.added += added
        self.repeated += len(self.waiting) - added
        self.waiting, self.opened = [], True
        return None

    def _add(self, products: Sequence[Product], bounded: bool, book: bytes) -> Any:
        by_host = defaultdict(list)
        for product in products:
            line = msgspec.json.encode(product).decode()
            host = "" if self.no_photos else host_of(product.image_url)
            by_host[host].append((product.offer, fingerprint(product), line))
        return self.ledger.run(
            "add_when_full" if self.relayed else "add",
            book,
            job=self.job,
            spec=msgspec.json.encode(self.spec).decode(),
            choices=str(self.spec.choices),
            has_book=bool(self.book),
            keep=milliseconds(self.settings.keep_hours * 3600),
            max_queued=self.settings.max_queued if bounded else 2**50,
            no_photos=self.no_photos,
            batch_size=TEXT_BATCH if self.no_photos else BATCH,
            previews=self.settings.preview_limit,
            products=by_host,
            producer=self.name,
            previous=self.last,
            seen=self.seen,
        )
