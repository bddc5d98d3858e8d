"""The pipeline on one machine: a thread reads, downloads overlap, and each core takes batches."""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from queue import Empty, SimpleQueue

import cv2

from hangtag.engines.loading import load_engines
from hangtag.pricing.book import PriceBook
from hangtag.shared.records import Product, Record
from hangtag.shared.settings import Settings
from hangtag.shared.store import PartWriter, ResultStore, check_job_name, scratch_database
from hangtag.workers.appraisal import appraise, versions_of
from hangtag.workers.downloads import Download, Downloader, picture_of
from hangtag.workers.vision import see

BATCH = 8
OPEN_DOWNLOADS = 128
AHEAD = 4096  # how many records may wait for an earlier, slower one
POLL_SECONDS = 0.1


class LocalRun:
    """Iterating gives one record for each offer, in the order of the input."""

    def __init__(self, products: Iterator[Product], settings: Settings, job: str) -> None:
        self.products, self.settings, self.job = products, settings, check_job_name(job)
        self.book = PriceBook.load(settings.book)
        self.versions = versions_of(self.book)
        self.downloader = Downloader(settings)
        self.store = ResultStore(settings.results, write=True) if settings.results else None
        self.writer = PartWriter(self.store) if self.store else None
        self.skipped: Counter[str] = Counter()

        self.stopping = threading.Event()
        self.open_downloads = threading.Semaphore(max(OPEN_DOWNLOADS, BATCH * settings.threads))
        self.ahead = threading.Semaphore(AHEAD)
        self.ready: SimpleQueue[tuple[int, Product, Download] | None] = SimpleQueue()
        # Each position's record, and after the last one None, or what went wrong with the input.
        self.finished: SimpleQueue[tuple[int, Record | Exception | None]] = SimpleQueue()

    def __iter__(self) -> Generator[Record, None, None]:
        # The first product is read before the models are, so that a bad feed is reported at once.
        if (first := next(self.products, None)) is None:
            return
        cv2.setNumThreads(1)
        self.engines = load_engines(self.settings)
        with ExitStack() as stack:
            if self.writer:
                stack.callback(self.writer.flush)
            stack.callback(self.downloader.close)
            for _ in range(self.settings.threads):
                thread = threading.Thread(target=self._work, daemon=True)
                thread.start()
                stack.callback(thread.join)
            stack.callback(self._stop)
            products = chain([first], self.products)
            threading.Thread(target=self._read, args=[products], daemon=True).start()
            yield from self._in_order()

    def _stop(self) -> None:
        self.stopping.set()
        self.ahead.release()
        self.open_downloads.release()
        for _ in range(self.settings.threads):
            self.ready.put(None)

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
                seen = scratch_database("create table offers (key text primary key) without rowid")
                stack.callback(seen.close)
                stored = self.store and stack.enter_context(closing(self.store.newest(self.job)))
                for product in products:
                    offer = product.offer
                    if not seen.execute(
                        "insert or ignore into offers values (?)", [offer]
                    ).rowcount:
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
        self.open_downloads.acquire()
        if not self.stopping.is_set():
            download = self.downloader.start(product.image_url)
            download.add_done_callback(lambda _: self.ready.put((position, product, download)))

    def _work(self) -> None:
        while (first := self.ready.get()) and not self.stopping.is_set():
            batch = [first]
            # A short queue is shared out, so that no core idles while another has a full batch.
            size = min(BATCH, 1 + self.ready.qsize() // self.settings.threads)
            try:
                while len(batch) < size and (more := self.ready.get_nowait()):
                    batch.append(more)
            except Empty:
                pass
            pictures = [picture_of(download) for _, _, download in batch]
            self.open_downloads.release(len(batch))
            outcomes = see(self.engines, pictures, [self.settings.masks] * len(batch))
            for (position, product, _), seen in zip(batch, outcomes, strict=True):
                options = self.settings.options
                record = appraise(product, seen, self.book, self.job, options, self.versions)
                if self.writer:
                    self.writer.add(record)
                self.finished.put((position, record))
            if self.stopping.is_set():
                return
