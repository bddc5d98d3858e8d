"""`hangtag results` and `report`."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from hangtag.cli.options import Command, market_filters, out_option
from hangtag.cli.output import FORMATS, format_for, print_table, writing
from hangtag.shared.errors import HangtagError

if TYPE_CHECKING:
    from hangtag.market.selection import Selected

log = logging.getLogger(__name__)

STATUSES = click.Choice(["ok", "no_garment", "failed"])


def selection(command: Command) -> Command:
    for option in (
        click.option("--status", multiple=True, type=STATUSES, help="Only this status."),
        click.option("--current", is_flag=True, help="Each product once, and none that is gone."),
        click.option("--all", "all_jobs", is_flag=True, help="Each job's records apart."),
        click.option("--job", help="Only this job's records."),
    ):
        command = option(command)
    return market_filters(command)


def some[T](found: Iterator[T], selected: Selected) -> Iterator[T]:
    if (first := next(found, None)) is None:
        raise HangtagError(f"{selected.catalogue.store.location} holds no results that match")
    return chain([first], found)


def print_prices(selected: Selected, file: BinaryIO) -> None:
    def money(amount: float | None) -> str:
        return "" if amount is None else f"{amount:,.2f}"

    columns = "day shop country title id currency listed_price original_price price".split()
    rows = (
        [
            *(str(row["day"]), row["shop"] or "", row["country"] or "", row["title"] or row["id"]),
            *(row["currency"] or "", *(money(row[name]) for name in columns[-3:])),
        ]
        for table in some(selected.tables(columns), selected)
        for row in table.to_pylist()
    )
    names = ["Day", "Shop", "Country", "Product", "Currency"]
    print_table(names, ["Listed", "Before markdown", "Fair"], rows, file)


@click.command()
@selection
@click.option("--history", metavar="ID|URL", help="One product's record for each day.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["table", *FORMATS]),
    help="[default: as the file's name says, else jsonl; a table for --history on a terminal]",
)
@out_option
def results(location: str | None, kind: str | None, out: Path | None, **choices: Any) -> None:
    """Print the newest record of each offer stored in LOCATION."""
    from hangtag.export import record_tables, write_tables
    from hangtag.queries import holding_results, select

    kind = format_for(kind, out, table_on_terminal=choices["history"] is not None)
    selected = select(holding_results(location), **choices)
    with writing(out) as file:
        if kind == "jsonl":
            file.writelines(line + b"\n" for line in some(selected.lines(), selected))
        elif kind == "table":
            print_prices(selected, file)
        else:
            write_tables(some(record_tables(selected, kind), selected), kind, file, bool(out))


@click.command()
@selection
@click.option("--out", "-o", type=Path, default="report.html", show_default=True, metavar="FILE")
@click.option("--cards", type=click.IntRange(0), default=1000, show_default=True, metavar="N")
def report(location: str | None, out: Path, cards: int, **choices: Any) -> None:
    """Write one self-contained HTML page about the products in LOCATION, each as last seen."""
    from hangtag.dashboard.products import COUNTED
    from hangtag.queries import holding_results, select
    from hangtag.report.summary import page

    selected = select(holding_results(location), "product", **choices)
    content = page(selected, some(selected.tables(COUNTED), selected), cards)
    with writing(out) as file:
        file.write(content)
    log.info("the report is in %s", out)
