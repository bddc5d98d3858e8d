"""The fleet's second stage: crops from Redis, through colours and price, to stored records."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import cv2
import msgspec

from hangtag.pipeline.record import RecordBuilder
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Batch, Route
from hangtag.shared.ledger.key_value import cache_store_in
from hangtag.shared.records import Product, Record, Status, Versions
from hangtag.shared.settings import Settings
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import Kept, ResultStore
from hangtag.workers.books import Books
from hangtag.workers.health import Health
from hangtag.workers.leases import Leases, crash_verdict
from hangtag.workers.messages import classes_of, decode_message

log = logging.getLogger(__name__)

STORE_RETRY_SECONDS = 2  # boto3 has already tried three times in quick succession
# Its quote reads the rates and word lists that the first product would otherwise wait for.
WARM_UP = Product(id="", image_url="", title="tee", date="2026-01-01", currency="BRL", country="BR")


class CpuStage:
    slots = 1  # the work holds Python's lock, so more cores take more processes

    def __init__(self, settings: Settings, leases: Leases, health: Health) -> None:
        if not settings.results:
            raise HangtagError("set HANGTAG_RESULTS to s3://bucket/prefix or a folder")
        cv2.setNumThreads(1)
        self.leases, self.health = leases, health
        self.store = ResultStore(settings.results, write=True)
        self.cache = cache_store_in(leases.ledger, settings)
        self.books = Books(settings, leases.ledger)
        self.books.own.quote(WARM_UP)
        self.writer = PartWriter(self._write, self._retry)

    def take_batch(self) -> None:
        if self.writer.full or not (batch := self.leases.claim()):
            return
        try:
            with self.health.watch("appraise", len(batch.lines)):
                kept = self._records(batch)
        except BaseException:
            self.leases.drop(batch)
            raise
        # A batch counts as done only after its records are in the store.
        finish = partial(self._finish, batch, [record for record, _ in kept])
        self.writer.add(kept, finish, urgent=batch.last_of_job)

    def drain(self) -> None:
        with suppress(Exception):  # `_retry` has logged it, and the batches' leases will lapse
            self.writer.close()

    def _records(self, batch: Batch) -> list[Kept]:
        messages, pricer = list(map(decode_message, batch.lines)), self.books.of(batch)
        first = messages[0]  # one gpu worker made them all
        versions = Versions(
            segmenter=first.segmenter, classifier=first.classifier, book=pricer.version
        )
        build = RecordBuilder(
            batch.job, batch.spec.options, versions, classes_of(first.taxonomy), pricer, self.cache
        )
        if not batch.losses:
            return build([message.unpacked() for message in messages])
        kept = []
        for index, message in enumerate(messages):
            with self.leases.blaming(batch, index):
                verdict = crash_verdict(batch, index)
                kept += build([message.failed(verdict) if verdict else message.unpacked()])
        return kept

    def _write(self, kept: Sequence[Kept]) -> None:
        with metrics.STEP_SECONDS.labels("cpu", "store").time():
            self.store.write(kept)
        metrics.BATCH_SIZE.labels("cpu", "store").observe(len(kept))

    def _retry(self, error: Exception) -> bool:
        metrics.SERVICE_ERRORS.labels("results").inc()
        log.warning("cannot store records, and keeps trying: %s", error)
        return not self.leases.out_of_time.wait(STORE_RETRY_SECONDS)

    def _finish(self, batch: Batch, records: list[Record]) -> None:
        if self.leases.finish(batch, routes_of(records)):
            for record in records:
                metrics.PRODUCTS.labels("cpu", record.status).inc()
                metrics.LATENCY.observe(time.monotonic() - batch.enqueued)


def routes_of(records: list[Record]) -> list[tuple[Route, list[bytes]]]:
    """Failed products stay in Redis, for `hangtag retry`."""
    groups: dict[tuple[Status, str], list[Record]] = defaultdict(list)
    for record in records:
        groups[record.status, record.error.code if record.error else ""].append(record)
    return [
        (
            Route(status, len(group), cause=cause),
            [msgspec.json.encode(record.product) for record in group if cause],
        )
        for (status, cause), group in groups.items()
    ]
