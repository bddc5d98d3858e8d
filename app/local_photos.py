"""Photos on one machine: a thread reads, downloads overlap, and each core takes batches."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue

from hangtag.engines.loading import load_engines
from hangtag.pipeline.garments import VisionOutcome
from hangtag.pipeline.photos import Downloader
from hangtag.pipeline.pool import BATCH, VisionPool
from hangtag.pipeline.record import DetectedProduct, RecordBuilder
from hangtag.pricing.market_book import AnyPricer
from hangtag.shared.records import Product, Record, Versions
from hangtag.shared.settings import Settings
from hangtag.shared.storage.key_value import SqliteStore
from hangtag.shared.storage.results import Extras

OPEN_DOWNLOADS = 128  # hides a slow host, far below the usual limit of 1,024 open files
AHEAD = 4096  # how many records may wait for an earlier, slower one
POLL_SECONDS = 0.1  # how soon a failed write is noticed
VISION_CACHE_MB = 4000  # of disk: two million photos take 3,000, and a tenth is dropped at a time


class PhotoRun:
    """`keep` gets each record as soon as it is made, and `check` raises to end the run."""

    def __init__(
        self,
        settings: Settings,
        downloader: Downloader,
        keep: Callable[[Record, Extras | None], Record],
        check: Callable[[], None],
    ) -> None:
        self.settings, self.downloader, self.keep, self.check = settings, downloader, keep, check
        self.stack = ExitStack()
        self.stopping = threading.Event()
        # Each core has a batch in hand, and the next is on its way.
        self.open_downloads = threading.Semaphore(max(OPEN_DOWNLOADS, 2 * BATCH * settings.threads))
        self.ahead = threading.Semaphore(AHEAD)
        # Each position's record, and after the last one None, or what went wrong.
        self.finished: SimpleQueue[tuple[int, Record | Exception | None]] = SimpleQueue()

    def start(self, job: str, pricer: AnyPricer) -> None:
        settings, stack, cache = self.settings, self.stack, None
        engines = stack.enter_context(closing(load_engines(settings)))
        self.backend = engines.backend
        if limit := settings.vision_cache_bytes(VISION_CACHE_MB):
            path = settings.writable_cache / "vision.sqlite"
            cache = stack.enter_context(closing(SqliteStore(path, limit)))
        self.pool = VisionPool(engines, settings.threads, cache)
        stack.callback(self.downloader.close)
        stack.callback(self.pool.close)
        versions = Versions(
            segmenter=engines.models.segmenter_version,
            classifier=engines.models.classifier_version,
            book=pricer.version,
        )
        self.build = RecordBuilder(job, settings.options, versions, engines.classes, pricer, cache)

    def close(self) -> None:
        self.stopping.set()
        self.ahead.release()
        self.open_downloads.release()
        self.stack.close()

    def records(self, products: Iterator[Product]) -> Iterator[Record]:
        """In the order of the products."""
        threading.Thread(target=self._read, args=[products], daemon=True).start()
        waiting: dict[int, Record | Exception | None] = {}
        position = 0
        while True:
            self.check()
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

    def _read(self, products: Iterator[Product]) -> None:
        position = 0
        try:
            for product in products:
                self.ahead.acquire()
                if self.stopping.is_set():
                    return
                self._download(position, product)
                position += 1
            self.finished.put((position, None))
        except Exception as error:
            self.finished.put((position, error))

    def _download(self, position: int, product: Product) -> None:
        def finish(outcome: Future[VisionOutcome]) -> None:
            self.open_downloads.release()
            try:
                (kept,) = self.build([DetectedProduct(product, request.title, outcome.result())])
                self.finished.put((position, self.keep(*kept)))
            except Exception as error:  # a future would only log it, and the run wait for ever
                self.finished.put((position, error))

        self.open_downloads.acquire()
        if not self.stopping.is_set():
            preview = bool(self.settings.results) and position < self.settings.preview_limit
            asked = [(product, preview)]
            (request,) = self.pool.requests(asked, self.settings.options, measure=True)
            download = self.downloader.start(request.url, request.validator)
            self.pool.submit(download, request).add_done_callback(finish)
