"""A worker process from start to exit."""

import logging
import os
import signal
import threading
import time

from celery.worker import state as celery_state
from prometheus_client import REGISTRY

from hangtag.shared import metrics
from hangtag.shared.ledger.client import Stage, Unavailable, key
from hangtag.shared.settings import Settings
from hangtag.workers.celery_app import celery_app
from hangtag.workers.cpu import CpuStage
from hangtag.workers.gpu import GpuStage
from hangtag.workers.health import Health
from hangtag.workers.leases import Leases

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25  # the longest that a due retry or a lapsed lease waits
PATIENCE_SECONDS = 20  # how long a stopping worker waits for an absent Redis or S3
STALLED = 70  # the exit status EX_SOFTWARE


class Worker:
    def __init__(self, stage: Stage, settings: Settings) -> None:
        self.name = stage
        self.health = Health(stage, settings.stall_seconds)
        self.leases = Leases(stage, settings)
        if settings.metrics_port is not None:
            REGISTRY.register(metrics.QueueCollector(self.leases.ledger))
            self.health.serve(settings.metrics_host, settings.metrics_port)
        kind = GpuStage if stage == "gpu" else CpuStage
        self.stage: GpuStage | CpuStage = kind(settings, self.leases, self.health)
        self.stopping_since: float | None = None

        def take_batch() -> None:
            self.health.ticket_due = None
            if self.stopping_since is None:
                self.stage.take_batch()

        self.app = celery_app(stage, settings.redis_url, take_batch)

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C, after which it finishes or hands back what it holds."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        threading.Thread(target=self._keep_house, daemon=True).start()
        self.health.ready = True
        log.info("ready", extra={"fields": {"stage": self.name}})
        while self.stopping_since is None:
            # Celery ends on some broker errors. The models and the leases outlast it.
            self.app.WorkController(
                pool_cls="threads",
                concurrency=self.stage.slots,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()
            if self.stopping_since is None:
                time.sleep(1)
        self.stage.drain()
        log.info("stopped", extra={"fields": {"stage": self.name}})

    def _stop(self, *_: object) -> None:
        self.stopping_since = self.stopping_since or time.monotonic()
        self.health.ready = False
        celery_state.should_stop = 0

    def _keep_house(self) -> None:
        reachable = True
        while True:
            if self.health.failure:
                log.critical("exiting: the GPU has failed: %s", self.health.failure)
                os._exit(STALLED)
            if step := self.health.stalled_step():
                # A thread cannot be stopped, and while this one lives the leases would too.
                log.critical("exiting: a step has stalled", extra={"fields": {"step": step}})
                os._exit(STALLED)
            if self.stopping_since and time.monotonic() - self.stopping_since > PATIENCE_SECONDS:
                self.leases.out_of_time.set()
            try:
                self.leases.tick()
                self._watch_consumer()
                if not reachable:
                    log.info("Redis is back")
                reachable = True
            except Unavailable as error:
                metrics.SERVICE_ERRORS.labels("redis").inc()
                if reachable:
                    log.warning("%s", error)
                reachable, self.health.ticket_due = False, None
            time.sleep(TICK_SECONDS)

    def _watch_consumer(self) -> None:
        """Celery has been known to reconnect and then take nothing more."""
        with self.leases.ledger.reaching() as client:
            idle = not (self.leases.held or self.stopping_since) and client.exists(key(self.name))
        self.health.ticket_due = (self.health.ticket_due or time.monotonic()) if idle else None
