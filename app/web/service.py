"""What the server keeps ready: the started stages, and the market's prices and corrections."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from hangtag.books import choose_pricer
from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections import log as correction_log
from hangtag.market.corrections.overlay import NewRecords, repricer_of
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.pricing.market_book import AnyPricer
from hangtag.shared import metrics
from hangtag.shared.errors import ProductError
from hangtag.shared.records import Failure, Product, Record
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import Extras, Kept, ResultStore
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
    catalogue: Catalogue | None
    version: str | None  # the catalogue's, when the prices were learned


class Corrector(NamedTuple):
    correct: Callable[[Record, Extras | None], Record] = lambda record, _: record
    version: object = None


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
        self.corrector = Background("corrections", self._read_corrections, 0)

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
        made = (self._from_text if self.settings.no_photos else self._from_photos)(asked, pricer)
        # Fresh, as whoever has just corrected a product expects to see it.
        corrector = self.corrector.get(fresh=True) if self.settings.results else Corrector()
        records = [corrector.correct(*kept) for kept in made]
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

    def _from_text(self, asked: Sequence[Asked], pricer: AnyPricer) -> list[Kept]:
        build = TextRecordBuilder(JOB, pricer)
        return [
            (build(product, Failure(problem.code, problem.message) if problem else None), None)
            for product, problem in asked
        ]

    def _from_photos(self, asked: Sequence[Asked], pricer: AnyPricer) -> list[Kept]:
        from hangtag.pipeline.record import DetectedProduct

        stages = self.stages.get()
        build = stages.builder(JOB, pricer)
        started = [
            build.kept(DetectedProduct(product, Category(), problem))
            if problem
            else stages.submit(product, build, position)
            for position, (product, problem) in enumerate(asked)
        ]
        return [one.result() if isinstance(one, Future) else one for one in started]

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
        location = self.settings.results
        catalogue = Catalogue(ResultStore(location), self.settings) if location else None
        version = None if catalogue is None else catalogue.version
        if last and last.version == version:
            return last
        nothing: Iterator[Product] = iter(())
        _, pricer = choose_pricer(nothing, True, self.settings, catalogue=catalogue)
        metrics.BOOK.info({"version": pricer.version})
        if catalogue is not None:
            repricer_of(catalogue).pricers.insert(0, pricer)  # for corrected products too
        return Market(pricer, catalogue, version)

    def _read_corrections(self, last: Corrector | None) -> Corrector:
        market = self.market.get()
        if (catalogue := market.catalogue) is None:
            return Corrector()
        files = catalogue.store.blobs.entries(correction_log.FILE, correction_log.ROOT)
        catalogue.corrections.update(list(files))
        version = market.version, catalogue.corrections.version
        if last and last.version == version:
            return last
        return Corrector(NewRecords(catalogue), version) if catalogue.corrections else Corrector()
