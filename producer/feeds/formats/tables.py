"""Rows from delimited text, each whatever happens to the row before."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from hangtag.producer.feeds.formats.header import Row
from hangtag.producer.feeds.formats.lines import (
    MAX_ROW_CHARACTERS,
    TOO_LONG,
    Line,
    is_whole,
    skip_rest,
)
from hangtag.shared.locations import IMAGE_SUFFIX

LOCATION = re.compile(rf"//|{IMAGE_SUFFIX}", re.IGNORECASE)
# What a column of ids, prices or photos holds, and prose does not.
DATUM = re.compile(rf"\S*\d\S*|(https?:)?//\S+|\S+{IMAGE_SUFFIX}", re.IGNORECASE)

TOTAL = (
    r"(grand |sub-?)?(totals?|sum)|average|(gesamt|zwischen)?summe|gesamt|insgesamt|total général|"
    r"total general|total geral|totale|totaal|(genel )?toplam|razem|suma|summa|totalt|i alt|"
    r"yhteensä|jumlah|итого|всего|合計|合计|総計"
)
# "Total 90" is a line of football shirts, so a count needs a colon, brackets or a noun.
NO_PRODUCT = re.compile(
    rf"({TOTAL})( (rows|items|products))? ?(:.*|\(.*\))?|(total:? )?\(?\d+ (rows|items|products)"
    r"( \w+)?\)?|(```|~~~)\w*|:?[-=]{3,}:?",
    re.IGNORECASE,
)

csv.field_size_limit(MAX_ROW_CHARACTERS)


def split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)


def cells_under(header: list[str], cells: list[Any]) -> dict[str, Any] | None:
    """None for an empty row, or the header again."""
    if cells == header or not (str(cells[0]).strip() or "".join(map(str, cells)).strip()):
        return None
    return dict(zip(header, cells, strict=False))


def is_no_product(row: dict[str, Any]) -> bool:
    """For a total, or a Markdown fence or rule."""
    cells = iter(row.values())
    first = next(filter(None, cells), None)
    if type(first) is not str or first.isdecimal() or not NO_PRODUCT.fullmatch(first.strip()):
        return False
    return not any(isinstance(c, list | dict) or LOCATION.search(str(c)) for c in cells)


def are_rows(lines: list[Line], delimiter: str, width: int) -> bool:
    """Whether lines that a pair of quotes joins are each a row, with data in the same column."""
    rows = [text.strip("\r\n").split(delimiter) for _, text in lines if text.strip()]
    return all(len(row) >= width for row in rows) and any(
        all(len(cell) < 2000 and DATUM.fullmatch(cell.strip()) for cell in column)
        for column in zip(*rows, strict=False)
        if '"' not in column[0]
    )


def table_rows(header: list[str], delimiter: str, pieces: Iterator[Line]) -> Iterator[Row]:
    again: deque[Line] = deque()
    taken: list[Line] = []
    too_long: list[Row] = []

    def remaining() -> Iterator[str]:
        while line := again.popleft() if again else next(pieces, None):
            number, text = line
            if not is_whole(text):
                skip_rest(line, pieces)
                too_long.append((number, TOO_LONG))
                line = number, "\n"
            taken.append(line)
            yield line[1]

    reader = split(remaining(), delimiter, strict=True)
    while True:
        taken.clear()
        try:
            cells = next(reader)
            stray = len(taken) > 1 and are_rows(taken, delimiter, len(header))
        except StopIteration:
            return
        except csv.Error:
            stray = True
        while too_long:
            yield too_long.pop(0)
        number, text = taken[0]
        if stray:
            # A stray quote swallows the lines after it, so those are read again.
            again.extendleft(reversed(taken[1:]))
            reader = split(remaining(), delimiter, strict=True)
            cells = next(split([text], delimiter))
            if len(cells) != len(header) or text.count('"') % 2:
                yield number, "a quote is not closed"
                continue
        if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            yield number, f"{len(cells)} cells under {len(header)} columns; quote its text"
        elif cells and (row := cells_under(header, cells)):
            yield number, row
