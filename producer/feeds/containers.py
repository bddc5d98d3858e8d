"""Tells a feed's format by its first bytes."""

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator

from hangtag.producer.feeds.formats.header import Header, Row
from hangtag.producer.feeds.formats.parquet import parquet_rows
from hangtag.producer.feeds.formats.workbooks import workbook_rows
from hangtag.producer.feeds.formats.xml_items import xml_rows
from hangtag.producer.feeds.rows import text_rows
from hangtag.shared.errors import HangtagError

MAX_UNPACKED_BYTES = 20_000_000_000  # tens of millions of products; more is a gzip bomb
GZIP, PARQUET, ZIP = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"
FEED_SUFFIXES = set(
    ".csv .tsv .txt .json .jsonl .jl .ndjson .xml .rss .atom .xlsx .parquet .gz".split()
)


def is_image(start: bytes) -> bool:
    signatures = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"II*\0", b"MM\0*")
    return start.startswith(signatures) or start[4:8] == b"ftyp"


def unzipped_rows(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    problem = None
    with tempfile.TemporaryFile() as plain:
        try:
            with gzip.open(file) as packed:
                while block := packed.read1(1 << 20):
                    if plain.write(block) and plain.tell() > MAX_UNPACKED_BYTES:
                        raise HangtagError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
        except EOFError, zlib.error, gzip.BadGzipFile:
            problem = "the gzip file is cut off or damaged; the rows before that are kept"
        plain.seek(0)
        held: Row | None = None
        for row in plain_rows(plain, header):  # type: ignore[arg-type]
            if held:
                yield held
            held = row
    # The last row of a cut-off file may have lost the end of its price.
    if problem:
        yield held[0] if held else 1, problem
    elif held:
        yield held


def plain_rows(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    start = file.peek(512)[:512]
    if start.startswith((PARQUET, ZIP)):
        read = parquet_rows if start.startswith(PARQUET) else workbook_rows
        if file.seekable():
            yield from read(file, header)
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                yield from read(copy, header)
    elif start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
        yield from xml_rows(file, header)
    else:
        yield from text_rows(file, header)


def rows_of(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    return (unzipped_rows if file.peek(2).startswith(GZIP) else plain_rows)(file, header)
