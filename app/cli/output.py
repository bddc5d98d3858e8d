"""What several commands print."""

import gc
import logging
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from hangtag.shared.errors import HangtagError

log = logging.getLogger(__name__)


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common() if count)


def skipped_text(skipped: Counter[str]) -> str:
    return f"; skipped: {counted(skipped)}" if +skipped else ""


def log_skipped(skipped: Counter[str]) -> None:
    if skipped:
        log.info("skipped: %s", counted(skipped))


def print_lines(values: Iterable[object], at_once: bool, nothing: str) -> None:
    """As JSON Lines. `at_once` is for input that streams; `nothing` is the error for no values."""
    out, encode, printed = sys.stdout.buffer, msgspec.json.Encoder().encode, False
    for value in values:
        if not printed:
            gc.freeze()  # what is loaded by now stays, and need not be searched for cycles
        out.write(encode(value) + b"\n")
        printed = True
        if at_once:
            out.flush()
    out.flush()
    if not printed:
        raise HangtagError(nothing)


def print_table(
    names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    """The columns of `names` come first, and those of `figures` are set to the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*names, box=None, pad_edge=False)
    for name in figures:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(table)
