"""The pipeline on one machine: a thread reads, downloads overlap, and each core takes batches."""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from itertools import chain
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from hangtag.books import choose_pricer
from hangtag.engines.loading import load_engines
from hangtag.pipeline.garments import VisionOutcome
from hangtag.pipeline.photos import Downloader
from hangtag.pipeline.pool import BATCH, VisionPool
from hangtag.pipeline.record import DetectedProduct, RecordBuilder
from hangtag.pricing.quotes import repriced
from hangtag.shared.records import Product, Record, Versions, timestamp
from hangtag.shared.settings import Settings
from hangtag.shared.storage.key_value import SqliteStore
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import ResultStore, check_job_name
from hangtag.shared.storage.scratch import KeySet

OPEN_DOWNLOADS = 128  # hides a slow host, far below the usual limit of 1,024 open files
AHEAD = 4096  # how many records may wait for an earlier, slower one
POLL_SECONDS = 0.1  # how soon a failed write is noticed


class LocalRun:
    """Iterating gives one record for each offer, in the order of the input."""

    def __init__(
        self, products: Iterator[Product], settings: Settings, job: str, live: bool
    ) -> None:
        """`live` products are priced as they come, so the book cannot learn from them."""
        self.settings, self.job = settings, check_job_name(job)
        self.downloader = Downloader(settings)
        self.store = ResultStore(settings.results, write=True) if settings.results else None
        self.products, self.pricer = choose_pricer(products, live, settings)
        self.skipped: Counter[str] = Counter()
        self.repriced = 0

        self.stopping = threading.Event()
        self.open_downloads = threading.Semaphore(max(OPEN_DOWNLOADS, BATCH * settings.threads))
        self.ahead = threading.Semaphore(AHEAD)
        # Each position's record, and after the last one None, or what went wrong.
        self.finished: SimpleQueue[tuple[int, Record | Exception | None]] = SimpleQueue()

    def __iter__(self) -> Generator[Record]:
        # The first product is read before the models are, so that a bad feed is reported at once.
        if (first := next(self.products, None)) is None:
            return
        with ExitStack() as stack:
            engines = stack.enter_context(closing(load_engines(self.settings)))
            self.backend, cache = engines.backend, None
            if limit := self.settings.vision_cache_bytes:
                path = self.settings.writable_cache / "vision.sqlite"
                cache = stack.enter_context(closing(SqliteStore(path, limit)))
            self.writer = self.store and stack.enter_context(closing(PartWriter(self.store.write)))
            self.pool = VisionPool(engines, self.settings.threads, cache)
            self.versions = Versions(
                segmenter=engines.models.segmenter_version,
                classifier=engines.models.classifier_version,
                book=self.pricer.version,
            )
            self.build = RecordBuilder(
                self.job, self.settings.options, self.versions, engines.classes, self.pricer, cache
            )
            stack.callback(self.downloader.close)
            stack.callback(self.pool.close)
            stack.callback(self._stop)
            products = chain([first], self.products)
            threading.Thread(target=self._read, args=[products], daemon=True).start()
            yield from self._in_order()

    def _stop(self) -> None:
        self.stopping.set()
        self.ahead.release()
        self.open_downloads.release()

    def _in_order(self) -> Iterator[Record]:
        waiting: dict[int, Record | Exception | None] = {}
        position = 0
        while True:
            if self.writer:
                self.writer.check()
            try:
                waiting.update([self.finished.get(timeout=POLL_SECONDS)])
            except Empty:
                continue
            while position in waiting:
                if (outcome := waiting.pop(position)) is None:
                    return
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
                position += 1
                self.ahead.release()

    def _still_holds(self, record: Record, product: Product) -> bool:
        """But for its price, which needs no photo."""
        models = replace(record.versions, book=self.versions.book)
        asked = (product.unsigned, self.settings.options, self.versions)
        return record.status != "failed" and (record.product, record.options, models) == asked

    def _with_this_book(self, record: Record) -> Record:
        if self.writer and record.versions != self.versions:
            record = repriced(self.pricer, record, record.product)
            self.writer.add([(record := replace(record, processed_at=timestamp()), None)])
            self.repriced += 1
        return record

    def _read(self, products: Iterator[Product]) -> None:
        position = 0
        try:
            with ExitStack() as stack:
                offers = stack.enter_context(closing(KeySet()))
                stored = self.store and stack.enter_context(closing(self.store.newest(self.job)))
                for product in products:
                    offer = product.offer
                    if not offers.add(offer):
                        self.skipped["repeated in the input"] += 1
                        continue
                    self.ahead.acquire()
                    if self.stopping.is_set():
                        return
                    if stored and (old := stored.get(offer)) and self._still_holds(old, product):
                        self.skipped["already done"] += 1
                        self.finished.put((position, self._with_this_book(old)))
                    else:
                        self._download(position, product)
                    position += 1
            self.finished.put((position, None))
        except Exception as error:
            self.finished.put((position, error))

    def _download(self, position: int, product: Product) -> None:
        def finish(outcome: Future[VisionOutcome]) -> None:
            self.open_downloads.release()
            try:
                kept = self.build([DetectedProduct(product, request.title, outcome.result())])
                if self.writer:
                    self.writer.add(kept)
                self.finished.put((position, kept[0][0]))
            except Exception as error:  # a future would only log it, and the run wait for ever
                self.finished.put((position, error))

        self.open_downloads.acquire()
        if not self.stopping.is_set():
            preview = self.writer is not None and position < self.settings.preview_limit
            (request,) = self.pool.requests([(product, preview)], self.settings.options)
            download = self.downloader.start(request.url, request.validator)
            self.pool.submit(download, request).add_done_callback(finish)
