"""Tells a feed's format by its first bytes, and reads those that are not text."""

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

from hangtag.producer.feeds.documents import Row, xml_rows
from hangtag.producer.feeds.rows import HEADER_WITHIN_LINES, Header, cells_under, text_rows
from hangtag.shared.errors import HangtagError

MAX_UNPACKED_BYTES = 20_000_000_000  # tens of millions of products; more is a gzip bomb
MAX_WORKBOOK_BYTES = 100_000_000  # a sheet is read whole, into many times its size
GZIP, PARQUET, ZIP = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"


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


def parquet_rows(file: Any, header: Header) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(file)
        if not header.score(table.schema_arrow.names):
            raise header.missing(", ".join(table.schema_arrow.names))
        rows = (row for batch in table.iter_batches(2048) for row in batch.to_pylist())
        yield from enumerate(rows, 1)
    except pyarrow.ArrowException as error:
        raise HangtagError(f"it is not whole Parquet ({error})") from None


def workbook_rows(file: Any, header: Header) -> Iterator[Row]:
    """From every sheet that has a header."""
    from python_calamine import CalamineError, CalamineWorkbook

    if file.seek(0, io.SEEK_END) > MAX_WORKBOOK_BYTES:
        raise HangtagError(f"a workbook may have {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except CalamineError as error:
        raise HangtagError(f"it is not an xlsx workbook ({error})") from None
    found, first = False, ""
    for sheet in filter(lambda sheet: sheet.height, sheets):
        names = None
        for number, values in enumerate(sheet.iter_rows(), 1):
            # Whole numbers are stored as floats, and an id must not gain a ".0".
            cells = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
            if names:
                if row := cells_under(names, cells):
                    yield number, row
            elif number <= HEADER_WITHIN_LINES:
                texts = [str(cell) for cell in cells]
                names = texts if header.score(texts) else None
                found, first = found or bool(names), first or ", ".join(filter(None, texts))
    if not found:
        raise header.missing(first)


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
        yield from xml_rows(file)
    else:
        yield from text_rows(file, header)


def rows_of(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    return (unzipped_rows if file.peek(2).startswith(GZIP) else plain_rows)(file, header)
