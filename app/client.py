"""The fleet from Python. Importing this loads no model runtime."""

import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from typing import Any, Self

from msgspec.structs import replace

from hangtag.producer.enqueue import Enqueuer
from hangtag.producer.feeds.inputs import single_product
from hangtag.producer.feeds.reader import Feed, Reading
from hangtag.producer.jobs import JobStatus, status_of, wait_for
from hangtag.shared.ledger.client import JobSpec, Ledger
from hangtag.shared.records import Product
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
        self._feed = Feed("item", os.getcwd(), Reading(defaults=defaults or {}))
        self._enqueuer, _ = open_job(self.job, book, Settings.load(**settings), iter(()), live=True)
        self._positions = count(1)

    def add(self, product: Product | Mapping[str, Any]) -> None:
        """Blocks while the workers are behind. Raises HangtagError if it is no product."""
        self._enqueuer.add(single_product(product, next(self._positions), self._feed))

    def flush(self) -> None:
        """Returns once everything added is in Redis."""
        self._enqueuer.flush()

    def status(self) -> JobStatus:
        self.flush()
        return status_of(self._enqueuer.ledger, self.job)

    def wait(self) -> JobStatus:
        """Returns once every product has a record."""
        self.flush()
        return wait_for(self._enqueuer.ledger, self.job, self._enqueuer.added)

    def close(self) -> None:
        self._enqueuer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._enqueuer.close(patient=kind is not KeyboardInterrupt)
