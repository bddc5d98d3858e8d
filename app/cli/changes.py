"""`hangtag changes`."""

import logging
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from hangtag.cli.options import format_option, market_filters, out_option
from hangtag.cli.output import format_for, print_table, writing

if TYPE_CHECKING:
    from hangtag.market.changes import Change, Changes

log = logging.getLogger(__name__)

MOVES_SHOWN = 20  # about a screen, below the summary


def moves(percents: list[float | None]) -> str:
    return f"{len(percents):,} ({median(p or 0 for p in percents):+.0f}%)" if percents else "0"


def print_summary(found: Changes, file: BinaryIO) -> None:
    from hangtag.market.crawls import market_name
    from hangtag.market.identity import market_key

    percents: dict[tuple[int, str], list[float | None]] = defaultdict(list)
    largest: list[Change] = []
    for one in found:
        percents[market_key(one.shop, one.country), one.change].append(one.percent)
        if one.change.startswith("price"):
            largest = sorted([*largest, one], key=lambda c: -abs(c.percent or 0))[:MOVES_SHOWN]
    by_market = defaultdict(list)
    for crawl in found.crawls:
        by_market[crawl.market_key].append(crawl)
    rows = (
        [crawls[-1].name, " to ".join(dict.fromkeys(str(crawls[end].day) for end in (0, -1)))]
        + [f"{crawls[-1].products:,}" + " (partial)" * bool(crawls[-1].expected)]
        + [f"{len(percents[key, change]):,}" for change in ("new", "gone", "back")]
        + [moves(percents[key, change]) for change in ("price_down", "price_up")]
        for key, crawls in by_market.items()
    )
    figures = ["Products", "New", "Gone", "Back", "Marked down (median)", "Marked up (median)"]
    print_table(["Shop", "Crawled"], figures, rows, file)
    if largest:
        file.write(b"\n")
        rows = (
            [
                *((c.title or c.id)[:60], market_name(c.shop, c.country), c.date),
                *(f"{c.old_price:,.2f}", f"{c.new_price:,.2f} {c.currency or ''}"),
                f"{c.percent:+.0f}%",
            ]
            for c in largest
        )
        print_table(["Largest price moves", "Shop", "Date"], ["Was", "Now", "Change"], rows, file)


@click.command()
@market_filters
@format_option
@out_option
def changes(location: str | None, kind: str | None, out: Path | None, **filters: Any) -> None:
    """Print what is new, gone, back, dearer or cheaper in LOCATION.

    Without dates, each shop's latest crawl is compared with the one before.
    A terminal gets a summary; other formats have one row for each change.
    """
    from hangtag import queries
    from hangtag.export import write_tables

    kind = format_for(kind, out, table_on_terminal=True)
    found = queries.changes(location, **filters)
    if not found.crawls:
        when = " in those dates" * bool(filters["since"] or filters["until"])
        log.info("no shop has a crawl%s and one before it, so there is nothing to compare", when)
    with writing(out) as file:
        if kind != "table":
            write_tables(found.tables(), kind, file, for_spreadsheet=bool(out))
        elif found.crawls:
            print_summary(found, file)
