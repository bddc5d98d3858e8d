"""`hangtag correct`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hangtag.cli.compare import NAME_WIDTH, Table, write
from hangtag.cli.options import format_option, out_option
from hangtag.cli.output import format_for

if TYPE_CHECKING:
    from hangtag.corrections import Accuracy, Stored

log = logging.getLogger(__name__)


def stored_cells(row: Stored) -> list[str]:
    field = f"match with {row.rival_id} ({row.rival_shop})" if row.rival_id else row.field
    return [
        *(row.id, row.created_at[:10], row.shop or "", (row.title or row.product_id)[:NAME_WIDTH]),
        *(field, row.was or "", "confirmed" if row.agrees else row.value),
    ]


def accuracy_cells(row: Accuracy) -> list[str]:
    share = "" if row.accuracy is None else f"{row.accuracy:.1%}"
    return [row.field, f"{row.right:,}", f"{row.reviewed:,}", share]


STORED: Table = ["Correction", "Date", "Shop", "Product", "Field", "Was", "Is"], [], stored_cells
ACCURACY: Table = ["Field"], ["Right", "Reviewed", "Accuracy"], accuracy_cells


def print_choices(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from hangtag.market.corrections.values import choices

        for field in ("category", "color", "match"):
            click.echo(f"{field}: {', '.join(choices(field))}")
        context.exit()


@click.command()
@click.argument("location", required=False)
@click.argument("file", required=False)
@click.option("--confirm", is_flag=True, help="An export's unedited rows were reviewed too.")
@click.option("--dry-run", is_flag=True, help="Show what would be stored.")
@click.option("--undo", multiple=True, metavar="ID|last", help="Take a correction back.")
@click.option("--accuracy", is_flag=True, help="Print how often hangtag was right, by field.")
@click.option(
    "--choices",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=print_choices,
    help="List the values that a correction may have.",
)
@format_option
@out_option
def correct(
    location: str | None,
    file: str | None,
    confirm: bool,
    dry_run: bool,
    undo: tuple[str, ...],
    accuracy: bool,
    kind: str | None,
    out: Path | None,
) -> None:
    """Store the corrections in FILE beside the records in LOCATION. Without FILE, list them.

    FILE is an edited export of `hangtag results`, or a table with shop and id, and any of
    category, color, garment, and rival_shop with rival_id and match.
    """
    from hangtag import corrections
    from hangtag.queries import holding_results

    kind = format_for(kind, out, table_on_terminal=True)
    catalogue = holding_results(location)
    rows = corrections.correct(catalogue, file, undo, confirm, dry_run)
    figures = corrections.accuracy(catalogue)
    if accuracy:
        write(figures, corrections.Accuracy, ACCURACY, kind, out)
        return
    write(rows, corrections.Stored, STORED, kind, out)
    if said := [f"{a.field} {a.right:,} of {a.reviewed:,}" for a in figures if a.reviewed]:
        log.info("hangtag was right on reviewed products: %s", ", ".join(said))
    elif file is None and not undo:
        log.info("%s has no corrections", catalogue.store.location)
