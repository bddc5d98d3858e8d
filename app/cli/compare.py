"""`hangtag compare` and `similar`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from hangtag.cli.options import (
    backend_option,
    brands_option,
    format_option,
    models_option,
    out_option,
    pairs,
)
from hangtag.cli.output import format_for, print_table, writing
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.market.rivals.comparison import Compared, Listed
    from hangtag.market.rivals.look_alikes import LookAlike
    from hangtag.market.rivals.summary import Summary

log = logging.getLogger(__name__)

FLAT_RIVALS = 3  # as many as a reader of a spreadsheet takes in
ROWS_ON_SCREEN = 200  # more are for a file
NAME_WIDTH = 36

type Table = tuple[list[str], list[str], Callable[[Any], list[str]]]

date_option = click.option("--date", metavar="DATE", help="The market as it stood on that day.")
category_option = click.option(
    "--category", multiple=True, help="Only this zone, superclass or subclass."
)
brand_option = click.option("--brand", multiple=True, help="Only this brand.")


def name_of(product: Listed) -> str:
    is_corrected = bool(getattr(product, "flags", None))
    return (product.title or product.id)[:NAME_WIDTH] + " (corrected)" * is_corrected


def money(amount: float | None, currency: str | None = None) -> str:
    return "" if amount is None else f"{amount:,.2f} {currency or ''}".strip()


def span(low: float | None, high: float | None, digits: int) -> str:
    return f" ({low:,.{digits}f}-{high:,.{digits}f})" if low and high and low < high else ""


def compared_cells(row: Compared) -> list[str]:
    best = row.rivals[0] if row.rivals else None
    return [
        name_of(row),
        f"{name_of(best)} ({best.shop}{', the same' * best.same})" if best else "nothing like it",
        money(row.listed_price, row.currency),
        money(row.market_price) + span(row.market_low, row.market_high, 0),
        str(row.market_rivals or ""),
        money(row.index),
    ]


def summary_cells(row: Summary) -> list[str]:
    counts = row.products, row.compared, row.same, row.rival_products, row.dearer, row.cheaper
    index = money(row.index) + span(row.index_low, row.index_high, 2)
    return [row.group, *(f"{count:,}" for count in counts), "we have none" if row.gap else index]


def look_alike_cells(row: LookAlike) -> list[str]:
    price = money(row.listed_price, row.currency)
    return [name_of(row), row.brand or "", row.shop or "", price, f"{row.likeness:.2f}"]


COMPARED: Table = ["Product", "Best rival"], ["Ours", "Market", "Rivals", "Index"], compared_cells
COUNTS = ["Products", "Compared", "Same", "Theirs", "Dearer", "Cheaper"]
SUMMARY: Table = ["Group"], [*COUNTS, "Index (95% interval)"], summary_cells
LOOK_ALIKES: Table = ["Product", "Brand", "Shop"], ["Price", "Likeness"], look_alike_cells


def write(
    rows: Iterable[Any], struct: type, table: Table, kind: str, out: Path | None, rivals: int = 0
) -> None:
    with writing(out) as file:
        if kind == "jsonl":
            file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
        elif kind == "table":
            remaining: Iterator[Any] = iter(rows)
            shown = remaining if out else islice(remaining, ROWS_ON_SCREEN)
            print_table(table[0], table[1], map(table[2], shown), file)
            if next(remaining, None):
                summed = "--by to sum up, or " * (table is COMPARED)
                log.info("these are the first %d; add %s--out FILE", ROWS_ON_SCREEN, summed)
        else:
            from hangtag.export import struct_tables, write_tables

            write_tables(struct_tables(struct, rows, rivals), kind, file, bool(out))


@click.command()
@click.argument("location", required=False)
@click.option("--shop", required=True, metavar="NAME", help="Your own.")
@click.option("--against", multiple=True, metavar="NAME", help="A rival.  [default: all others]")
@click.option("--by", type=click.Choice(["category", "brand", "shop"]), help="Sum up by this.")
@click.option("--top", type=int, help="Rivals for each product.  [default: 15; in columns, 3]")
@date_option
@click.option("--list-prices", is_flag=True, help="Compare prices before markdowns.")
@category_option
@brand_option
@click.option("--rate", "rates", multiple=True, metavar="CODE=UNITS", help="Units to the euro.")
@brands_option
@format_option
@out_option
def compare(
    location: str | None,
    by: Any,
    top: int | None,
    rates: tuple[str, ...],
    kind: str | None,
    out: Path | None,
    **choices: Any,
) -> None:
    """Compare a shop's current prices with those of the most alike products at other shops.

    An index of 1.2 means a price 20% above what its rivals imply.
    """
    from hangtag import queries
    from hangtag.market.rivals.comparison import Compared
    from hangtag.market.rivals.summary import Summary, summaries

    kind = format_for(kind, out, table_on_terminal=True)
    choices |= {"rates": pairs("--rate", rates)} | ({} if top is None else {"top": top})
    comparison = queries.comparison(location, **choices)
    if by:
        write(summaries(comparison, by), Summary, SUMMARY, kind, out)
    else:
        write(comparison, Compared, COMPARED, kind, out, top or FLAT_RIVALS)


@click.command()
@click.argument("photo")
@click.argument("location", required=False)
@click.option("--top", default=10, show_default=True, help="How many.")
@date_option
@click.option("--shop", multiple=True, help="Only this shop.")
@category_option
@brand_option
@models_option
@backend_option
@format_option
@out_option
def similar(
    photo: str,
    location: str | None,
    models: str | None,
    backend: str | None,
    kind: str | None,
    out: Path | None,
    **choices: Any,
) -> None:
    """Find the current products in LOCATION that look like PHOTO, a file or a URL."""
    from hangtag import photo_search
    from hangtag.market.rivals.look_alikes import LookAlike

    kind = format_for(kind, out, table_on_terminal=True)
    settings = Settings.load(models=models, backend=backend)
    if not (found := list(photo_search.similar(photo, location, settings, **choices))):
        log.info("nothing there looks like it")
    write(found, LookAlike, LOOK_ALIKES, kind, out)
