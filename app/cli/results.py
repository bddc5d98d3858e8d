"""`hangtag results` and `report`."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.options import Command, out_option
from hangtag.cli.output import FORMATS, format_for, writing
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.shared.storage.results import ResultStore

log = logging.getLogger(__name__)

STATUSES = click.Choice(["ok", "no_garment", "failed"])


def selection(command: Command) -> Command:
    for option in (
        click.option("--category", multiple=True, help="Only this zone, superclass or subclass."),
        click.option("--brand", multiple=True, help="Only this brand."),
        click.option("--status", multiple=True, type=STATUSES, help="Only this status."),
        click.option("--all", "all_jobs", is_flag=True, help="Each job's record of each offer."),
        click.option("--job", help="Only this job's records."),
        click.argument("location", required=False),
    ):
        command = option(command)
    return command


def selected(location: str | None, **choices: Any) -> tuple[ResultStore, Iterator[bytes]]:
    from hangtag.selection import select
    from hangtag.shared.storage.results import ResultStore

    if not (location := Settings.load(results=location).results):
        raise HangtagError("name a LOCATION, or set HANGTAG_RESULTS")
    lines = select(store := ResultStore(location), **choices)
    if (first := next(lines, None)) is None:
        raise HangtagError(f"{location} holds no results" + " that match" * any(choices.values()))
    return store, chain([first], lines)


@click.command()
@selection
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS),
    help="[default: as the file's name says, else jsonl]",
)
@out_option
def results(kind: str | None, out: Path | None, **choices: Any) -> None:
    """Print the newest record of each offer stored in LOCATION."""
    from hangtag.export import export

    kind = format_for(kind, out)
    _, lines = selected(**choices)
    with writing(out) as file:
        export(lines, kind, file, for_spreadsheet=bool(out))


@click.command()
@selection
@click.option("--out", "-o", type=Path, default="report.html", show_default=True, metavar="FILE")
@click.option("--cards", type=click.IntRange(0), default=1000, show_default=True, metavar="N")
def report(out: Path, cards: int, **choices: Any) -> None:
    """Write one self-contained HTML page about the results in LOCATION."""
    from hangtag.report.summary import page, summarise
    from hangtag.shared.storage.results import decode_record

    store, lines = selected(**choices)
    summary = summarise(map(decode_record, lines), store.previews(choices["job"]), cards)
    with writing(out) as file:
        file.write(page(summary))
    log.info("the report is in %s", out)
