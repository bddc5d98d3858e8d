"""What a person sees on a terminal: a table that grows row by row, and a progress bar."""

import sys
from pathlib import PurePath

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hangtag.shared.records import Record

WIDTHS = {"Product": 16, "Garment": 20, "Colours": 19, "Complexity": 10, "Price (80% range)": 24}
UNPIPED_WIDTH = 118  # every column fits, and so does the line in a CI log


def printable(text: str) -> str:
    """Crawled text could hold escape codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


class RecordTable:
    """Columns have fixed widths, so that rows line up though each is printed as it comes."""

    def __init__(self) -> None:
        self.console = Console(width=None if sys.stdout.isatty() else UNPIPED_WIDTH)
        spare = min(self.console.width, 140) - sum(WIDTHS.values()) - 2 * (len(WIDTHS) - 1)
        self.widths = list(WIDTHS.values())
        for column, share in enumerate((0.55, 0.15, 0.3)):
            self.widths[column] = max(8, self.widths[column] + int(spare * share // 1))
        self.rows = 0

    def print_row(self, *cells: Text) -> None:
        grid = Table.grid(padding=(0, 2))
        # The last cell takes whatever is left, which gives a failure room for its cause.
        for width in [*self.widths[: len(cells) - 1], None]:
            grid.add_column(width=width, no_wrap=width is not None, overflow="ellipsis")
        grid.add_row(*cells)
        self.console.print(grid)

    def add(self, record: Record) -> None:
        if not self.rows:
            self.print_row(*(Text(name, "bold") for name in WIDTHS))
        self.rows += 1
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
            self.print_row(
                name,
                Text(f"{garment.subclass} {garment.confidence:.0%}{others}"),
                Text(", ").join(crops),
                Text(f"{garment.complexity:.2f}"),
                Text(str(record.price) if record.price else ""),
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
