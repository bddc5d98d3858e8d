"""`hangtag enqueue`."""

import logging
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.fleet.jobs import follow
from hangtag.cli.options import (
    brands_option,
    feed_options,
    previews_option,
    record_options,
    stored_option,
)
from hangtag.cli.output import log_skipped, print_lines, skipped_text
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.producer.feeds.reader import Reading

log = logging.getLogger(__name__)


def default_job(inputs: tuple[str, ...], *choices: object) -> str:
    """Unchanged files give the same name, so a rerun resumes. Anything else starts a new job."""
    from hangtag.client import fresh_job_name, job_stem

    paths = [Path(name) for name in inputs]
    if not all(path.is_file() for path in paths):
        return fresh_job_name("job")
    files = [(bytes(p.resolve()), p.stat().st_size, p.stat().st_mtime) for p in paths]
    day = datetime.fromtimestamp(max(modified for *_, modified in files), UTC)
    stem = job_stem(paths[0].stem) or "job"
    return f"{stem}-{day:%Y%m%d}-{digest(files, choices)[:6]}"


@click.command()
@click.argument("inputs", metavar="FEED...", nargs=-1, required=True)
@click.option("--job", help="Naming a job again adds what it lacks.  [default: after the feed]")
@click.option("--wait", is_flag=True, help="Show progress until every product has a record.")
@click.option("--dry-run", is_flag=True, help="Print the products as understood; needs no Redis.")
@record_options
@click.option("--book", metavar="BOOK", help="This job's price book.  [default: your market]")
@brands_option
@stored_option
@previews_option
@feed_options
def enqueue(
    inputs: tuple[str, ...],
    job: str | None,
    wait: bool,
    dry_run: bool,
    book: str | None,
    reading: Reading,
    **flags: Any,
) -> None:
    """Send products to the fleet, and print the job's name.

    FEED is anything that `hangtag run` takes, including - for standard input.
    """
    from hangtag.producer.feeds.inputs import check_exists, read_inputs
    from hangtag.producer.feeds.reader import needs_for

    settings = Settings.load(**flags)
    reading.needs = needs_for(settings)
    check_exists(inputs)
    products = read_inputs(inputs, reading, settings)
    if dry_run:
        unsigned = (product.unsigned for product in products)
        print_lines(unsigned, at_once="-" in inputs, nothing="the input holds no products")
        log_skipped(reading.skipped)
        return

    from hangtag.books import is_live
    from hangtag.client import open_job

    job = job or default_job(inputs, settings.options, book, repr(reading))
    enqueuer, products = open_job(job, book, settings, products, any(map(is_live, inputs)))
    interrupted = False
    print(job, flush=True)
    try:
        for product in products:
            enqueuer.add(product)
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        enqueuer.close(patient=not interrupted)
        if enqueuer.opened:
            more = skipped_text(Counter({"already in it": enqueuer.repeated}) + reading.skipped)
            log.info("%s added to job %s%s", f"{enqueuer.added:,}", job, more)
    if not enqueuer.opened:
        raise HangtagError("the input holds no products")
    if wait:
        follow(enqueuer.ledger, job, enqueuer.seen)
