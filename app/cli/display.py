"""What a person sees on a terminal: a table that grows row by row, and a progress bar."""

import sys
from pathlib import PurePath
from typing import Any, ClassVar

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hangtag.cli.output import printable
from hangtag.pricing.quotes import IMPLAUSIBLE_FLAG, Quote, as_quote
from hangtag.shared.records import Record

UNPIPED_WIDTH = 118  # every column fits, and so does the line in a CI log
VERDICTS = {"below": "unusually low", "within": "usual", "above": "unusually high"}
WIDEST = 140  # wider rows are hard to follow across


class StreamingTable:
    """Columns have fixed widths, so that rows line up though each is printed as it comes."""

    # By heading, its usual width and its share of what the terminal has over or under those.
    columns: ClassVar[dict[str, tuple[int, float]]]

    def __init__(self, file: Any = None) -> None:
        on_terminal = not file and sys.stdout.isatty()
        self.console = Console(file=file, width=None if on_terminal else UNPIPED_WIDTH)
        spare = min(self.console.width, WIDEST) + 2 - sum(w + 2 for w, _ in self.columns.values())
        self.widths = [max(8, w + int(spare * share // 1)) for w, share in self.columns.values()]
        self.rows = 0

    def start_row(self) -> None:
        if not self.rows:
            self.print_row(*(Text(name, "bold") for name in self.columns))
        self.rows += 1

    def print_row(self, *cells: Text) -> None:
        grid = Table.grid(padding=(0, 2))
        # The last cell takes whatever is left, which gives a failure room for its cause.
        for width in [*self.widths[: len(cells) - 1], None]:
            grid.add_column(width=width, no_wrap=width is not None, overflow="ellipsis")
        grid.add_row(*cells)
        self.console.print(grid)


class QuoteTable(StreamingTable):
    columns: ClassVar = {
        "Product": (16, 0.7),
        "Brand": (10, 0.3),
        "Listed": (10, 0),
        "Price (80% range)": (30, 0),
        "Gap": (8, 0),
        "Evidence": (8, 0),
        "For its brand and kind": (22, 0),
    }

    def __init__(self, with_reasons: bool, file: Any = None) -> None:
        super().__init__(file)
        self.with_reasons = with_reasons

    def add(self, priced: Quote | Record) -> None:
        self.start_row()
        price = (quote := as_quote(priced)).price
        verdict = price and price.verdict and VERDICTS[price.verdict]
        cells = (
            quote.title or quote.id,
            quote.brand,
            quote.listed_price and f"{quote.listed_price:,.2f}",
            price,
            None if quote.gap_percent is None else f"{quote.gap_percent:+,.0f}%",
            price and price.evidence,
            "implausible" if IMPLAUSIBLE_FLAG in quote.flags else verdict,
        )
        self.print_row(*(Text(printable(str(cell or ""))) for cell in cells))
        if self.with_reasons and price and price.reason:
            self.console.print(Text(f"  {printable(price.reason)}", "dim"))


class RecordTable(StreamingTable):
    columns: ClassVar = {
        "Product": (16, 0.55),
        "Garment": (20, 0.15),
        "Colours": (19, 0.3),
        "Complexity": (10, 0),
        "Price (80% range)": (24, 0),
    }

    def add(self, record: Record) -> None:
        self.start_row()
        file_name = PurePath(record.image_url.partition("?")[0]).name
        name = Text(printable(record.title or file_name or record.id))
        if record.error:
            cause = printable(f"failed ({record.error.code}): {record.error.message}")
            self.print_row(name, Text(cause, "red"))
        elif not record.garments:
            self.print_row(name, Text("no garment", "dim"))
        else:
            garment = record.garments[0]
            others = f" +{len(record.garments) - 1}" if len(record.garments) > 1 else ""
            crops = [
                Text.assemble(("● " * self.console.is_terminal, color.hex), color.name)
                for color in garment.colors[:3]
                if color is garment.colors[0] or color.share >= 0.12
            ]
            sure = "" if garment.confidence is None else f" {garment.confidence:.0%}"
            self.print_row(
                name,
                Text(f"{garment.subclass or garment.superclass}{sure}{others}"),
                Text(", ").join(crops),
                Text("" if garment.complexity is None else f"{garment.complexity:.2f}"),
                Text(str(record.price or "not a garment by its title")),
            )


def progress_bar(console: Console | None = None) -> progress.Progress:
    """Drawn on a terminal only. Given the table's console, it stays below the table."""
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("products"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console if console and console.is_terminal else Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
