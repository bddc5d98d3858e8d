"""Tells JSON from a table, and both from a list of images, by content."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice

from hangtag.producer.feeds.formats.header import HEADER_WITHIN_LINES, Header, Row
from hangtag.producer.feeds.formats.json_text import json_rows
from hangtag.producer.feeds.formats.lines import TOO_LONG, Line, is_whole, pieces_of, skip_rest
from hangtag.producer.feeds.formats.tables import split, table_rows
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import IMAGE_SUFFIX

__all__ = ["Header", "text_rows"]

DELIMITERS = ",;\t|"
ARRAY = re.compile(r'\[\s*([{"\]]|$|\[\s*\{)')
IMAGE_ALONE = re.compile(rf"(https?:)?//\S.*|[^,;\t|]+{IMAGE_SUFFIX}", re.IGNORECASE)


def listed_images(pieces: Iterator[Line]) -> Iterator[Row]:
    for number, line in pieces:
        if not is_whole(line):
            skip_rest((number, line), pieces)
            yield number, TOO_LONG
        elif (text := line.strip()) and text[0] != "#":
            yield number, {"image_url": text}


def text_rows(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    pieces = pieces_of(file, header)
    above: list[Line] = []
    for number, line in islice(pieces, HEADER_WITHIN_LINES):
        if (text := line.strip()).startswith("{") or ARRAY.match(text):
            yield from ((n, "not a JSON object") for n, _ in above)
            yield from json_rows((number, line), pieces, header)
            return
        if not is_whole(line):
            raise HangtagError(f"line {number}: {TOO_LONG}")
        splits = {delimiter: next(split([line], delimiter)) for delimiter in DELIMITERS}
        delimiter = max(splits, key=lambda d: (header.score(splits[d]), len(splits[d])))
        if header.score(splits[delimiter]):
            yield from table_rows(splits[delimiter], delimiter, pieces)
            return
        if text and not text.startswith(("#", "```")):
            if not above and IMAGE_ALONE.fullmatch(text) and "image_url" in header.needs:
                yield from listed_images(chain([(number, line)], pieces))
                return
            above.append((number, text))
    if above:
        raise header.missing(above[0][1])
