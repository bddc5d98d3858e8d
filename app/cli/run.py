"""`hangtag run`."""

import logging
import sys
import time
from collections import Counter
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.options import (
    backend_option,
    book_option,
    brands_option,
    feed_options,
    models_option,
    previews_option,
    record_options,
)
from hangtag.cli.output import counted, skipped_text
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Record
from hangtag.shared.settings import LOCAL_JOB, Settings

if TYPE_CHECKING:
    from hangtag.producer.feeds.reader import Reading

log = logging.getLogger(__name__)

ROWS_BESIDE_STORED_RESULTS = 40  # a screenful; the rest is in the store
MAX_SHOWN = 20  # each is a file in the current folder


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", "results", metavar="LOCATION", help="Store the records; a rerun resumes.")
@click.option("--job", default=LOCAL_JOB, show_default=True, help="A new job makes every record.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["table", "jsonl"]),
    help="What to print.  [default: a table on a terminal; else jsonl, or nothing with --out]",
)
@record_options
@book_option
@brands_option
@previews_option
@models_option
@backend_option
@click.option("--threads", metavar="N", help="Cores to use.  [default: all]")
@click.option("--show", is_flag=True, help="Save a picture of each step, for up to 20 photos.")
@feed_options
def run(
    inputs: tuple[str, ...],
    job: str,
    kind: str | None,
    show: bool,
    reading: Reading,
    **flags: Any,
) -> None:
    """Run the whole pipeline on this machine.

    INPUT is a feed, an image, a folder of images, a URL, or - for a feed on
    standard input.
    """
    import msgspec

    from hangtag.producer.feeds.inputs import check_exists, estimate_count, read_inputs
    from hangtag.producer.feeds.reader import needs_for

    settings = Settings.load(**flags)
    reading.needs = needs_for(settings)
    check_exists(inputs)
    if show and settings.no_photos:
        raise HangtagError("--show draws photos, so it cannot go with --no-photos")

    from hangtag.books import is_live
    from hangtag.cli.display import RecordTable, progress_bar
    from hangtag.local import LocalRun

    preview = kind is None and settings.results
    kind = kind or ("table" if sys.stdout.isatty() else None if settings.results else "jsonl")
    table = RecordTable() if kind == "table" else None
    products = read_inputs(inputs, reading, settings)
    signed: dict[str, str] = {}
    if show:
        from hangtag.report.steps import noting_signatures

        products = noting_signatures(products, signed)
    live = any(map(is_live, inputs))
    local = LocalRun(products, settings, job, live)
    bar = progress_bar(table.console if table else None)
    task = bar.add_task("", total=None if bar.disable else estimate_count(inputs))
    statuses: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    shown: list[Record] = []
    started = time.monotonic()
    try:
        with closing(iter(local)) as records:
            for record in records:
                if not statuses and (table or not sys.stdout.isatty()):
                    bar.start()  # not sooner: a first run shows the model's download here
                statuses[record.status.replace("_", " ")] += 1
                if record.error:
                    causes[record.error.code] += 1
                if not bar.disable:
                    bar.advance(task)
                if show and record.garments and len(shown) < MAX_SHOWN:
                    shown.append(record)
                if table and not (preview and table.rows >= ROWS_BESIDE_STORED_RESULTS):
                    table.add(record)
                elif kind == "jsonl":
                    sys.stdout.buffer.write(msgspec.json.encode(record) + b"\n")
                    sys.stdout.buffer.flush()
    finally:
        if bar.live.is_started:
            bar.stop()
        if statuses:
            log.info(
                "%s in %.1f s on %s%s%s%s",
                counted(statuses),
                time.monotonic() - started,
                local.backend,
                f"; failures: {counted(causes)}" if causes else "",
                skipped_text(local.skipped + reading.skipped),
                f"; stored in {settings.results}" if local.is_stored else "",
            )
    if shown:
        from hangtag.report.steps import save_steps

        for path in save_steps(shown, settings, signed):
            log.info("the steps are in %s", path)
    if not statuses:
        raise HangtagError("the input holds no products")
    if statuses.keys() == {"failed"}:
        assert record.error
        raise HangtagError(
            f"every product failed; the last because of this: {record.error.message}"
        )
