"""Splits a feed's text into rows, one at a time, whatever happens to the row before."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import chardet

from hangtag.producer.feeds.documents import WRAPPER, Line, Row, json_document, json_lines
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import IMAGE_SUFFIX

MAX_ROW_CHARACTERS = 4_000_000  # room for a whole page's HTML in a cell
HEADER_WITHIN_LINES = 50  # titles and notes above a header take a few
DELIMITERS = ",;\t|"
# One single-byte code page only: a few accented letters cannot tell them apart.
ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252".split()

ARRAY = re.compile(r'\[\s*([{"\]]|$)')
IMAGE_ALONE = re.compile(rf"(https?:)?//\S.*|[^,;\t|]+{IMAGE_SUFFIX}", re.IGNORECASE)

csv.field_size_limit(MAX_ROW_CHARACTERS)


@dataclass(frozen=True)
class Header:
    score: Callable[[Sequence[str]], int]  # how many fields the cells name; 0 if not a header
    needs: Sequence[str]

    def missing(self, start: str) -> HangtagError:
        return HangtagError(
            f"no {' or '.join(self.needs)} column; if one has another name, add "
            f"--map {self.needs[0]}=COLUMN. It begins {start[:200]!r}"
        )


def text_of(file: io.BufferedReader) -> io.TextIOWrapper:
    if file.seekable():
        pieces = iter(lambda: file.readline(10_000), b"")
        sample = b"".join(islice((piece for piece in pieces if not piece.isascii()), 200))
        file.seek(0)
    else:
        sample = file.peek()
    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    return io.TextIOWrapper(file, encoding, errors="replace", newline="")


def pieces_of(text: io.TextIOBase) -> Iterator[Line]:
    """Lines, with a very long one in several pieces."""
    return enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1)


def whole(pieces: Iterator[Line]) -> Iterator[Line]:
    for piece in pieces:
        if len(piece[1]) == MAX_ROW_CHARACTERS:
            raise HangtagError(f"line {piece[0]} is over {MAX_ROW_CHARACTERS:,} characters long")
        yield piece


def cells_under(header: list[str], cells: list[Any]) -> dict[str, Any] | None:
    """None for an empty row, or the header again."""
    if cells == header or not (str(cells[0]).strip() or "".join(map(str, cells)).strip()):
        return None
    return dict(zip(header, cells, strict=False))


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
        elif cells and (row := cells_under(header, cells)):
            yield taken[0][0], row


def json_rows(first: Line, pieces: Iterator[Line]) -> Iterator[Row]:
    start, head = first[1].strip(), [first]
    if start == "[":
        head += islice(pieces, 1)
        second = head[-1][1].strip()
        by_line = second.startswith("{") and second.endswith(("}", "},"))
    elif start.startswith("["):
        by_line = start.startswith("[{") and start.endswith("},")
    else:
        wrapped = WRAPPER.match(start[1:].lstrip()) or (WRAPPER.search(start) and start[-1] != "}")
        by_line = start != "{" and not wrapped
    rest = chain(head, pieces)
    return json_lines(whole(rest)) if by_line else json_document(rest)


def text_rows(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    """Tells JSON from a table, and both from a list of images, by content."""
    pieces = pieces_of(text_of(file))
    above: list[Line] = []
    for number, line in islice(pieces, HEADER_WITHIN_LINES):
        if (text := line.strip()).startswith("{") or ARRAY.match(text):
            yield from ((n, "not a JSON object") for n, _ in above)
            yield from json_rows((number, line), pieces)
            return
        next(whole(iter([(number, line)])))
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in DELIMITERS
        }
        delimiter = max(splits, key=lambda d: (header.score(splits[d]), len(splits[d])))
        if header.score(splits[delimiter]):
            yield from table_rows(splits[delimiter], delimiter, whole(pieces))
            return
        if text and not text.startswith("#"):
            if not above and IMAGE_ALONE.fullmatch(text) and "image_url" in header.needs:
                listed = ((n, text.strip()) for n, text in chain([(number, line)], whole(pieces)))
                yield from ((n, {"image_url": t}) for n, t in listed if t and t[0] != "#")
                return
            above.append((number, text))
    if above:
        raise header.missing(above[0][1])
