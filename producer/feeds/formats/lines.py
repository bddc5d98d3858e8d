"""A feed's text, a line at a time."""

import io
import re
from collections import deque
from collections.abc import Iterator

import chardet

from hangtag.producer.feeds.formats.header import Header

Line = tuple[int, str]

MAX_ROW_CHARACTERS = 4_000_000  # room for a whole page's HTML in a cell
TOO_LONG = f"it is over {MAX_ROW_CHARACTERS:,} characters long"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
UNDECODED = re.compile("[\udc80-\udcff]")


def pieces_of(
    file: io.BufferedReader, header: Header, declared: str | None = None
) -> Iterator[Line]:
    """Lines, with a very long one in several pieces of the same number."""
    found = chardet.detect(file.peek(), include_encodings=UNICODE, no_match_encoding="utf-8")
    encoding = declared or found["encoding"] or "utf-8"
    errors = "surrogateescape" if encoding.lower().startswith("utf-8") else "replace"
    text, number = io.TextIOWrapper(file, encoding, errors, newline=""), 1
    while piece := text.readline(MAX_ROW_CHARACTERS):
        if not piece.isascii() and UNDECODED.search(piece):
            import ftfy

            # By the line, so that one stray byte leaves the others alone, and a pipe needs no seek.
            piece, guess = ftfy.guess_bytes(piece.encode(errors=errors))
            name = guess.removeprefix("sloppy-")
            header.note(number, f"it is not UTF-8, so it and any like it are read as {name}")
        yield number, piece
        number += piece[-1] in "\r\n"


def is_whole(piece: str) -> bool:
    return len(piece) < MAX_ROW_CHARACTERS or piece[-1] in "\r\n"


def rest_of_line(first: Line, pieces: Iterator[Line]) -> Iterator[Line]:
    """`first`, and the pieces that finish its line."""
    piece: Line | None = first
    while piece:
        yield piece
        piece = None if is_whole(piece[1]) else next(pieces, None)


def whole_lines(pieces: Iterator[Line]) -> Iterator[tuple[int, str | None]]:
    """None for a line that is too long."""
    for piece in pieces:
        if is_whole(piece[1]):
            yield piece
        else:
            deque(rest_of_line(piece, pieces), maxlen=0)
            yield piece[0], None
