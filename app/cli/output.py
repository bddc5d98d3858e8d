"""What several commands print."""

import sys
from collections import Counter
from collections.abc import Iterable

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
