"""What several commands print."""

import codecs
import gc
import logging
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import msgspec

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.files import atomic_write

log = logging.getLogger(__name__)


FORMATS = ("jsonl", "csv", "parquet", "xlsx")


def format_for(kind: str | None, out: Path | None, table_on_terminal: bool = False) -> str:
    suffix = out.suffix[1:].lower() if out else ""
    if table_on_terminal and not (kind or out) and sys.stdout.isatty():
        return "table"
    kind = kind or (suffix if suffix in FORMATS else "jsonl")
    if kind in ("parquet", "xlsx") and not out and sys.stdout.isatty():
        raise HangtagError(f"{kind} is not text; add --out FILE")
    return kind


def writing(out: Path | None) -> AbstractContextManager[BinaryIO]:
    """A device or pipe such as /dev/stdout must be written to, not replaced."""
    if out is None:
        return nullcontext(sys.stdout.buffer)
    special = out.is_symlink() or (out.exists() and not out.is_file())
    return open(out, "wb") if special else atomic_write(out)


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common() if count)


def skipped_text(skipped: Counter[str]) -> str:
    return f"; skipped: {counted(skipped)}" if +skipped else ""


def log_skipped(skipped: Counter[str]) -> None:
    if skipped:
        log.info("skipped: %s", counted(skipped))


def print_lines(
    values: Iterable[object], at_once: bool, nothing: str, file: BinaryIO | None = None
) -> None:
    """As JSON Lines. `at_once` is for input that streams; `nothing` is the error for no values."""
    out, encode, printed = file or sys.stdout.buffer, msgspec.json.Encoder().encode, False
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


def printable(text: str) -> str:
    """Crawled text could hold escape codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(
    names: Sequence[str],
    figures: Sequence[str],
    rows: Iterable[Sequence[str]],
    file: BinaryIO | None = None,
) -> None:
    """The columns of `names` come first, and those of `figures` are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*names, box=None, pad_edge=False)
    for name in figures:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    to_screen = file in (None, sys.stdout.buffer)
    text = None if to_screen or not file else codecs.getwriter("utf-8")(file)
    width = None if to_screen and sys.stdout.isatty() else 200
    Console(file=cast(TextIO | None, text), width=width).print(table)
