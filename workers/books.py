"""The price books that a CPU worker quotes from."""

import logging
import threading
import time

from hangtag.pricing.book import STARTER, PriceBook
from hangtag.pricing.pricer import Pricer
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Batch, Ledger
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import open_blob

log = logging.getLogger(__name__)

JOB_BOOKS_KEPT = 4  # jobs take turns, and each book is tens of MB


class Books:
    """The worker's own book, read again when it changes, and those that came with jobs."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.location, self.ledger = settings.book or str(STARTER), ledger
        self.blobs, self.name = open_blob(self.location)
        self.of_jobs: dict[str, Pricer] = {}
        self.etag = self.blobs.etag(self.name)
        self._read()
        threading.Thread(target=self._follow, args=[settings.book_seconds], daemon=True).start()

    def of(self, batch: Batch) -> Pricer:
        if not (version := batch.spec.book):
            return self.own
        if version not in self.of_jobs:
            if not (content := self.ledger.book(batch.job)):
                raise HangtagError(f"job {batch.job} was cancelled")
            recent = list(self.of_jobs.items())[1 - JOB_BOOKS_KEPT :]
            self.of_jobs = dict(recent) | {version: Pricer(PriceBook.decode(content, batch.job))}
        return self.of_jobs[version]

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
