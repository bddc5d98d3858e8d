"""Tickets: Celery tasks that make a worker claim the next batch.

Any ticket fits any batch, so losing one loses nothing. One waits whenever a batch does.
"""

import logging
import threading
from contextlib import suppress
from typing import Any

from hangtag.shared.ledger.client import Demand, Stage, key
from hangtag.workers.celery_app import STAGE_TASKS, make_app

log = logging.getLogger(__name__)


class Tickets:
    def __init__(self, stage: Stage, redis_url: str) -> None:
        self.stage, self.app = stage, make_app(redis_url, *map(key, STAGE_TASKS))
        self.connection: Any = None
        self.failing = False
        self.lock = threading.Lock()
        # Set when a batch waits and Celery cannot bring its ticket, as when Redis is full.
        self.undeliverable = threading.Event()
        # Celery imports on first use, and two threads that do so at once can deadlock.
        self._send(stage)
        self.app.AsyncResult("none")  # the rest of them, if Redis has refused the ticket

    def meet(self, stage: Stage, demand: Demand) -> None:
        wanted = demand.claimable and not demand.tickets
        if wanted and not self._send(stage) and stage == self.stage:
            self.undeliverable.set()

    def _send(self, stage: Stage) -> bool:
        with self.lock:
            try:
                self.connection = self.connection or self.app.connection_for_write(
                    transport_options={"max_retries": 0}
                )
                self.app.send_task(
                    STAGE_TASKS[stage],
                    queue=key(stage),
                    connection=self.connection,
                    retry=False,
                    ignore_result=True,
                )
            except Exception as error:  # Kombu's, or its Redis client's
                if not self.failing:
                    log.warning("Redis takes no Celery task for now: %s", error)
                self.failing = True
                # After a failover, only a new connection leads to the primary.
                with suppress(Exception):
                    self.connection.release()
                self.connection = None
                return False
            self.failing = False
        return True
