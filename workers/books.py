"""The price books that a CPU worker quotes from."""

import logging
import threading
import time

from hangtag.pricing.book import STARTER_NAME, PriceBook, location_of
from hangtag.pricing.market_book import AnyPricer, MarketBook, MarketPricer
from hangtag.pricing.pricer import Pricer
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Batch, Ledger
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import open_blob

log = logging.getLogger(__name__)

# Jobs take turns, so all of their books should stay. One takes several times its size in memory.
JOB_BOOK_BYTES, JOB_BOOKS = 50_000_000, 32


class Books:
    """The worker's own book, read again when it changes, and those that came with jobs."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.location, self.ledger = location_of(settings.book or STARTER_NAME), ledger
        self.named = bool(settings.book)
        self.blobs, self.name = open_blob(self.location)
        self.of_jobs: dict[str, AnyPricer] = {}  # the last to be used comes last
        self.etag = self.blobs.etag(self.name)
        self._read()
        threading.Thread(target=self._follow, args=[settings.book_seconds], daemon=True).start()

    def of(self, batch: Batch) -> AnyPricer:
        """A book named for the job comes first, then one named for the worker, then the default."""
        if not (version := batch.spec.book) or (self.named and batch.spec.book_is_default):
            return self.own
        pricer = self.of_jobs.pop(version) if version in self.of_jobs else self._fetch(batch.job)
        self.of_jobs[version] = pricer
        while len(self.of_jobs) > 1 and (
            len(self.of_jobs) > JOB_BOOKS
            or sum(len(one.book.content) for one in self.of_jobs.values()) > JOB_BOOK_BYTES
        ):
            del self.of_jobs[next(iter(self.of_jobs))]
        return pricer

    def _fetch(self, job: str) -> AnyPricer:
        if not (content := self.ledger.book(job)):
            raise HangtagError(f"job {job} was cancelled")
        if content.startswith(b"{"):
            return Pricer(PriceBook.decode(content, job))
        return MarketPricer(MarketBook.decode(content), self.own)

    def _read(self) -> None:
        self.own = Pricer(PriceBook.decode(self.blobs.get(self.name), self.location))
        metrics.BOOK.info({"version": self.own.version})
        log.info("price book loaded", extra={"fields": {"version": self.own.version}})

    def _follow(self, seconds: float) -> None:
        while True:
            time.sleep(seconds)
            try:
                if (etag := self.blobs.etag(self.name)) != self.etag:
                    self._read()
                    self.etag = etag
            except HangtagError as error:
                metrics.SERVICE_ERRORS.labels("book").inc()
                log.warning("keeping the price book in use: %s", error)
