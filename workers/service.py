"""A worker process from start to exit."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from celery.worker import state as celery_state
from prometheus_client import REGISTRY

from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.ledger.client import Stage, key
from hangtag.shared.settings import Settings
from hangtag.workers.celery_app import ENQUEUE_QUEUE, ENQUEUE_TASK, STAGE_TASKS, make_app
from hangtag.workers.consumer import CeleryWorker
from hangtag.workers.cpu import CpuStage
from hangtag.workers.gpu import GpuStage
from hangtag.workers.health import Health
from hangtag.workers.leases import RETRY_SECONDS, Leases

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1  # the longest that a new job, a due retry or a lapsed lease waits
PATIENCE_SECONDS = 20  # how long a stopping worker waits for an absent Redis
STALLED = 70  # the exit status EX_SOFTWARE


class Worker:
    def __init__(self, stage: Stage, settings: Settings, enqueue: Callable[..., object]) -> None:
        """`enqueue` is what a cpu worker runs for the task of that name."""
        self.name, self.enqueue = stage, enqueue
        self.health = Health(stage, settings.stall_seconds)
        self.leases = Leases(stage, settings, self.health)
        if settings.metrics_port is not None:
            REGISTRY.register(metrics.QueueCollector(self.leases.ledger))
            self.health.serve(settings.metrics_host, settings.metrics_port)
        kind = GpuStage if stage == "gpu" else CpuStage
        self.stage: GpuStage | CpuStage = kind(settings, self.leases, self.health)
        self.stopping_since: float | None = None
        self.enqueueing = False

        # Celery makes tasks of plain, named functions only.
        def ticket() -> dict[str, object]:
            return self._ticket()

        def take_products(*given: Any, **named: Any) -> object:
            return self._enqueue(given, named)

        app = make_app(settings.redis_url, key(stage), *[ENQUEUE_QUEUE] * (stage == "cpu"))
        app.task(name=STAGE_TASKS[stage], shared=False, ignore_result=True)(ticket)
        if stage == "cpu":
            app.task(name=ENQUEUE_TASK, shared=False, throws=(HangtagError,))(take_products)
        threads = max(self.stage.slots, self.stage.most_batches)
        self.celery = CeleryWorker(
            app, stage, self.stage.slots, threads, self.leases.ledger.check_writable
        )

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C, after which it finishes or hands back what it holds."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        threading.Thread(target=self._keep_house, daemon=True).start()
        (fallback := threading.Thread(target=self._work_without_tickets, daemon=True)).start()
        self.health.ready = True
        log.info("ready", extra={"fields": {"stage": self.name}})
        self.celery.run()
        self._stop()
        fallback.join()
        self.stage.drain()
        log.info("stopped", extra={"fields": {"stage": self.name}})

    def _stop(self, *_: object) -> None:
        self.stopping_since = self.stopping_since or time.monotonic()
        self.health.ready = False
        self.celery.stopping.set()
        celery_state.should_stop = 0

    def _ticket(self) -> dict[str, object]:
        """Lasts as long as the batch's work. Celery's events carry what it returns."""
        self.health.ticket_due = None
        if self.stopping_since or not (taken := self.stage.take_batch()):
            return {"job": None, "products": 0}
        if taken.done and not taken.done.done():
            with self.celery.slot_given_up():
                while futures.wait([taken.done], TICK_SECONDS).not_done and not self._ending():
                    pass
        return {"job": taken.batch.job, "products": len(taken.batch.lines)}

    def _ending(self) -> bool:
        """Celery waits for its tasks before it stops, and only then are downloads handed back."""
        return bool(self.stopping_since or self.celery.closing)

    def _enqueue(self, given: tuple[Any, ...], named: dict[str, Any]) -> object:
        """The message has left Redis, so an outage is waited out here."""
        self.enqueueing = True
        try:
            while True:
                try:
                    return self.enqueue(*given, **named)
                except Unavailable:
                    if self.leases.out_of_time.wait(RETRY_SECONDS):
                        raise
        except HangtagError as error:
            log.error("%s refused its products: %s", ENQUEUE_TASK, error)
            raise
        finally:
            self.enqueueing = False

    def _work_without_tickets(self) -> None:
        """A full Redis takes no message, and only work can empty it."""
        undeliverable = self.leases.tickets.undeliverable
        while not self.stopping_since:
            if undeliverable.wait(TICK_SECONDS):
                undeliverable.clear()
                try:
                    if self.stage.take_batch() and self.celery.locked_out:
                        undeliverable.set()
                except Exception:
                    log.exception("dropped a batch")

    def _keep_house(self) -> None:
        while True:
            if self.health.failure:
                log.critical("exiting: %s", self.health.failure)
                os._exit(STALLED)
            if step := self.health.stalled_step():
                # A thread cannot be stopped, and while this one lives the leases would too.
                log.critical("exiting: a step has stalled", extra={"fields": {"step": step}})
                os._exit(STALLED)
            if self.stopping_since and time.monotonic() - self.stopping_since > PATIENCE_SECONDS:
                self.leases.out_of_time.set()
            try:
                with self.leases.fatal_errors():
                    self._tick()
                if not self.health.redis_works:
                    log.info("Redis is back")
                self.health.redis_works = True
            except Unavailable as error:
                metrics.SERVICE_ERRORS.labels("redis").inc()
                if self.health.redis_works:
                    log.warning("%s", error)
                self.health.redis_works, self.health.ticket_due = False, None
            self.leases.has_room.wait(TICK_SECONDS)
            self.leases.has_room.clear()

    def _tick(self) -> None:
        busy = self.stage.busy_hosts()
        demand = self.leases.tick(busy or ())
        if busy is not None and not self.stopping_since:
            self.leases.tickets.meet(self.name, demand)
            if demand.claimable and self.celery.locked_out:
                self.leases.tickets.undeliverable.set()
        # Celery has been known to reconnect and then take nothing more.
        occupied = self.leases.held or self.enqueueing or self.stopping_since
        idle = demand.tickets and not (occupied or self.celery.locked_out or self.celery.paused)
        self.health.ticket_due = (self.health.ticket_due or time.monotonic()) if idle else None
