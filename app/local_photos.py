"""Photos on one machine: a thread reads, downloads overlap, and each core takes batches."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from queue import Empty, SimpleQueue

from hangtag.engines.backends.dispatcher import EngineFailure
from hangtag.pipeline.garments import VisionOutcome
from hangtag.pipeline.photos import Downloader
from hangtag.pipeline.pool import BATCH, VisionPool, Watch, unwatched
from hangtag.pipeline.record import DetectedProduct, RecordBuilder
from hangtag.pipeline.vision_cache import IsStored
from hangtag.pricing.market_book import AnyPricer
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Product, ProductWithPhoto, Record, Versions
from hangtag.shared.settings import Settings
from hangtag.shared.storage.key_value import SqliteStore
from hangtag.shared.storage.results import Extras, Kept
from hangtag.warm_engines import load_engines, unload

OPEN_DOWNLOADS = 128  # hides a slow host, far below the usual limit of 1,024 open files
AHEAD = 4096  # how many records may wait for an earlier, slower one
POLL_SECONDS = 0.1  # how soon a failed write is noticed
VISION_CACHE_MB = 4000  # of disk: two million photos take 3,000, and a tenth is dropped at a time


class PhotoStages:
    """The stages from a product to its record, started. Any number of threads may share them."""

    def __init__(
        self, settings: Settings, downloader: Downloader, watch: Watch = unwatched
    ) -> None:
        self.settings, self.downloader, self.cache = settings, downloader, None
        self.closed = False
        self.pending: set[Future[Kept]] = set()
        self.failure: EngineFailure | None = None  # after one, the engines are of no more use
        # Each core has a batch in hand, and the next is on its way.
        self.open_downloads = threading.Semaphore(max(OPEN_DOWNLOADS, 2 * BATCH * settings.threads))
        with ExitStack() as stack:
            self.engines = stack.enter_context(closing(load_engines(settings)))
            if limit := settings.vision_cache_bytes(VISION_CACHE_MB):
                path = settings.writable_cache / "vision.sqlite"
                self.cache = stack.enter_context(closing(SqliteStore(path, limit)))
            self.pool = VisionPool(self.engines, settings.threads, self.cache, watch)
            stack.callback(downloader.close)
            stack.callback(self.pool.close)
            self.stack = stack.pop_all()

    def close(self) -> None:
        """Finishes the batches that are in the engines, and cancels the rest."""
        self.closed = True
        self.stack.close()
        for kept in self.pending.copy():
            kept.cancel()

    def builder(self, job: str, pricer: AnyPricer) -> RecordBuilder:
        versions = Versions(
            segmenter=self.engines.models.segmenter_version,
            classifier=self.engines.models.classifier_version,
            book=pricer.version,
        )
        options, classes = self.settings.options, self.engines.classes
        return RecordBuilder(job, options, versions, classes, pricer, self.cache)

    def submit(
        self,
        product: Product,
        build: RecordBuilder,
        position: int,
        preview: bool = False,
        is_stored: IsStored | None = None,
    ) -> Future[Kept]:
        """Blocks while many photos are open. The future's callbacks run on the pool's threads.

        `position` counts among the caller's own, so that one with few need not wait for another's.
        """
        kept: Future[Kept] = Future()

        def finish(outcome: Future[VisionOutcome]) -> None:
            try:
                (made,) = build([DetectedProduct(product, request.title, outcome.result())])
            except Exception as error:  # a future would only log it, and the caller wait for ever
                if isinstance(error, EngineFailure):
                    self.failure = error
                    unload()
                kept.set_exception(error)
            else:
                kept.set_result(made)

        asked, options = [(product, preview)], self.settings.options
        (request,) = self.pool.requests(asked, options, measure=True, is_stored=is_stored)
        if position:
            self.open_downloads.acquire()
            kept.add_done_callback(lambda _: self.open_downloads.release())
        self.pending.add(kept)
        kept.add_done_callback(self.pending.discard)
        if self.closed:
            kept.cancel()
            return kept
        if isinstance(product, ProductWithPhoto):
            download = self.downloader.given(product.photo)
        else:
            download = self.downloader.start(request.url, request.validator)
        self.pool.submit(download, request, min(position, OPEN_DOWNLOADS)).add_done_callback(finish)
        return kept


class PhotoRun:
    """`keep` gets each record as soon as it is made, and `check` raises to end the run."""

    def __init__(
        self,
        stages: PhotoStages,
        build: RecordBuilder,
        previews: int,
        keep: Callable[[Record, Extras | None], Record],
        check: Callable[[], None],
        is_stored: IsStored | None = None,
    ) -> None:
        self.stages, self.build, self.previews = stages, build, previews
        self.keep, self.check, self.is_stored = keep, check, is_stored
        self.stopping = threading.Event()
        self.ahead = threading.Semaphore(AHEAD)
        # Each position's record, and after the last one None, or what went wrong.
        self.finished: SimpleQueue[tuple[int, Record | Exception | None]] = SimpleQueue()

    def close(self) -> None:
        self.stopping.set()
        self.ahead.release()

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
                if self.stages.closed:
                    raise HangtagError("the Tagger was closed while it was in use") from None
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
                if self.stopping.is_set() or self.stages.closed:
                    return
                preview = position < self.previews
                kept = self.stages.submit(product, self.build, position, preview, self.is_stored)
                kept.add_done_callback(partial(self._finish, position))
                position += 1
            self.finished.put((position, None))
        except Exception as error:
            self.finished.put((position, error))

    def _finish(self, position: int, kept: Future[Kept]) -> None:
        try:
            if not kept.cancelled():
                self.finished.put((position, self.keep(*kept.result())))
        except Exception as error:
            self.finished.put((position, error))
