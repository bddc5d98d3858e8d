"""Threads that take photos as their downloads end, and run them through the engines in batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import repeat
from queue import Empty, SimpleQueue

import cv2

from hangtag.engines.loading import Engines
from hangtag.shared.records import Options, Product
from hangtag.shared.shelves import Shelf
from hangtag.workers.companions import Companion
from hangtag.workers.downloads import Download, picture_of
from hangtag.workers.recall import Errand, Recall
from hangtag.workers.titles import trusted
from hangtag.workers.vision import Seen, Wanted, see

BATCH = 8
# Wraps a step, given its name and its number of products.
Watch = Callable[[str, int], AbstractContextManager[object]]


class VisionPool:
    def __init__(
        self,
        engines: Engines,
        threads: int,
        shelf: Shelf | None = None,
        watch: Watch = lambda *_: nullcontext(),
    ) -> None:
        cv2.setNumThreads(1)
        self.engines, self.watch = engines, watch
        self.recall = Recall(shelf, engines.models) if shelf else None
        self.ready: SimpleQueue[tuple[Download, Errand, Future[Seen]] | None] = SimpleQueue()
        self.closing = False
        on_gpu = engines.backend in ("tensorrt", "cuda")
        self.companions = [Companion(engines) for _ in range(threads * on_gpu)]
        self.threads = [
            threading.Thread(target=self._work, args=[companion], daemon=True)
            for companion in (self.companions if on_gpu else repeat(None, threads))
        ]
        for thread in self.threads:
            thread.start()

    def errands(self, asked: Sequence[tuple[Product, bool]], options: Options) -> list[Errand]:
        """For each product, and whether it gets a preview."""
        taxonomy = self.engines.classes.taxonomy
        errands = [
            Errand(product.image_url, Wanted(options, preview, trusted(product, taxonomy, options)))
            for product, preview in asked
        ]
        return self.recall.informed(errands) if self.recall else errands

    def submit(self, download: Download, errand: Errand) -> Future[Seen]:
        """The future's callbacks run on the pool's threads."""
        seen: Future[Seen] = Future()
        download.add_done_callback(lambda _: self.ready.put((download, errand, seen)))
        return seen

    @property
    def hungry(self) -> bool:
        return self.ready.qsize() < BATCH * len(self.threads)

    def look(
        self, downloads: list[Download], errands: list[Errand], companion: Companion | None = None
    ) -> list[Seen]:
        if self.recall:
            return self.recall.look(downloads, errands, partial(self._see, companion=companion))
        return self._see(downloads, [errand.wanted for errand in errands], companion)

    def _see(
        self, downloads: list[Download], wants: list[Wanted], companion: Companion | None
    ) -> list[Seen]:
        if companion:
            with self.watch("engines", len(downloads)):
                return companion.look(downloads, wants)
        with self.watch("decode", len(downloads)):
            pictures = [picture_of(download) for download in downloads]
        with self.watch("engines", len(downloads)):
            return see(self.engines, pictures, wants)

    def close(self) -> None:
        """Finishes the batches that are in the engines, and no more."""
        self.closing = True
        for _ in self.threads:
            self.ready.put(None)
        for thread in self.threads:
            thread.join()
        for companion in self.companions:
            companion.close()

    def _work(self, companion: Companion | None) -> None:
        while not self.closing and (first := self.ready.get()):
            batch = [first]
            # A short queue is shared out, so that no core idles while another has a full batch.
            size = min(BATCH, 1 + self.ready.qsize() // len(self.threads))
            with suppress(Empty):
                while len(batch) < size and (more := self.ready.get_nowait()):
                    batch.append(more)
            downloads, errands, futures = map(list, zip(*batch, strict=True))
            try:
                outcomes = self.look(downloads, errands, companion)
            except Exception as failure:
                for future in futures:
                    future.set_exception(failure)
            else:
                for future, seen in zip(futures, outcomes, strict=True):
                    future.set_result(seen)
