"""Times a worker's steps, and serves /metrics, /healthz and /readyz."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError


class Health:
    """Alive means that no step has stalled. An absent Redis or S3 is no reason to restart."""

    def __init__(self, stage: str, stall_seconds: float) -> None:
        self.stage, self.stall_seconds = stage, stall_seconds
        self.ready = False
        self.redis_works = True
        self.failure: str | None = None  # set when the worker can do no more
        self.running: dict[object, tuple[str, float]] = {}
        self.ticket_due: float | None = None  # since when a free slot has had a ticket waiting

    @contextmanager
    def watch(self, step: str, products: int) -> Iterator[None]:
        handle, started = object(), time.monotonic()
        self.running[handle] = step, started
        try:
            yield
        finally:
            del self.running[handle]
            metrics.STEP_SECONDS.labels(self.stage, step).observe(time.monotonic() - started)
            metrics.BATCH_SIZE.labels(self.stage, step).observe(products)

    def stalled_step(self) -> str | None:
        steps = list(self.running.values())
        if self.ticket_due is not None:
            steps.append(("consume", self.ticket_due))
        limit = time.monotonic() - self.stall_seconds
        return next((step for step, started in steps if started < limit), None)

    def serve(self, host: str, port: int) -> None:
        scrape = make_wsgi_app()

        def application(request: dict[str, Any], respond: Any) -> Iterable[bytes]:
            checks = {
                "/healthz": not self.stalled_step(),
                "/readyz": self.ready and self.redis_works,
            }
            if (good := checks.get(request["PATH_INFO"])) is None:
                return scrape(request, respond)  # type: ignore[no-any-return]
            respond("200 OK" if good else "503 Service Unavailable", [])
            return [b"ok\n" if good else b"no\n"]

        try:
            server = make_server(host, port, application, ThreadingWSGIServer, QuietHandler)
        except OSError as error:
            raise HangtagError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        threading.Thread(target=server.serve_forever, daemon=True).start()


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass
