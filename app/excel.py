"""Writes a table as an Excel workbook, in which crawled text stays text."""

import io
from collections.abc import Iterable
from datetime import date
from typing import BinaryIO

import pyarrow as pa
from xlsxwriter import Workbook

from hangtag.market.rows import Row
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import is_web
from hangtag.shared.spreadsheets import CONTROLS

# Excel's own limits. A longer or later link stays as text.
MAX_ROWS, MAX_LINKS, LONGEST_LINK = 1_048_575, 65_530, 2079
WIDTHS = {"title": 44, "url": 24, "group": 24}  # by a name's last word; others fit their heading


def write_workbook(schema: pa.Schema, rows: Iterable[Row], file: BinaryIO) -> None:
    plain = dict.fromkeys(("strings_to_formulas", "strings_to_urls"), False)
    book = Workbook(content := io.BytesIO(), {"constant_memory": True, **plain})
    sheet, day = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
    for column, name in enumerate(schema.names):
        sheet.set_column(
            column, column, WIDTHS.get(name.rpartition("_")[2], max(12, len(name) + 3))
        )
    sheet.write_row(0, 0, schema.names, book.add_format({"bold": True}))
    days = [pa.types.is_date(kind) for kind in schema.types]
    pages = [name.endswith("url") and name != "image_url" for name in schema.names]
    number = links = 0
    for number, row in enumerate(rows, 1):
        if number > MAX_ROWS:
            raise HangtagError(f"Excel holds {MAX_ROWS:,} rows; write CSV or Parquet")
        for column, cell in enumerate(row):
            if not isinstance(cell, str):
                sheet.write(number, column, cell)
            elif days[column]:
                sheet.write_datetime(number, column, date.fromisoformat(cell), day)
            elif pages[column] and is_link(cell) and (links := links + 1) <= MAX_LINKS:
                sheet.write_url(number, column, cell)
            else:
                sheet.write_string(number, column, CONTROLS.sub("", cell))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, number, len(schema) - 1)
    book.close()
    file.write(content.getbuffer())


def is_link(text: str) -> bool:
    # Escaping may triple its length, and the library knows only schemes in lower case.
    is_plain = text.isprintable() and text.startswith("http") and len(text) * 3 <= LONGEST_LINK
    return is_plain and is_web(text)
