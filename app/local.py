"""`hangtag run`: the pipeline on one machine, and the storing of its records."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangtag.books import choose_pricer
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.shared.batches import batches_of
from hangtag.shared.records import Product, Record
from hangtag.shared.settings import Settings
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import Extras, Kept, ResultStore, check_job_name
from hangtag.shared.storage.scratch import KeySet

if TYPE_CHECKING:
    from hangtag.local_photos import PhotoStages
    from hangtag.market.catalogue import Catalogue
    from hangtag.market.stored import StoredRecords


def in_batches(build: TextRecordBuilder, products: Iterator[Product]) -> Iterator[Record]:
    return chain.from_iterable(map(build.records, batches_of(products)))


class LocalRun:
    """Iterating gives one record for each offer, in the order of the input."""

    def __init__(
        self,
        products: Iterator[Product],
        settings: Settings,
        job: str,
        live: bool,
        map_text: Callable[[TextRecordBuilder, Iterator[Product]], Iterator[Record]] = in_batches,
        stages: PhotoStages | None = None,
    ) -> None:
        """`live` products are priced as they come, so the book cannot learn from them.

        Without `stages` that are started already, the run starts its own.
        """
        self.stages = stages
        self.settings, self.job, self.map_text = settings, check_job_name(job), map_text
        self.products, self.live, self.backend = products, live, "text alone"
        self.skipped: Counter[str] = Counter()
        self.is_stored = False  # true once all that was made is in the location
        self.catalogue: Catalogue | None = None
        self.stored: StoredRecords | None = None
        self.writer: PartWriter[Kept] | None = None
        self.thumbnail_writer: PartWriter[Kept] | None = None  # for records that are stored already
        if not (settings.no_photos or stages):
            from hangtag.pipeline.photos import Downloader

            self.downloader = Downloader(settings)
        if settings.results:
            from hangtag.market import catalogue, stored

            self.catalogue = catalogue.Catalogue(
                ResultStore(settings.results, write=True), settings
            )
            self.stored = stored.StoredRecords(self.catalogue, job)

    def __iter__(self) -> Generator[Record]:
        # The first product is read before the models are, so that a bad feed is reported at once.
        if (first := next(self.products, None)) is None:
            return
        products, pricer = choose_pricer(
            chain([first], self.products),
            self.live,
            self.settings,
            catalogue=self.catalogue,
            will_store=True,
        )
        products = self._distinct(products)
        with ExitStack() as stack:
            if self.catalogue is not None:
                self.writer = PartWriter(self.catalogue.store.write)
                stack.callback(self._finish_writing, self.writer)
            if self.settings.no_photos:
                text = TextRecordBuilder(self.job, pricer)
                for record in map(text, products) if self.live else self.map_text(text, products):
                    yield self._keep(record, None)
                    self._check()
            else:
                from hangtag.local_photos import PhotoRun, PhotoStages

                previews, is_stored = 0, None
                if self.catalogue is not None:
                    store = self.catalogue.store
                    store.thumbnails.refresh()
                    previews, is_stored = self.settings.preview_limit, store.thumbnails.has
                    self.thumbnail_writer = PartWriter(store.write_thumbnails)
                    stack.callback(self.thumbnail_writer.close)
                stages = self.stages or stack.enter_context(
                    closing(PhotoStages(self.settings, self.downloader))
                )
                self.backend, build = stages.engines.backend, stages.builder(self.job, pricer)
                run = PhotoRun(stages, build, previews, self._keep, self._check, is_stored)
                yield from stack.enter_context(closing(run)).records(products)
        if self.catalogue is not None:
            self.catalogue.update()  # now, so that the next command and outside queries need not

    def _finish_writing(self, writer: PartWriter[Kept]) -> None:
        writer.close()
        self.is_stored = True

    def _check(self) -> None:
        if self.writer:
            self.writer.check()

    def _distinct(self, products: Iterator[Product]) -> Iterator[Product]:
        with closing(KeySet()) as offers:
            for product in products:
                if offers.add(product.offer):
                    yield product
                else:
                    self.skipped["repeated in the input"] += 1

    def _keep(self, record: Record, extras: Extras | None) -> Record:
        """Stores it, unless the location has the very same. Called from any thread."""
        if self.stored and (stored_at := self.stored.time_of(record)):
            self.skipped["already done"] += 1
            record = replace(record, processed_at=stored_at)
            if self.thumbnail_writer:
                self.thumbnail_writer.add([(record, extras)])
        elif self.writer:
            self.writer.add([(record, extras)])
        return self.stored.corrected(record, extras) if self.stored else record
