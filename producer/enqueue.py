"""Sends products to the fleet in batches, and waits while the workers are behind."""

import atexit
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import redis

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import JobSpec, Ledger, Outage, Unavailable, milliseconds
from hangtag.shared.locations import host_of
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import check_job_name

log = logging.getLogger(__name__)

BATCH = 32  # one lease covers them, and a lost worker repeats no more
CHUNK = 1024  # products in one call to Redis
FLUSH_SECONDS = 0.1  # a crawler's product is on its way at once, yet a fast feed is batched
POLL_SECONDS = 0.25  # workers free room for many products in that time
REMINDER_SECONDS = 60  # shows life in a log without flooding it
MEMORY_SHARE = 0.7  # the rest is left for crops
FULL = "Redis is short of memory; if this lasts, raise its maxmemory or cancel finished jobs"


class Enqueuer:
    """Safe across threads. A product is in Redis once `flush` or `close` has returned."""

    def __init__(self, job: str, spec: JobSpec, settings: Settings, book: bytes = b"") -> None:
        self.job, self.spec, self.settings, self.book = check_job_name(job), spec, settings, book
        self.ledger = Ledger(settings.redis_url)
        self.ledger.check()
        self.added = self.repeated = 0
        self.waiting: list[Product] = []
        self.lock = threading.RLock()
        self.closing = threading.Event()
        self.reminded = -REMINDER_SECONDS
        self.opened = False
        atexit.register(self.close, patient=False)  # for a crawler that forgets to
        threading.Thread(target=self._flush_now_and_then, daemon=True).start()

    def add(self, product: Product) -> None:
        with self.lock:
            if self.closing.is_set():
                raise HangtagError(f"job {self.job}: the client is closed")
            self.waiting.append(product)
            # The first goes at once, so that a job that cannot be added to is reported at once.
            if len(self.waiting) >= CHUNK or not self.opened:
                self.flush()

    def flush(self) -> None:
        with self.lock:
            outage = Outage()
            while self.waiting:
                try:
                    obstacle = self._send(bounded=not self.closing.is_set())
                    outage.over()
                except Unavailable as error:
                    outage.tolerate(error)
                    obstacle = str(error)
                if obstacle and self.closing.is_set():
                    raise HangtagError(f"{len(self.waiting):,} products are not queued: {obstacle}")
                if obstacle:
                    self._remind(obstacle)
                    self.closing.wait(POLL_SECONDS)

    def close(self, patient: bool = True) -> None:
        """If not `patient`, what is left gets one try, whether or not the queue is full."""
        try:
            if patient:
                self.flush()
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
            outcome, added = self._add(self.waiting, bounded, b"")
            if outcome == b"book_needed":
                outcome, added = self._add(self.waiting, bounded, self.book)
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
        self.added += added
        self.repeated += len(self.waiting) - added
        self.waiting, self.opened = [], True
        return None

    def _add(self, products: Sequence[Product], bounded: bool, book: bytes) -> tuple[bytes, int]:
        by_host = defaultdict(list)
        for product in products:
            line = msgspec.json.encode(product).decode()
            by_host[host_of(product.image_url)].append((product.offer, line))
        outcome, added = self.ledger.run(
            "add",
            book,
            job=self.job,
            spec=msgspec.json.encode(self.spec).decode(),
            choices=str(self.spec.choices),
            has_book=bool(self.book),
            keep=milliseconds(self.settings.keep_hours * 3600),
            max_queued=self.settings.max_queued if bounded else 2**50,
            batch_size=BATCH,
            previews=self.settings.preview_limit,
            products=by_host,
        )
        return outcome, added
