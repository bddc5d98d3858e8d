"""The batches that one worker holds: claiming, keeping and handing them on."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple, get_args

from hangtag.shared import metrics
from hangtag.shared.errors import ProductError, Unavailable
from hangtag.shared.ledger.client import Batch, Demand, Ledger, LedgerError, Route, Stage
from hangtag.shared.records import Status
from hangtag.shared.settings import Settings
from hangtag.workers.health import Health
from hangtag.workers.tickets import Tickets

log = logging.getLogger(__name__)

MAX_CRASHES = 2  # while working on the one product; the first loss of a batch blames none
MAX_LOSSES = 20  # ends a batch whose crashes cannot be pinned on one product
RENEWALS_PER_LEASE = 5  # several may fail before it lapses
RETRY_SECONDS = 0.5  # about what a Redis restart takes


def crash_verdict(batch: Batch, index: int) -> ProductError | None:
    if batch.crashes.get(index, 0) >= MAX_CRASHES or batch.losses >= MAX_LOSSES:
        return ProductError("worker_crashed", "workers kept dying or hanging on this product")
    return None


class Taken(NamedTuple):
    """A batch that a stage has begun."""

    batch: Batch
    done: Future[None] | None = None  # unless it already is


class Leases:
    def __init__(self, stage: Stage, settings: Settings, health: Health) -> None:
        self.stage, self.seconds, self.health = stage, settings.lease_seconds, health
        self.ledger = Ledger(settings.redis_url)
        self.ledger.check()
        self.tickets = Tickets(stage, settings.redis_url)
        self.held: dict[str, Batch] = {}
        self.renewed = 0.0
        self.out_of_time = threading.Event()  # set when a stopping worker can wait no longer
        self.has_room = threading.Event()  # brings the next tick forward
        self.one_at_a_time = threading.Lock()
        # A rate misses the first count of a series that did not start at zero.
        metrics.REDELIVERIES.labels(stage)
        for outcome in get_args(Status):
            metrics.PRODUCTS.labels(stage, outcome)
        metrics.IN_FLIGHT.labels(stage).set_function(
            lambda: sum(len(batch.lines) for batch in list(self.held.values()))
        )

    def claim(self, busy: Sequence[str] = ()) -> Batch | None:
        batch = None
        with suppress(Unavailable), self.fatal_errors():
            batch = self.ledger.claim(self.stage, self.seconds, busy)
        if batch:
            self.held[batch.token] = batch
            self.tickets.meet(self.stage, batch.behind)
            metrics.BATCH_SIZE.labels(self.stage, "claim").observe(len(batch.lines))
            if batch.losses:
                metrics.REDELIVERIES.labels(self.stage).inc(len(batch.lines))
                fields = {"job": batch.job, "products": len(batch.lines), "losses": batch.losses}
                log.warning("took over a lost batch", extra={"fields": fields})
        return batch

    def tick(self, busy: Sequence[str]) -> Demand:
        now = time.monotonic()
        due = now - self.renewed > self.seconds / RENEWALS_PER_LEASE
        held = list(self.held.values()) if due else []
        demand = self.ledger.tick(self.stage, self.seconds, held, busy)
        if due:
            self.renewed = now
        return demand

    def finish(self, batch: Batch, routes: Sequence[tuple[Route, Sequence[bytes]]]) -> bool:
        """False if the batch is no longer this worker's."""
        demand = self.patiently(lambda: self.ledger.finish(batch, routes))
        self.drop(batch)
        if demand and self.stage == "gpu":
            self.tickets.meet("cpu", demand)
        return demand is not None

    def hand_back(self, batch: Batch, problem: Exception) -> None:
        self.patiently(lambda: self.ledger.hand_back(batch, problem))
        self.drop(batch)

    def patiently[Result](self, call: Callable[[], Result]) -> Result | None:
        """Waits out an absent Redis. None if the worker ends first."""
        with self.fatal_errors():
            while True:
                with suppress(Unavailable):
                    return call()
                if self.out_of_time.wait(RETRY_SECONDS):
                    break
        return None

    @contextmanager
    def fatal_errors(self) -> Iterator[None]:
        """A script's error would only come again, so it ends the worker."""
        try:
            yield
        except LedgerError as error:
            self.health.failure = str(error)

    def drop(self, batch: Batch) -> None:
        """Lets the lease lapse, so that the batch is delivered again."""
        self.held.pop(batch.token, None)

    @contextmanager
    def blaming(self, batch: Batch, index: int) -> Iterator[None]:
        """Tells Redis which product is being worked on, in case the process does not survive it."""

        def note(index: int) -> None:
            with suppress(Unavailable), self.fatal_errors():
                self.ledger.run("suspect", id=batch.id, token=batch.token, index=index)

        with self.one_at_a_time:
            note(index)
            yield
            note(-1)
