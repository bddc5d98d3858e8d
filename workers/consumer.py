"""Runs Celery's worker in this process, and decides how many tasks it takes at once."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from celery import bootsteps
from celery.worker.consumer import Consumer, Control

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Stage, key

RETRY_SECONDS = 0.5  # about what a Redis restart takes


class CeleryWorker:
    """It takes tasks for its `slots`. A task that only waits on downloads gives its slot up."""

    def __init__(
        self, app: Any, stage: Stage, slots: int, threads: int, check_redis: Callable[[], None]
    ) -> None:
        self.app, self.stage, self.slots, self.threads = app, stage, slots, threads
        self.check_redis = check_redis
        self.consumer: Any = None  # while it is connected
        self.locked_out = False  # Redis takes no writes, without which Celery cannot connect
        self.closing = False  # Celery is waiting for its tasks to end
        self.stopping = threading.Event()
        self.without_slot: set[int] = set()
        worker = self

        class Connected(bootsteps.StartStopStep):  # type: ignore[misc]
            requires = (Control,)

            def start(self, consumer: Any) -> None:
                worker.consumer, worker.closing = consumer, False
                worker._set_prefetch()

            def stop(self, _: Any) -> None:
                worker.consumer = None

            shutdown = stop

            def close(self, _: Any) -> None:
                worker.closing = True

        class PatientConsumer(Consumer):  # type: ignore[misc]
            def connect(self) -> Any:
                worker._wait_for_redis()
                return super().connect()

        # While Redis is full, Kombu would warn with a traceback every second.
        logging.getLogger("kombu.transport.redis").setLevel(logging.ERROR)
        self.consumer_class = PatientConsumer
        app.steps["consumer"].add(Connected)
        app.set_default()  # the pool's threads look tasks up there

    @property
    def paused(self) -> bool:
        """By an operator's `cancel_consumer`."""
        tasks = getattr(self.consumer, "task_consumer", None)
        return bool(tasks and not tasks.consuming_from(key(self.stage)))

    def run(self) -> None:
        """Until it is told to stop, by a signal or by Celery's `shutdown`."""
        while not self.stopping.is_set():
            controller = self.app.WorkController(
                hostname=f"{self.stage}-{os.getpid()}@{socket.gethostname()}",
                pool_cls="threads",
                consumer_cls=self.consumer_class,
                concurrency=self.threads,
                without_gossip=True,
                without_mingle=True,
            )
            controller.start()
            if controller.exitcode == 0:
                return
            # Celery ends on some broker errors. The models and the leases outlast it.
            time.sleep(RETRY_SECONDS)

    @contextmanager
    def slot_given_up(self) -> Iterator[None]:
        self.without_slot.add(threading.get_ident())
        self._soon()
        try:
            yield
        finally:
            self.without_slot.remove(threading.get_ident())
            self._soon()

    def _soon(self) -> None:
        if consumer := self.consumer:
            consumer.call_soon(self._set_prefetch)

    def _set_prefetch(self) -> None:
        if consumer := self.consumer:
            consumer.qos.value = self.slots + len(self.without_slot)
            consumer.qos.update()

    def _wait_for_redis(self) -> None:
        """Celery itself would try several times a second, and log each."""
        while not self.stopping.is_set():
            with suppress(HangtagError):
                self.check_redis()
                self.locked_out = False
                return
            self.locked_out = True
            time.sleep(RETRY_SECONDS)
        raise SystemExit(0)
