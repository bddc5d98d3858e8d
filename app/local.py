"""`hangtag run`: the pipeline on one machine, and the storing of its records."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, starmap
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hangtag.books import choose_pricer
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.shared.batches import BATCH, batches_of
from hangtag.shared.parallel import map_batches
from hangtag.shared.records import Product, Record
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import Entry
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import Extras, Kept, ResultStore, check_job_name
from hangtag.shared.storage.scratch import KeySet

if TYPE_CHECKING:
    from hangtag.local_photos import PhotoStages
    from hangtag.market.catalogue import Catalogue
    from hangtag.market.stored import StoredRecords


class LocalRun:
    """Iterating gives one record for each offer, in the order of the input."""

    def __init__(
        self,
        products: Iterator[Product],
        settings: Settings,
        job: str,
        live: bool,
        stages: PhotoStages | None = None,
    ) -> None:
        """`live` products are priced as they come, so the book cannot learn from them.

        Without `stages` that are started already, the run starts its own.
        """
        self.stages = stages
        self.settings, self.job = settings, check_job_name(job)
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
            parse=self.settings.no_photos,
        )
        batches, written = self._distinct(products), list[Entry]()
        with ExitStack() as stack:
            if self.catalogue is not None:
                write = self.catalogue.store.write
                self.writer = PartWriter(lambda kept: written.extend(write(kept)))
                stack.callback(self._finish_writing, self.writer)
            if self.settings.no_photos:
                text = TextRecordBuilder(self.job, pricer)
                made = map_batches(text.records, batches, 1 if self.live else self.settings.threads)
                for records in stack.enter_context(closing(made)):
                    yield from self._keep_all([(record, None) for record in records])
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
                yield from stack.enter_context(closing(run)).records(chain.from_iterable(batches))
        if self.catalogue is not None:
            self.catalogue.add(written)  # now, for the next command and outside queries

    def _finish_writing(self, writer: PartWriter[Kept]) -> None:
        writer.close()
        self.is_stored = True

    def _check(self) -> None:
        if self.writer:
            self.writer.check()

    def _distinct(self, products: Iterator[Product]) -> Iterator[list[Product]]:
        # Products may carry their photos, which are too large to read ahead.
        size = BATCH if self.settings.no_photos and not self.live else 1
        with closing(KeySet()) as seen:
            for batch in batches_of(products, size):
                firsts: dict[str, Product] = {}
                for product in batch:
                    firsts.setdefault(product.offer, product)
                new = seen.add_all(list(firsts))
                self.skipped["repeated in the input"] += len(batch) - len(new)
                yield [product for offer, product in firsts.items() if offer in new]

    def _keep(self, record: Record, extras: Extras | None) -> Record:
        return self._keep_all([(record, extras)])[0]

    def _keep_all(self, made: Sequence[Kept]) -> list[Record]:
        """Stores each, unless the location has the very same. Called from any thread."""
        if not (self.stored and self.writer):
            return [record for record, _ in made]
        new, done, shown = list[Kept](), list[Kept](), []
        for record, extras in made:
            if stored_at := self.stored.time_of(record):
                record = replace(record, processed_at=stored_at)
            (done if stored_at else new).append((record, extras))
            shown.append((record, extras))
        if done:
            self.skipped["already done"] += len(done)
            if self.thumbnail_writer:
                self.thumbnail_writer.add(done)
        if new:
            self.writer.add(new)
        return list(starmap(self.stored.corrected, shown))
