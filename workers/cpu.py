"""The fleet's second stage: parcels from Redis, through colours and price, to stored records."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import nullcontext

import cv2
import msgspec

from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger import Batch, Part
from hangtag.shared.records import Record, Status, Versions
from hangtag.shared.redis_shelf import shelf_in
from hangtag.shared.settings import Settings
from hangtag.shared.store import PART_RECORDS, PART_SECONDS, Kept, ResultStore
from hangtag.workers.appraisal import appraise, measured
from hangtag.workers.books import Books
from hangtag.workers.health import Health
from hangtag.workers.leases import Leases, crash_verdict
from hangtag.workers.parcels import classes_of, unpack
from hangtag.workers.recall import keep
from hangtag.workers.vision import Seen

log = logging.getLogger(__name__)

MAX_UNSTORED = 3 * PART_RECORDS
SHORTEST_GAP_SECONDS = 0.25  # between parts, when products trickle in one by one
STORE_RETRY_SECONDS = 2


class CpuStage:
    slots = 1  # the work holds Python's lock, so more cores take more processes

    def __init__(self, settings: Settings, leases: Leases, health: Health) -> None:
        if not settings.results:
            raise HangtagError("set HANGTAG_RESULTS to s3://bucket/prefix or a folder")
        cv2.setNumThreads(1)
        self.leases, self.health = leases, health
        self.store = ResultStore(settings.results, write=True)
        self.shelf = shelf_in(leases.ledger, settings)
        self.books = Books(settings, leases.ledger)
        self.books.own.warm_up()
        self.unstored: list[tuple[Batch, list[Kept]]] = []
        self.changed = threading.Condition()
        self.draining = False
        self.writer = threading.Thread(target=self._write_parts, daemon=True)
        self.writer.start()

    def take_batch(self) -> None:
        if self._unstored_records() >= MAX_UNSTORED or not (batch := self.leases.claim()):
            return
        try:
            with self.health.watch("appraise", len(batch.lines)):
                made = [self._record(batch, index) for index in range(len(batch.lines))]
            keep(self.shelf, (seen for _, seen in made))
            records = [kept for kept, _ in made]
        except BaseException:
            self.leases.drop(batch)
            raise
        with self.changed:
            self.unstored.append((batch, records))
            self.changed.notify()

    def drain(self) -> None:
        with self.changed:
            self.draining = True
            self.changed.notify()
        self.writer.join()

    def _record(self, batch: Batch, index: int) -> tuple[Kept, Seen]:
        parcel, book = unpack(batch.lines[index]), self.books.of(batch)
        versions = Versions(
            segmenter=parcel.segmenter, classifier=parcel.classifier, book=book.version
        )
        with self.leases.blaming(batch, index) if batch.losses else nullcontext():
            seen = crash_verdict(batch, index) or measured(parcel.seen(), batch.spec.options)
            record = appraise(
                parcel.product,
                seen,
                classes_of(parcel.taxonomy),
                book,
                batch.job,
                batch.spec.options,
                versions,
            )
        return (record, parcel.preview), seen

    def _unstored_records(self) -> int:
        return sum(len(records) for _, records in self.unstored)

    def _is_due(self) -> bool:
        awaited = any(batch.last_of_job for batch, _ in self.unstored)
        return self.draining or awaited or self._unstored_records() >= PART_RECORDS

    def _write_parts(self) -> None:
        while self.unstored or not self.draining:
            with self.changed:
                self.changed.wait_for(lambda: self.unstored or self.draining)
                self.changed.wait_for(self._is_due, PART_SECONDS)
                taken = self.unstored[:]
            try:
                self._store(taken)
            except Exception as error:
                metrics.SERVICE_ERRORS.labels("results").inc()
                log.warning("cannot store records, and keeps trying: %s", error)
                if self.leases.out_of_time.wait(STORE_RETRY_SECONDS):
                    return
            else:
                with self.changed:
                    del self.unstored[: len(taken)]
                    self.changed.wait_for(
                        lambda: self.draining or self._unstored_records() >= PART_RECORDS,
                        SHORTEST_GAP_SECONDS,
                    )

    def _store(self, taken: list[tuple[Batch, list[Kept]]]) -> None:
        """A batch counts as done only after its records are in the store."""
        if not (everything := [one for _, kept in taken for one in kept]):
            return
        with metrics.STEP_SECONDS.labels("cpu", "store").time():
            self.store.write(everything)
        metrics.BATCH_SIZE.labels("cpu", "store").observe(len(everything))
        for batch, kept in taken:
            records = [record for record, _ in kept]
            if self.leases.finish(batch, parts_of(records)):
                for record in records:
                    metrics.PRODUCTS.labels("cpu", record.status).inc()
                    metrics.LATENCY.observe(time.monotonic() - batch.enqueued)


def parts_of(records: list[Record]) -> list[tuple[Part, list[bytes]]]:
    """Failed products stay in Redis, for `hangtag retry`."""
    groups: dict[tuple[Status, str], list[Record]] = defaultdict(list)
    for record in records:
        groups[record.status, record.error.code if record.error else ""].append(record)
    return [
        (
            Part(status, len(group), cause=cause),
            [msgspec.json.encode(record.product) for record in group if cause],
        )
        for (status, cause), group in groups.items()
    ]
