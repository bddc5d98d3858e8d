"""What the server keeps ready: the started stages and the market's prices."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from hangtag.books import catalogue_at, choose_pricer
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.pricing.market_book import AnyPricer
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.records import Failure, Product, Record
from hangtag.shared.settings import Settings
from hangtag.text.lexicon import Category
from hangtag.web.background import Background

if TYPE_CHECKING:
    from hangtag.local_photos import PhotoStages

JOB = STAGE = "api"  # in records, and in metrics
RETRY_SECONDS = 10  # after the models failed to load; a hub that is down is not hurried


class Asked(NamedTuple):
    product: Product
    problem: ProductError | None = None  # why it is not to be tried


class Market(NamedTuple):
    pricer: AnyPricer
    version: str | None  # of what it was learned from


@contextmanager
def watch(step: str, products: int) -> Iterator[None]:
    metrics.BATCH_SIZE.labels(STAGE, step).observe(products)
    with metrics.STEP_SECONDS.labels(STAGE, step).time():
        yield


class Service:
    def __init__(self, settings: Settings) -> None:
        from hangtag.pipeline.photos import Downloader

        self.settings = settings
        # With no root, it opens no file at all.
        self.downloader = Downloader(replace(settings, files_root=None), confined=True)
        self.stages = Background("models", self._start_stages, RETRY_SECONDS)
        self.market = Background("prices", self._learn_prices, settings.book_seconds)

    def start(self) -> None:
        self.market.start()
        if not self.settings.no_photos:
            self.stages.start()

    def close(self) -> None:
        def close(started: Future[PhotoStages]) -> None:
            (self.downloader if started.exception() else started.result()).close()

        if self.stages.latest:
            self.stages.latest.add_done_callback(close)
        else:
            self.downloader.close()

    @property
    def is_broken(self) -> bool:
        """Whether only a new process can help, as after a GPU's fault."""
        return bool(self.stages.value and self.stages.value.failure)

    def records(self, asked: Sequence[Asked]) -> list[Record]:
        """One for each, in order. Photos share batches with those of other callers."""
        pricer = self.market.get().pricer
        with_photos = not self.settings.no_photos
        records = (self._from_photos if with_photos else self._from_text)(asked, pricer)
        for record in records:
            metrics.PRODUCTS.labels(STAGE, record.status).inc()
        return records

    def embed(self, photo: bytes) -> tuple[np.ndarray, str]:
        """Of the garment for sale, with the name of the model."""
        from hangtag.photo_search import embedding_in
        from hangtag.pipeline.garments import VisionOptions
        from hangtag.pipeline.vision_cache import PhotoRequest

        stages, request = self.stages.get(), PhotoRequest("", VisionOptions(measure=True))
        seen = stages.pool.submit(self.downloader.given(photo), request).result()
        return embedding_in(seen, stages.engines, "the photo")

    def _from_text(self, asked: Sequence[Asked], pricer: AnyPricer) -> list[Record]:
        build = TextRecordBuilder(JOB, pricer)
        return [build(one, why and Failure(why.code, why.message)) for one, why in asked]

    def _from_photos(self, asked: Sequence[Asked], pricer: AnyPricer) -> list[Record]:
        from hangtag.pipeline.record import DetectedProduct

        stages = self.stages.get()
        build = stages.builder(JOB, pricer)
        started = [
            build.kept(DetectedProduct(one, Category(), why)) if why else stages.submit(one, build)
            for one, why in asked
        ]
        return [(one.result() if isinstance(one, Future) else one)[0] for one in started]

    def _start_stages(self, last: PhotoStages | None) -> PhotoStages:
        from hangtag.local_photos import PhotoStages  # slow, and the pages do not wait for it

        if last:
            return last
        stages = PhotoStages(self.settings, self.downloader, watch)
        models = stages.engines.models
        versions = {"segmenter": models.segmenter_version, "classifier": models.classifier_version}
        metrics.MODELS.info({"backend": stages.engines.backend, **versions})
        return stages

    def _learn_prices(self, last: Market | None) -> Market:
        catalogue = None if self.settings.book else catalogue_at(self.settings)
        if catalogue is None and self.settings.results and not self.settings.book:
            raise HangtagError(f"{self.settings.results} cannot be read")
        version = None if catalogue is None else catalogue.version
        if last and last.version == version:
            return last
        nothing: Iterator[Product] = iter(())
        _, pricer = choose_pricer(nothing, True, self.settings, catalogue=catalogue)
        metrics.BOOK.info({"version": pricer.version})
        return Market(pricer, version)
