"""Splits a feed's text into rows, one at a time, whatever happens to the row before."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import chardet
import msgspec

from hangtag.shared.errors import HangtagError

MAX_ROW_CHARACTERS = 4_000_000
HEADER_WITHIN_LINES = 50
DELIMITERS = ",;\t|"
# One single-byte code page only: a few accented letters cannot tell them apart.
ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252".split()

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | str]  # its line, and its cells by column or what is wrong with it
# Given the cells of a line, how many fields they name, or 0 if they cannot be the header.
HeaderScore = Callable[[Sequence[str]], int]

csv.field_size_limit(MAX_ROW_CHARACTERS)


def text_of(file: io.BufferedReader) -> io.TextIOWrapper:
    if file.seekable():
        pieces = iter(lambda: file.readline(10_000), b"")
        sample = b"".join(islice((piece for piece in pieces if not piece.isascii()), 200))
        file.seek(0)
    else:
        sample = file.peek()
    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    return io.TextIOWrapper(file, encoding, errors="replace", newline="")


def lines_of(text: io.TextIOBase) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS:
            raise HangtagError(f"line {number} is over {MAX_ROW_CHARACTERS:,} characters long")
        yield number, line


def json_rows(lines: Iterator[Line]) -> Iterator[Row]:
    # Numbers stay as they were written, so that an id of 1.10 is not 1.1.
    decoder = msgspec.json.Decoder(dict[str, Any], float_hook=Number)
    for number, line in lines:
        if line.strip():
            try:
                yield number, decoder.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                yield number, f"not a JSON object ({error})"


class Number(str):
    """A JSON number with a fraction. Unlike text, its dot is known to mark decimals."""


def table_rows(header: list[str], delimiter: str, lines: Iterator[Line]) -> Iterator[Row]:
    again: deque[Line] = deque()
    taken: list[Line] = []

    def remaining() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    def split(source: Iterator[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(source, delimiter=delimiter, strict=strict, skipinitialspace=True)

    reader = split(remaining(), strict=True)
    while True:
        taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # A stray quote swallows the lines after it, so those are read again.
            again.extendleft(reversed(taken[1:]))
            reader = split(remaining(), strict=True)
            cells = next(split(iter([taken[0][1]]), strict=False))
            if len(cells) != len(header) or taken[0][1].count('"') % 2:
                yield taken[0][0], "a quote is not closed"
                continue
        if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            yield taken[0][0], f"{len(cells)} cells under {len(header)} columns; quote its text"
        elif cells != header and "".join(cells).strip():
            yield taken[0][0], dict(zip(header, cells, strict=False))


def rows_of(file: io.BufferedReader, score: HeaderScore, wanted: str) -> Iterator[Row]:
    """Tells JSON Lines from a table by content. `wanted` describes the columns it must have."""
    lines = (line for line in lines_of(text_of(file)))
    above: list[str] = []
    for number, line in islice(lines, HEADER_WITHIN_LINES):
        if line.lstrip().startswith("{"):
            broken = ((n, "not a JSON object") for n, text in enumerate(above, 1) if text.strip())
            yield from chain(broken, json_rows(chain([(number, line)], lines)))
            return
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in DELIMITERS
        }
        delimiter = max(splits, key=lambda d: (score(splits[d]), len(splits[d])))
        if score(splits[delimiter]):
            yield from table_rows(splits[delimiter], delimiter, lines)
            return
        above.append(line)
    if first := next((line.strip() for line in above if line.strip()), None):
        raise HangtagError(f"no {wanted} column; it begins {first[:120]!r}")
