"""Reads cells as text, objects and dates, never guessing between two readings."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from dateutil import parser as date_parser

from hangtag.producer.feeds.columns import columns_of

EMPTY = frozenset(["", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "#N/A", "-", "[]", "{}"])
NAME_KEYS = tuple("name displayname label title text content rendered value default en".split())
LANGUAGE = re.compile(r"[a-z]{2}[-_][A-Za-z]{2}|(?!id)[a-z]{2}")
WRITTEN_OBJECT = re.compile(r"""[\[{]\s*[\[{"'\d]""")
MAX_WRITTEN_CHARACTERS = 200_000  # a list of a thousand URLs; Python's parser is slow beyond
MAX_DEPTH = 8  # real values are within five levels of their row
NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
SPREADSHEET_EPOCH = date(1899, 12, 30)


class Number(str):
    """A stored number with a fraction. Unlike text, its dot is known to mark decimals."""


class UnclearValue(ValueError):
    """The message says why a value cannot be used, and what would settle it."""


# Numbers stay as they were written, so that an id of 1.10 is not 1.1. Python writes NaN into JSON.
DECODER = json.JSONDecoder(parse_float=Number, parse_constant=lambda _: None, strict=False)


def structured(value: Any) -> Any:
    """The list or object that a cell spells out, in JSON or as Python prints it; else the cell."""
    if type(value) is str and len(value) < MAX_WRITTEN_CHARACTERS and WRITTEN_OBJECT.match(value):
        with suppress(ValueError, RecursionError):
            return DECODER.decode(value)
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            if isinstance(written := ast.literal_eval(value), list | dict):
                return written
    return value


def text_of(value: Any, keys: Sequence[str] = NAME_KEYS, depth: int = 0) -> str | None:
    """A cell as text. Of a list, the first item; of an object, the first of `keys` that it has."""
    if type(value) is str:
        return None if (text := value.strip()) in EMPTY else text
    if isinstance(value, dict):
        present = columns_of(tuple(value))
        translated = all(LANGUAGE.fullmatch(str(key)) for key in value)
        value = [value[present[k]] for k in keys if k in present] or [*value.values()] * translated
    if isinstance(value, list | tuple):
        texts = (text_of(item, keys, depth + 1) for item in value if depth < MAX_DEPTH)
        return next(filter(None, texts), None)
    if value is None or str(value) in EMPTY:
        return None
    return Number(value) if isinstance(value, Number | float | Decimal) else str(value)


def day_comes_first(text: str) -> bool | None:
    """What a date such as 25/03/2026 shows about its feed, or None if it shows nothing."""
    if not (found := NUMERIC_DATE.match(text)):
        return None
    if int(found[1]) > 12 or (found[2] == "." and int(found[3]) <= 12):
        return True
    return False if int(found[3]) > 12 else None


@lru_cache(maxsize=4096)
def read_date(text: str, day_first: bool | None) -> str:
    """YYYY-MM-DD. `day_first` is what is known of the feed's other dates."""
    with suppress(ValueError):
        if not re.fullmatch(r"\d{9,}(\.\d+)?", text):
            return datetime.fromisoformat(text).date().isoformat()
    if re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", text):
        return f"{text}-01"
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):
        return (SPREADSHEET_EPOCH + timedelta(int(text[:5]))).isoformat()
    if re.fullmatch(r"[12]\d{9}(\d{3}|\.\d+)?", text):
        return datetime.fromtimestamp(int(text[:10]), UTC).date().isoformat()
    if found := NUMERIC_DATE.match(text):
        shown = day_comes_first(text)
        day_first = day_first if shown is None else shown
        if day_first is None and int(found[1]) != int(found[3]):
            raise UnclearValue("day and month could be either way round; add --dates dmy or mdy")
    try:
        # Two defaults that give two answers show that the year or month is missing.
        one, other = (
            date_parser.parse(
                text[:100], default=default, ignoretz=True, dayfirst=bool(found and day_first)
            ).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 1))
        )
        if one == other:
            return one.isoformat()
    except ValueError, ArithmeticError:
        pass
    raise UnclearValue("it is not a date")
