"""The fleet's second stage: crops from Redis, through colours and price, to stored records.

A job without photos has only this stage, and its batches hold products.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import cv2
import msgspec
from msgspec.structs import replace

from hangtag.pipeline.record import RecordBuilder
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Batch, Route, Stage
from hangtag.shared.ledger.keeper import CheckpointKeeper
from hangtag.shared.ledger.key_value import cache_store_in
from hangtag.shared.records import Failure, Product, Record, Status, Versions, timestamp
from hangtag.shared.settings import Settings
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import Kept, ResultStore
from hangtag.workers.books import Books
from hangtag.workers.health import Health
from hangtag.workers.leases import Leases, Taken, crash_verdict
from hangtag.workers.messages import classes_of, decode_message, decode_product
from hangtag.workers.thumbnails import ThumbnailCheck

log = logging.getLogger(__name__)

# Its quote reads the rates and word lists that the first product would otherwise wait for.
WARM_UP = Product(id="", image_url="", title="tee", date="2026-01-01", currency="BRL", country="BR")


class CpuStage:
    slots = most_batches = 1  # the work holds Python's lock, so more cores take more processes

    def __init__(self, settings: Settings, leases: Leases, health: Health) -> None:
        if not settings.results:
            raise HangtagError("set HANGTAG_RESULTS to s3://bucket/prefix or a folder")
        cv2.setNumThreads(1)
        self.leases, self.health = leases, health
        self.store = ResultStore(settings.results, write=True)
        self.cache = cache_store_in(leases.ledger, settings)
        self.thumbnails = ThumbnailCheck(leases.ledger, self.store)
        self.books = Books(settings, leases.ledger)
        self.books.own.quote(WARM_UP)
        self.checkpoints = CheckpointKeeper(leases.ledger, settings.results)
        threading.Thread(target=self.checkpoints.follow, daemon=True).start()
        self.writer = PartWriter(self._write)
        self.unstored: dict[str, Exception] = {}  # by job, at the latest write
        self.one_at_a_time = threading.Lock()

    def busy_hosts(self) -> list[str] | None:
        return None if self.writer.full else []

    def take_batch(self) -> Taken | None:
        with self.one_at_a_time:
            if self.writer.full or not (batch := self.leases.claim()):
                return None
            try:
                with self.health.watch("appraise", len(batch.lines)):
                    work = self._from_text if batch.spec.options.no_photos else self._from_crops
                    products, kept = work(batch)
                replaced = self.leases.ledger.replaced(batch, products)
                lacking = self.thumbnails.lacking(kept)
            except BaseException:
                self.leases.drop(batch)
                raise
        # The newest record of an offer counts, so no worker's own clock may date one.
        time_taken = timestamp(batch.claimed)
        current = [
            (replace(record, processed_at=time_taken), extras)
            for line, (record, extras) in enumerate(kept)
            if not replaced[line] and line not in lacking
        ]
        records = [None if line in lacking else record for line, (record, _) in enumerate(kept)]
        # A batch counts as done only after its records are in the store.
        finish = partial(self._finish, batch, products, records)
        self.writer.add(current, finish, urgent=batch.last_of_job)
        return Taken(batch)

    def drain(self) -> None:
        self.writer.close()

    def _from_text(self, batch: Batch) -> tuple[list[Product], list[Kept]]:
        products = list(map(decode_product, batch.lines))
        build = TextRecordBuilder(batch.job, self.books.of(batch))
        if not batch.losses:
            return products, [(build(product), None) for product in products]
        kept: list[Kept] = []
        for index, product in enumerate(products):
            with self.leases.blaming(batch, index):
                verdict = crash_verdict(batch, index)
                error = Failure(verdict.code, verdict.message) if verdict else None
                kept.append((build(product, error), None))
        return products, kept

    def _from_crops(self, batch: Batch) -> tuple[list[Product], list[Kept]]:
        pricer, messages = self.books.of(batch), list(map(decode_message, batch.lines))
        products = [message.product for message in messages]
        first = messages[0]  # one gpu worker made them all
        versions = Versions(
            segmenter=first.segmenter, classifier=first.classifier, book=pricer.version
        )
        build = RecordBuilder(
            batch.job, batch.spec.options, versions, classes_of(first.taxonomy), pricer, self.cache
        )
        if not batch.losses:
            return products, build([message.unpacked() for message in messages])
        kept = []
        for index, message in enumerate(messages):
            with self.leases.blaming(batch, index):
                verdict = crash_verdict(batch, index)
                kept += build([message.failed(verdict) if verdict else message.unpacked()])
        return products, kept

    def _write(self, kept: Sequence[Kept]) -> None:
        """Job by job, so that one that cannot be stored costs the others nothing."""
        self.unstored = {}
        for job in dict.fromkeys(record.job for record, _ in kept):
            part = [one for one in kept if one[0].job == job]
            try:
                with metrics.STEP_SECONDS.labels("cpu", "store").time():
                    self.store.write(part)
                metrics.BATCH_SIZE.labels("cpu", "store").observe(len(part))
            except Exception as error:
                self.unstored[job] = error
                metrics.SERVICE_ERRORS.labels("results").inc()
                fields = {"fields": {"job": job}}
                log.warning("cannot store records, and keeps trying: %s", error, extra=fields)

    def _finish(self, batch: Batch, products: list[Product], records: list[Record | None]) -> None:
        if problem := self.unstored.get(batch.job):
            self.leases.hand_back(batch, problem)
            return
        # Before the job can be seen to end, as the store may know of products that Redis has lost.
        if not self.checkpoints.knows(batch):
            self.checkpoints.sync(batch.job)
        if self.leases.finish(batch, routes_of(batch, products, records)):
            for record in filter(None, records):
                metrics.PRODUCTS.labels("cpu", record.status).inc()
                metrics.LATENCY.observe(time.monotonic() - batch.enqueued)
            if batch.last_of_job:
                self.checkpoints.sync(batch.job)


def routes_of(
    batch: Batch, products: list[Product], records: list[Record | None]
) -> list[tuple[Route, list[bytes]]]:
    """Failed products stay in Redis, for `hangtag retry`. One with no record is redrawn."""
    groups: dict[tuple[Stage | Status, str], list[int]] = defaultdict(list)
    for line, record in enumerate(records):
        cause = record.error.code if record and record.error else ""
        groups[record.status if record else "gpu", cause].append(line)
    return [
        (
            batch.route(to, lines, cause=cause, redraw=to == "gpu"),
            [msgspec.json.encode(products[line]) for line in lines if cause or to == "gpu"],
        )
        for (to, cause), lines in groups.items()
    ]
