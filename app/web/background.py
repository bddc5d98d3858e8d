"""Something slow to make, which a server makes while it already answers."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Literal

from hangtag.shared.errors import HangtagError

log = logging.getLogger(__name__)

State = Literal["unused", "loading", "ready", "failed"]
REST = 10  # times as long as the last try took, so that trying takes a tenth of a core at most
LONGEST_REST_SECONDS = 600  # a download that timed out may have taken minutes


class Background[T]:
    """`make` gets the last value, if any. It is called again `seconds` later, when next needed.

    Meanwhile the last value is given, and it stays if `make` fails.
    """

    def __init__(self, name: str, make: Callable[[T | None], T], seconds: float) -> None:
        self.name, self.make, self.seconds = name, make, seconds
        self.lock = threading.Lock()
        self.value: T | None = None
        self.latest: Future[T] | None = None
        self.due = 0.0

    @property
    def state(self) -> State:
        if self.value is not None:
            return "ready"
        return "unused" if self.latest is None else "failed" if self.latest.done() else "loading"

    def start(self) -> Future[T]:
        with self.lock:
            if self.latest is None or (self.latest.done() and time.monotonic() >= self.due):
                self.latest = Future()
                # A daemon, so that Ctrl-C does not wait for a download.
                threading.Thread(target=self._make, args=[self.latest], daemon=True).start()
            return self.latest

    def get(self, fresh: bool = False) -> T:
        """Waits for the first value, or if `fresh` for any that is due. Raises if there is none."""
        latest = self.start()
        if fresh:
            wait([latest])
        return latest.result() if (value := self.value) is None else value

    def _make(self, future: Future[T]) -> None:
        started = time.monotonic()
        try:
            self.value = self.make(self.value)
        except Exception as error:
            expected = isinstance(error, HangtagError)
            log.warning("cannot load the %s: %s", self.name, error, exc_info=not expected)
            self._rest(started)
            future.set_exception(HangtagError(f"cannot load the {self.name}: {error}"))
        else:
            self._rest(started)
            future.set_result(self.value)

    def _rest(self, started: float) -> None:
        now = time.monotonic()
        self.due = now + max(self.seconds, min(REST * (now - started), LONGEST_REST_SECONDS))
