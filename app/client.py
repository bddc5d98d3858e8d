"""The fleet from Python. Importing this loads no model runtime."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from hangtag.producer.enqueue import Enqueuer
from hangtag.producer.feeds.inputs import single_product
from hangtag.producer.feeds.reader import Feed, Reading, needs_for
from hangtag.producer.jobs import JobStatus, status_of, wait_for
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import JobSpec, Ledger
from hangtag.shared.records import Options, Product
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import check_job_name


def job_stem(name: str) -> str:
    """As much of a file's or spider's name as a job's name can hold."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60]


def fresh_job_name(stem: str) -> str:
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def open_job(
    job: str,
    book: str | os.PathLike[str] | None,
    settings: Settings,
    products: Iterator[Product],
    live: bool,
) -> tuple[Enqueuer, Iterator[Product]]:
    """Gives the products again, as the default book may have to read them all first.

    A job's book travels with it, as the workers may not reach the file or the feed.
    """
    ledger = Ledger(settings.redis_url)
    ledger.check()
    with closing(ledger.redis):
        started = ledger.has_job(check_job_name(job))
    if book is None and (started or (live and not (settings.results or settings.brands))):
        return Enqueuer(job, JobSpec(settings.options), settings), products
    from hangtag.books import choose_pricer
    from hangtag.pricing.book import starter_book

    settings = replace(settings, book=book and os.fspath(book))
    products, pricer = choose_pricer(products, live, settings, will_store=True)
    if book is None and pricer.book is starter_book():  # the workers have it
        return Enqueuer(job, JobSpec(settings.options), settings), products
    spec = JobSpec(settings.options, pricer.version, book_is_default=book is None)
    return Enqueuer(job, spec, settings, pricer.book.content), products


def enqueue_products(
    worker: Settings, /, job: object, products: object, defaults: object = None, **options: Any
) -> dict[str, Any]:
    """The Celery task `hangtag.enqueue`. Its arguments come from other programs."""
    if not (isinstance(job, str) and isinstance(products, list)):
        raise HangtagError("hangtag.enqueue takes a job's name and a list of products")
    # Any other setting would let the sender choose the worker's files and servers.
    if unknown := options.keys() - {*Options.__struct_fields__, "previews"}:
        raise HangtagError(f"hangtag.enqueue has no option {min(unknown)!r}")
    settings = Settings.load(results=worker.results, **options)
    try:
        reading = Reading(
            needs_for(settings), defaults=msgspec.convert(defaults or {}, dict[str, str])
        )
    except msgspec.ValidationError:
        raise HangtagError("defaults should map fields to text") from None
    feed, usable = Feed(f"job {job}", os.getcwd(), reading), []
    rejected: list[dict[str, object]] = []
    for index, row in enumerate(products):
        product = feed.product(row, index + 1) if isinstance(row, dict) else "it is not an object"
        if isinstance(product, str):
            feed.skip(index + 1, product, len(rejected) + 1)
            rejected.append({"index": index, "problem": product})
        else:
            usable.append(product)
    enqueuer, _ = open_job(job, None, settings, iter(()), live=True)
    enqueuer.relayed = True
    with closing(enqueuer):
        for product in usable:
            enqueuer.add(product)
    return {
        "job": job,
        "added": enqueuer.added,
        "repeated": enqueuer.repeated,
        "rejected": rejected,
    }


class Client:
    """Adds products to a job, one call each. Close it, or use `with`, to send the last ones.

    `settings` are those of `hangtag enqueue`, such as `masks=True` or `redis_url="redis://..."`.
    Prices are learned from what `results` (HANGTAG_RESULTS) holds when the job starts.
    `defaults` are values for fields that a product lacks. Safe across threads.
    """

    def __init__(
        self,
        job: str | None = None,
        *,
        book: str | os.PathLike[str] | None = None,
        defaults: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self.job = job or fresh_job_name("job")
        loaded = Settings.load(**settings)
        reading = Reading(needs_for(loaded), defaults=defaults or {}, base=loaded.base)
        self._feed = Feed("item", os.getcwd(), reading)
        self._enqueuer, _ = open_job(self.job, book, loaded, iter(()), live=True)
        self._positions = count(1)

    def add(self, product: Product | Mapping[str, Any]) -> None:
        """Blocks while the workers are behind. Raises HangtagError if it is no product."""
        self._enqueuer.add(single_product(product, next(self._positions), self._feed))

    def flush(self) -> None:
        """Returns once everything added is in Redis."""
        self._enqueuer.flush()

    def status(self) -> JobStatus:
        self._enqueuer.verify(durably=False)
        return status_of(self._enqueuer.ledger, self.job)

    def wait(self) -> JobStatus:
        """Returns once every product has a record."""
        self._enqueuer.verify()
        return wait_for(self._enqueuer.ledger, self.job, self._enqueuer.seen)

    def close(self) -> None:
        self._enqueuer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._enqueuer.close(patient=kind is not KeyboardInterrupt)
