"""The pipeline on one machine: a thread reads, downloads overlap, and each core takes batches."""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from itertools import chain
from queue import Empty, SimpleQueue

from hangtag.engines.loading import load_engines
from hangtag.pricing.book import PriceBook
from hangtag.pricing.pricer import Pricer
from hangtag.shared.records import Product, Record, Versions
from hangtag.shared.settings import Settings
from hangtag.shared.shelves import FileShelf
from hangtag.shared.store import PartWriter, ResultStore, SeenKeys, check_job_name
from hangtag.workers.appraisal import appraise, measured
from hangtag.workers.downloads import Downloader
from hangtag.workers.pool import BATCH, VisionPool
from hangtag.workers.recall import keep
from hangtag.workers.vision import Seen

OPEN_DOWNLOADS = 128
AHEAD = 4096  # how many records may wait for an earlier, slower one
POLL_SECONDS = 0.1


class LocalRun:
    """Iterating gives one record for each offer, in the order of the input."""

    def __init__(self, products: Iterator[Product], settings: Settings, job: str) -> None:
        self.products, self.settings, self.job = products, settings, check_job_name(job)
        self.pricer = Pricer(PriceBook.load(settings.book))
        self.downloader = Downloader(settings)
        self.store = ResultStore(settings.results, write=True) if settings.results else None
        self.writer = PartWriter(self.store) if self.store else None
        self.skipped: Counter[str] = Counter()

        self.stopping = threading.Event()
        self.open_downloads = threading.Semaphore(max(OPEN_DOWNLOADS, BATCH * settings.threads))
        self.ahead = threading.Semaphore(AHEAD)
        # Each position's record, and after the last one None, or what went wrong with the input.
        self.finished: SimpleQueue[tuple[int, Record | Exception | None]] = SimpleQueue()

    def __iter__(self) -> Generator[Record]:
        # The first product is read before the models are, so that a bad feed is reported at once.
        if (first := next(self.products, None)) is None:
            return
        with ExitStack() as stack:
            engines = stack.enter_context(closing(load_engines(self.settings)))
            self.shelf, self.backend = None, engines.backend
            if limit := self.settings.vision_cache_bytes:
                path = self.settings.writable_cache / "vision.sqlite"
                self.shelf = stack.enter_context(closing(FileShelf(path, limit)))
            self.pool = VisionPool(engines, self.settings.threads, self.shelf)
            self.classes, models = engines.classes, engines.models
            self.versions = Versions(
                segmenter=models.segmenter_version,
                classifier=models.classifier_version,
                book=self.pricer.version,
            )
            if self.writer:
                stack.callback(self.writer.flush)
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
                self.writer.flush(only_if_due=True)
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
        asked = (product, self.settings.options, self.versions)
        return (
            record.status != "failed" and (record.product, record.options, record.versions) == asked
        )

    def _read(self, products: Iterator[Product]) -> None:
        position = 0
        try:
            with ExitStack() as stack:
                seen = stack.enter_context(closing(SeenKeys()))
                stored = self.store and stack.enter_context(closing(self.store.newest(self.job)))
                for product in products:
                    offer = product.offer
                    if not seen.add(offer):
                        self.skipped["repeated in the input"] += 1
                        continue
                    self.ahead.acquire()
                    if self.stopping.is_set():
                        return
                    if stored and (old := stored.get(offer)) and self._still_holds(old, product):
                        self.skipped["already done"] += 1
                        self.finished.put((position, old))
                    else:
                        self._download(position, product)
                    position += 1
            self.finished.put((position, None))
        except Exception as error:
            self.finished.put((position, error))

    def _download(self, position: int, product: Product) -> None:
        def finish(seen: Future[Seen]) -> None:
            self.open_downloads.release()
            if isinstance(failure := seen.exception(), Exception):
                self.finished.put((position, failure))
                return
            scene = measured(seen.result(), options)
            keep(self.shelf, [scene])
            record = appraise(
                product, scene, self.classes, self.pricer, self.job, options, self.versions
            )
            if self.writer:
                self.writer.add(record, getattr(scene, "preview", None))
            self.finished.put((position, record))

        options = self.settings.options
        self.open_downloads.acquire()
        if not self.stopping.is_set():
            preview = self.writer is not None and position < self.settings.preview_limit
            (errand,) = self.pool.errands([(product, preview)], options)
            download = self.downloader.start(errand.url, errand.stamp)
            self.pool.submit(download, errand).add_done_callback(finish)
