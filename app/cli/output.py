"""What several commands print."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from hangtag.shared.errors import HangtagError


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common() if count)


def print_lines(values: Iterable[object], at_once: bool, nothing: str) -> None:
    """As JSON Lines. `at_once` is for input that streams; `nothing` is the error for no values."""
    out, encode, printed = sys.stdout.buffer, msgspec.json.Encoder().encode, False
    for value in values:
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
