"""Rows from xlsx workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from typing import IO, Any

from hangtag.producer.feeds.formats.header import HEADER_WITHIN_LINES, Header, Row
from hangtag.producer.feeds.formats.tables import cells_under
from hangtag.producer.feeds.formats.unpacking import Allowance
from hangtag.shared.errors import HangtagError

MAX_WORKBOOK_BYTES = 100_000_000  # a sheet is read whole, into many times its size
CELL_BYTES = 32  # what calamine takes for each cell of a sheet's rectangle, empty or not

TAG = rb"<(?:\w+:)?"
# Cells that only have a style close themselves, and take no room.
FILLED_CELL = re.compile(TAG + rb"""c\s[^>]*?\br=["']([A-Za-z]{1,7})(\d{1,12})[^>]*+(?<!/)>""")
UNPLACED_CELL = re.compile(TAG + rb"c(?=[\s/>])(?![^>]*\br=)")
ROW = re.compile(TAG + rb"""row\b(?:[^>]*?\br=["'](\d{1,12}))?""")
SHARED_TEXT = re.compile(rb"""\bt=["']s["'][^>]*>\s*""" + TAG + rb"v>(\d{1,12})")
SHARED_COUNT = re.compile(rb"""uniqueCount=["'](\d{1,20})""")
SHARED_START = re.compile(TAG + rb"si[\s/>]")


def blocks_of(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Whole rows, about a megabyte at a time."""
    rest = b""
    with archive.open(name) as member:
        while block := member.read(max(1 << 20, len(rest))):
            rows, end, rest = (rest + block).rpartition(b"row>")
            yield rows + end
    yield rest


def column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("@"), letters.upper(), 0)


def check_sheet(blocks: Iterator[bytes], shared: list[int], allowance: Allowance) -> None:
    """`shared` has the length of each shared string, which is copied for every cell that has it."""
    width = height = text = unplaced_width = unplaced_height = 0
    for block in blocks:
        if cells := FILLED_CELL.findall(block):
            letters, numbers = map(set, zip(*cells, strict=True))
            width = max(width, *map(column_number, letters))
            height = max(height, *map(int, numbers))
        if UNPLACED_CELL.search(block):  # each follows the one before
            parts = ROW.split(block)
            unplaced_width = max(
                unplaced_width, *(len(UNPLACED_CELL.findall(p)) for p in parts[::2])
            )
            for number in parts[1::2]:
                unplaced_height = int(number or unplaced_height + 1)
                height = max(height, unplaced_height)
        text += sum(shared[n] for n in map(int, SHARED_TEXT.findall(block)) if n < len(shared))
        allowance.check(text, "a sheet's text")
        columns = width + unplaced_width
        allowance.check(
            columns * height * CELL_BYTES, f"a sheet of {height:,} rows and {columns:,} columns"
        )


def check_workbook(file: IO[bytes]) -> None:
    """Calamine cannot be given a bound, and aborts the process when memory runs out."""
    allowance = Allowance(file)
    if allowance.file_bytes > MAX_WORKBOOK_BYTES:
        raise HangtagError(f"a workbook may have {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        if not any(name.lower().endswith("workbook.xml") for name in names):
            raise HangtagError(
                "it is a zip file but no xlsx workbook; unzip it, or save it as xlsx"
            )
        allowance.check(sum(member.file_size for member in archive.infolist()), "unpacking it")
        shared: list[int] = []
        for name in names:
            if "sharedstrings" in name.lower():
                strings = archive.read(name)
                declared = SHARED_COUNT.search(strings)
                allowance.check(int(declared[1]) * CELL_BYTES if declared else 0, "its strings")
                shared = list(map(len, SHARED_START.split(strings)[1:]))
        for name in names:
            if not name.lower().endswith(("sharedstrings.xml", "calcchain.xml")):
                check_sheet(blocks_of(archive, name), shared, allowance)
    file.seek(0)


def sheets_of(file: IO[bytes]) -> Iterator[Iterator[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_workbook(file)
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height:
                yield sheet.iter_rows()
    # A RuntimeError is how zipfile says that a member is encrypted.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HangtagError(f"it is not an xlsx workbook ({error})") from None


def workbook_rows(file: IO[bytes], header: Header) -> Iterator[Row]:
    """From every sheet that has a header."""
    found, first = False, ""
    for sheet in sheets_of(file):
        names = None
        for number, values in enumerate(sheet, 1):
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
