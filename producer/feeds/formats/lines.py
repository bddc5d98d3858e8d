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
UTF_8 = "utf-8-sig"  # with or without a byte-order mark
UNICODE = [UTF_8, "utf-16", "utf-16-le", "utf-16-be"]
UNDECODED = re.compile("[\udc80-\udcff]")


def pieces_of(
    file: io.BufferedReader, header: Header, declared: str | None = None
) -> Iterator[Line]:
    """Lines, with a very long one in several pieces of the same number."""
    # Only UTF-16 has zero bytes. Given any other text, chardet would load 25 MB of language models.
    sample = start if b"\0" in (start := file.peek()) else b""
    found = chardet.detect(
        sample, include_encodings=UNICODE, no_match_encoding=UTF_8, empty_input_encoding=UTF_8
    )
    encoding = declared or found["encoding"] or UTF_8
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


def skip_rest(first: Line, pieces: Iterator[Line]) -> None:
    deque(rest_of_line(first, pieces), maxlen=0)
