"""Threads that take photos as their downloads end, and run them through the engines in batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import count, repeat
from queue import Empty, PriorityQueue

import cv2

from hangtag.engines.loading import Engines
from hangtag.pipeline.garments import VisionOptions, VisionOutcome, find_garments
from hangtag.pipeline.photos import Download, picture_of
from hangtag.pipeline.processes import VisionProcess
from hangtag.pipeline.titles import shortcut_superclass, title_category
from hangtag.pipeline.vision_cache import IsStored, PhotoRequest, VisionCache
from hangtag.shared.records import Options, Product
from hangtag.shared.storage.key_value import KeyValueStore

BATCH = 8  # on a CPU, larger ones only make a product wait longer
# Wraps a step, given its name and its number of products.
Watch = Callable[[str, int], AbstractContextManager[object]]
Waiting = tuple[Download, PhotoRequest, Future[VisionOutcome]]


def unwatched(step: str, products: int) -> AbstractContextManager[object]:
    return nullcontext()


class VisionPool:
    def __init__(
        self,
        engines: Engines,
        threads: int,
        store: KeyValueStore | None = None,
        watch: Watch = unwatched,
    ) -> None:
        cv2.setNumThreads(1)
        self.engines, self.watch = engines, watch
        self.cache = VisionCache(store, engines) if store else None
        # The lowest turn is taken first, and among equals the earliest. None ends a thread.
        self.ready: PriorityQueue[tuple[int, int, Waiting | None]] = PriorityQueue()
        self.taken, self.arrivals = 0, count()
        self.closing = False
        on_gpu = engines.backend in ("tensorrt", "cuda")
        self.processes = [VisionProcess(engines) for _ in range(threads * on_gpu)]
        self.threads = [
            threading.Thread(target=self._work, args=[process], daemon=True)
            for process in (self.processes if on_gpu else repeat(None, threads))
        ]
        for thread in self.threads:
            thread.start()

    def requests(
        self,
        asked: Sequence[tuple[Product, bool]],
        options: Options,
        measure: bool = False,
        is_stored: IsStored | None = None,
    ) -> list[PhotoRequest]:
        """For each product, and whether it gets a preview."""
        taxonomy, requests = self.engines.classes.taxonomy, []
        for product, preview in asked:
            title = title_category(product, taxonomy)
            shortcut = shortcut_superclass(title, taxonomy, options)
            vision = VisionOptions(options, preview, shortcut, measure)
            url = product.signed_url or product.image_url
            requests.append(PhotoRequest(url, vision, title, is_stored))
        return self.cache.with_validators(requests) if self.cache else requests

    def submit(
        self, download: Download, request: PhotoRequest, yields_to: int = 0
    ) -> Future[VisionOutcome]:
        """The future's callbacks run on the pool's threads.

        Later photos may go first until `yields_to` more have been taken.
        """
        outcome: Future[VisionOutcome] = Future()
        download.add_done_callback(lambda _: self._queue((download, request, outcome), yields_to))
        return outcome

    def _queue(self, waiting: Waiting | None, yields_to: int = 0) -> None:
        self.ready.put((self.taken + yields_to, next(self.arrivals), waiting))

    @property
    def hungry(self) -> bool:
        return self.ready.qsize() < BATCH * len(self.threads)

    def analyse(
        self,
        downloads: list[Download],
        requests: list[PhotoRequest],
        process: VisionProcess | None = None,
    ) -> list[VisionOutcome]:
        if self.cache:
            return self.cache.get_or_analyse(
                downloads, requests, partial(self._find_garments, process=process)
            )
        return self._find_garments(downloads, [request.options for request in requests], process)

    def _find_garments(
        self, downloads: list[Download], options: list[VisionOptions], process: VisionProcess | None
    ) -> list[VisionOutcome]:
        if process:
            with self.watch("engines", len(downloads)):
                return process.find_garments(downloads, options)
        with self.watch("decode", len(downloads)):
            pictures = [picture_of(download) for download in downloads]
        with self.watch("engines", len(downloads)):
            return find_garments(self.engines, pictures, options)

    def close(self) -> None:
        """Finishes the batches that are in the engines, and no more."""
        self.closing = True
        for _ in self.threads:
            self._queue(None)
        for thread in self.threads:
            thread.join()
        for process in self.processes:
            process.close()

    def _work(self, process: VisionProcess | None) -> None:
        while not self.closing and (first := self.ready.get()[-1]):
            batch = [first]
            # A short queue is shared out, so that no core idles while another has a full batch.
            size = min(BATCH, 1 + self.ready.qsize() // len(self.threads))
            with suppress(Empty):
                while len(batch) < size and (more := self.ready.get_nowait()[-1]):
                    batch.append(more)
            self.taken += len(batch)
            downloads, requests, futures = map(list, zip(*batch, strict=True))
            try:
                outcomes = self.analyse(downloads, requests, process)
            except Exception as failure:
                for future in futures:
                    future.set_exception(failure)
            else:
                for future, outcome in zip(futures, outcomes, strict=True):
                    future.set_result(outcome)
