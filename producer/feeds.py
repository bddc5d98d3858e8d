"""Turns a feed's rows into products."""

import io
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from hangtag.producer.columns import FIELDS, match_columns
from hangtag.producer.rows import Number, Row, rows_of
from hangtag.producer.values import (
    UnclearValue,
    day_comes_first,
    read_amount,
    read_currency,
    read_date,
)
from hangtag.shared.countries import country_code
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import resolve
from hangtag.shared.records import SCHEMA, Product, Record, StoredProduct, digest

log = logging.getLogger(__name__)

ROWS_REPORTED = 20
MAX_FIELD_CHARACTERS = 8192
EMPTY = {"", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "#N/A", "-"}
Opener = Callable[[], AbstractContextManager[io.BufferedReader]]

columns_of = lru_cache(maxsize=256)(match_columns)


@dataclass
class Reading:
    """How feeds are to be read, and a count of what could not be."""

    needs: tuple[str, ...] = ("image_url",)  # a feed must have one of these
    keep_records: bool = False
    defaults: Mapping[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    bad_rows: int = 0

    def __post_init__(self) -> None:
        if unknown := set(self.defaults) - set(FIELDS):
            raise HangtagError(f"{min(unknown)!r} is not a field; they are {', '.join(FIELDS)}")


def text_of(value: Any) -> str | None:
    """A cell as text. Of a list, the first item."""
    if not isinstance(value, str):
        if isinstance(value, list | tuple):
            return text_of(value[0]) if value else None
        if value is None or isinstance(value, dict):
            return None
        value = Number(value) if isinstance(value, float) else str(value)
    text: str = value if isinstance(value, Number) else value.strip()
    return None if text in EMPTY else text


def stored_product(row: Mapping[str, Any]) -> StoredProduct | str:
    try:
        record = msgspec.json.decode(msgspec.json.encode(row, enc_hook=float), type=Record)
    except msgspec.ValidationError as error:
        return f"not a record ({error})"
    if record.schema > SCHEMA:
        raise HangtagError(f"it has records of schema {record.schema}; upgrade hangtag")
    return StoredProduct(id=record.id, image_url=record.image_url, record=record)


class Feed:
    """`base` is the folder or URL that relative images are under."""

    def __init__(
        self, name: str, base: str, reading: Reading, opener: Opener | None = None
    ) -> None:
        self.name, self.base, self.reading, self.opener = name, base, reading, opener
        self.unclear: Counter[tuple[str, str]] = Counter()
        self.rereadable = False

    def __iter__(self) -> Iterator[Product]:
        return map(itemgetter(0), self.with_rows())

    def with_rows(self) -> Iterator[tuple[Product, Any]]:
        try:
            usable = unusable = 0
            for line, row in self.rows():
                product = row if isinstance(row, str) else self.product(row, line)
                if isinstance(product, str):
                    unusable += 1
                    self.skip(line, product, unusable)
                else:
                    usable += 1
                    yield product, row
            if unusable and not usable:
                raise HangtagError(f"none of its {unusable:,} rows can be read")
        except HangtagError as error:
            raise HangtagError(f"{self.name}: {error}") from None
        except OSError as error:
            raise HangtagError(f"{self.name}: {error.strerror or error}") from None

    def rows(self) -> Iterator[Row]:
        def score(cells: Sequence[str]) -> int:
            found = match_columns(cells)
            return len(found) if any(name in found for name in self.reading.needs) else 0

        assert self.opener
        with self.opener() as file:
            self.rereadable = file.seekable()
            yield from rows_of(file, score, " or ".join(self.reading.needs))

    def skip(self, line: int, problem: str, count: int) -> None:
        self.reading.bad_rows += 1
        if count <= ROWS_REPORTED:
            more = " (further ones are only counted)" if count == ROWS_REPORTED else ""
            log.warning("%s line %d skipped: %s%s", self.name, line, problem, more)

    @cached_property
    def day_first(self) -> bool | None:
        """Reads the feed a second time, for a date that can only be one way round."""
        if self.reading.day_first is None and self.rereadable:
            for _, row in self.rows():
                date = None if isinstance(row, str) else self.cells(row).get("date")
                if date and (shown := day_comes_first(date)) is not None:
                    return shown
        return self.reading.day_first

    def cells(self, row: Mapping[str, Any]) -> dict[str, Any]:
        cells = dict(self.reading.defaults)
        for name, column in columns_of(tuple(row)).items():
            if text := text_of(row[column]):
                cells[name] = text
        return cells

    def date(self, text: str) -> str:
        try:
            return read_date(text, self.reading.day_first)
        except UnclearValue:
            return read_date(text, self.day_first)

    def value(self, line: int, name: str, read: Callable[..., Any], text: str, *known: Any) -> Any:
        """What `read` makes of `text`; None, with one message for each cause, if it is unclear."""
        try:
            return read(text, *known)
        except UnclearValue as problem:
            self.unclear[name, str(problem)] += 1
            if self.unclear[name, str(problem)] == 1:
                log.warning(
                    "%s line %d: %s %.60r and any like it are left empty: %s",
                    *(self.name, line, name, text, problem),
                )
            return None

    def product(self, row: Mapping[str, Any], line: int) -> Product | str:
        """The product, or what is wrong with the row."""
        if self.reading.keep_records and "versions" in row and "schema" in row:
            return stored_product(row)
        cells = self.cells(row)
        if not cells.keys() & {"id", *self.reading.needs}:
            return f"it has no {' or '.join(self.reading.needs)}"
        if max(map(len, cells.values())) > MAX_FIELD_CHARACTERS:
            # Such as a picture pasted in as a data: URL. The product still gets its record.
            cells = {name: text[:MAX_FIELD_CHARACTERS] for name, text in cells.items()}
        if country := cells.get("country"):
            country = cells["country"] = country_code(country)
        if date := cells.get("date"):
            cells["date"] = self.value(line, "date", self.date, date)

        currency = None
        for text in (cells.get("currency"), cells.get("price"), cells.get("original_price")):
            if text and not currency and not isinstance(text, Number):
                currency = self.value(line, "currency", read_currency, text, country)
        cells["currency"] = currency
        for name in ("price", "original_price"):
            if text := cells.get(name):
                text = f"{float(text):.6f}" if isinstance(text, Number) else text
                cells[name] = self.value(line, name, read_amount, text, currency, country)

        image = cells.get("image_url")
        cells["image_url"] = resolve(image, self.base) if image else ""
        if "id" not in cells:
            cells["id"] = digest(cells["image_url"]) if image else str(line)
        cells = {name: str(v) if isinstance(v, Number) else v for name, v in cells.items()}
        return Product(**cells)
