"""The batches that one worker holds: claiming, keeping and handing them on."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import get_args

from hangtag.shared import metrics
from hangtag.shared.errors import ProductError
from hangtag.shared.ledger.client import Batch, Ledger, Route, Stage, Unavailable
from hangtag.shared.records import Status
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)

MAX_CRASHES = 2  # while working on the one product; the first loss of a batch blames none
MAX_LOSSES = 20  # ends a batch whose crashes cannot be pinned on one product
RENEWALS_PER_LEASE = 5  # several may fail before it lapses
RETRY_SECONDS = 0.5  # about what a Redis restart takes


def crash_verdict(batch: Batch, index: int) -> ProductError | None:
    if batch.crashes.get(index, 0) >= MAX_CRASHES or batch.losses >= MAX_LOSSES:
        return ProductError("worker_crashed", "workers kept dying or hanging on this product")
    return None


class Leases:
    def __init__(self, stage: Stage, settings: Settings) -> None:
        self.stage, self.seconds = stage, settings.lease_seconds
        self.ledger = Ledger(settings.redis_url)
        self.ledger.check()
        self.held: dict[str, Batch] = {}
        self.renewed = 0.0
        self.out_of_time = threading.Event()  # set when a stopping worker can wait no longer
        self.one_at_a_time = threading.Lock()
        # A rate misses the first count of a series that did not start at zero.
        metrics.REDELIVERIES.labels(stage)
        for outcome in get_args(Status):
            metrics.PRODUCTS.labels(stage, outcome)
        metrics.IN_FLIGHT.labels(stage).set_function(
            lambda: sum(len(batch.lines) for batch in list(self.held.values()))
        )

    def claim(self, busy: Sequence[str] = ()) -> Batch | None:
        try:
            batch = self.ledger.claim(self.stage, self.seconds, busy)
        except Unavailable:
            return None
        if batch:
            self.held[batch.token] = batch
            metrics.BATCH_SIZE.labels(self.stage, "claim").observe(len(batch.lines))
            if batch.losses:
                metrics.REDELIVERIES.labels(self.stage).inc(len(batch.lines))
                fields = {"job": batch.job, "products": len(batch.lines), "losses": batch.losses}
                log.warning("took over a lost batch", extra={"fields": fields})
        return batch

    def tick(self) -> None:
        now = time.monotonic()
        due = now - self.renewed > self.seconds / RENEWALS_PER_LEASE
        self.ledger.tick(self.stage, self.seconds, list(self.held.values()) if due else [])
        if due:
            self.renewed = now

    def finish(self, batch: Batch, routes: Sequence[tuple[Route, Sequence[bytes]]]) -> bool:
        """Waits out an absent Redis. False if the batch is no longer this worker's."""
        try:
            while True:
                with suppress(Unavailable):
                    return self.ledger.finish(batch, routes)
                if self.out_of_time.wait(RETRY_SECONDS):
                    return False
        finally:
            self.drop(batch)

    def drop(self, batch: Batch) -> None:
        """Lets the lease lapse, so that the batch is delivered again."""
        self.held.pop(batch.token, None)

    @contextmanager
    def blaming(self, batch: Batch, index: int) -> Iterator[None]:
        """Tells Redis which product is being worked on, in case the process does not survive it."""

        def note(index: int) -> None:
            with suppress(Unavailable):
                self.ledger.run("suspect", id=batch.id, token=batch.token, index=index)

        with self.one_at_a_time:
            note(index)
            yield
            note(-1)
