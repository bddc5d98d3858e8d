"""Buffers records into parts, for `hangtag run` and the workers alike."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

PART_RECORDS = 1000  # S3 bills by the request
PART_SECONDS = 5.0  # the longest that a finished record stays out of sight
MAX_BUFFERED = 3 * PART_RECORDS  # one part being written, and room for a slow store
SHORTEST_GAP_SECONDS = 0.25  # between parts, when urgent records trickle in one by one


class Pending[Item](NamedTuple):
    records: Sequence[Item]
    on_stored: Callable[[], None]
    urgent: bool


class PartWriter[Item]:
    """Takes records from any thread, and writes them from one of its own.

    After a failed write, `check` and `close` raise.
    """

    def __init__(self, write: Callable[[Sequence[Item]], object]) -> None:
        self.write = write
        self.pending: list[Pending[Item]] = []
        self.buffered = 0
        self.closing = False
        self.failure: Exception | None = None
        self.changed = threading.Condition()
        self.thread = threading.Thread(target=self._write_parts, name="parts", daemon=True)
        self.thread.start()

    @property
    def full(self) -> bool:
        return self.buffered >= MAX_BUFFERED

    def add(
        self,
        records: Sequence[Item],
        on_stored: Callable[[], None] = lambda: None,
        urgent: bool = False,
    ) -> None:
        """Waits while it is full. `urgent` records do not wait for others to fill their part."""
        with self.changed:
            self.changed.wait_for(lambda: self.failure or not self.full)
            self.pending.append(Pending(records, on_stored, urgent))
            self.buffered += len(records)
            if urgent or len(self.pending) == 1 or self._must_write():
                self.changed.notify_all()

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def close(self) -> None:
        """Returns once everything is stored."""
        with self.changed:
            self.closing = True
            self.changed.notify_all()
        self.thread.join()
        self.check()

    def _must_write(self) -> bool:
        return self.closing or self.buffered >= PART_RECORDS

    def _next_part(self) -> list[Pending[Item]]:
        with self.changed:
            self.changed.wait_for(lambda: self.pending or self.closing)
            self.changed.wait_for(
                lambda: self._must_write() or any(one.urgent for one in self.pending), PART_SECONDS
            )
            return self.pending[:]

    def _write_parts(self) -> None:
        while taken := self._next_part():
            try:
                self.write(records := [kept for one in taken for kept in one.records])
                for one in taken:
                    one.on_stored()
            except Exception as error:
                with self.changed:
                    self.failure = error
                    self.changed.notify_all()
                return
            with self.changed:
                del self.pending[: len(taken)]
                self.buffered -= len(records)
                self.changed.notify_all()
                self.changed.wait_for(self._must_write, SHORTEST_GAP_SECONDS)
