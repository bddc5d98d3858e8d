"""Turns a feed's rows into products."""

import io
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

import msgspec

from hangtag.producer.feeds.cells import Picker, first_image
from hangtag.producer.feeds.columns import FIELDS
from hangtag.producer.feeds.containers import rows_of
from hangtag.producer.feeds.documents import Row
from hangtag.producer.feeds.rows import Header
from hangtag.producer.feeds.values import (
    Number,
    UnclearValue,
    day_comes_first,
    read_amount,
    read_currency,
    read_date,
)
from hangtag.producer.feeds.variants import folding
from hangtag.shared.countries import country_code
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import is_web, resolve
from hangtag.shared.records import SCHEMA, Product, Record, StoredProduct, digest
from hangtag.shared.storage.formats import check_format

log = logging.getLogger(__name__)

ROWS_REPORTED = 20  # enough to see what is wrong, without flooding the terminal
PRICES_REMEMBERED = 50_000  # a few MB, and more than most crawls have
MAX_FIELD_CHARACTERS = 8192  # the longest URL that servers commonly take
WHOLE = re.compile(r"\D*\d+(\.0)?\D*")  # a float column writes 2900 as 2900.0
SURROGATE = re.compile("[\ud800-\udfff]")
Opener = Callable[[], AbstractContextManager[io.BufferedReader]]


@dataclass
class Reading:
    """How feeds are to be read, and a count of what could not be."""

    needs: tuple[str, ...] = ("image_url",)  # a feed must have one of these
    keep_records: bool = False
    defaults: Mapping[str, str] = field(default_factory=dict)
    mapping: Mapping[str, str] = field(default_factory=dict)
    base: str | None = None
    day_first: bool | None = None
    cents: bool = False  # prices written as bare whole numbers are hundredths
    skipped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if unknown := {*self.defaults, *self.mapping} - set(FIELDS):
            raise HangtagError(f"{min(unknown)!r} is not a field; they are {', '.join(FIELDS)}")
        if self.base and not (is_web(self.base) or os.path.isdir(self.base)):
            raise HangtagError(f"--base takes a folder or an http(s) URL, not {self.base!r}")


def opener(path: str | os.PathLike[str]) -> Opener:
    return lambda: open(path, "rb")


def stored_product(row: Mapping[str, Any]) -> StoredProduct | str:
    try:
        record = msgspec.json.decode(msgspec.json.encode(row, enc_hook=float), type=Record)
    except msgspec.ValidationError as error:
        return f"not a record ({error})"
    check_format(record.schema, SCHEMA, "it has records of schema")
    return StoredProduct(id=record.id, image_url=record.image_url, record=record)


class Feed:
    """`base` is the folder or URL that relative images are under."""

    def __init__(
        self, name: str, base: str, reading: Reading, opener: Opener | None = None
    ) -> None:
        self.name, self.base, self.reading, self.opener = name, base, reading, opener
        self.unclear: Counter[tuple[str, str]] = Counter()
        self.rereadable = False
        self.prices: dict[tuple[object, ...], list[Any]] = {}
        self.pick = Picker(reading.mapping)

    def __iter__(self) -> Iterator[Product]:
        return map(itemgetter(0), self.with_rows())

    def with_rows(self) -> Iterator[tuple[Product, Any]]:
        try:
            usable = unusable = 0
            for line, row in folding(self.rows(), self.count_variant):
                product = row if isinstance(row, str) else self.product(row, line)
                if isinstance(product, str):
                    unusable += 1
                    self.skip(line, product, unusable)
                else:
                    if not usable:
                        self.say_columns(row)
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
            found = self.pick.sources(cells)
            return len(found) if any(name in found for name in self.reading.needs) else 0

        assert self.opener
        with self.opener() as file:
            self.rereadable = file.seekable()
            yield from rows_of(file, Header(score, self.reading.needs))

    def count_variant(self) -> None:
        self.reading.skipped["variant rows"] += 1

    def say_columns(self, row: Any) -> None:
        if "versions" in row:
            return
        sources = self.pick.sources(row)
        if not any(name in sources for name in self.reading.needs) and not self.cells(
            row
        ).keys() & set(self.reading.needs):
            log.warning(
                "%s: %s", self.name, Header(len, self.reading.needs).missing(", ".join(row))
            )
        for name in self.reading.mapping.keys() - sources.keys():
            raise HangtagError(f"--map {name}: it has no column {self.reading.mapping[name]!r}")
        if any(name != column for name, column in sources.items()):
            used = (
                n if n == column else f"{n} from {column[:60]!r}" for n, column in sources.items()
            )
            log.info("%s: %s", self.name, ", ".join(used))

    def skip(self, line: int, problem: str, count: int) -> None:
        self.reading.skipped["unreadable rows"] += 1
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
        return (
            {**self.reading.defaults, **self.pick(row)} if self.reading.defaults else self.pick(row)
        )

    def image(self, cells: Mapping[str, str], line: int) -> str:
        image = first_image(cells["image_url"])
        if self.reading.base or image[:1] != "/" or image[:2] == "//" or is_web(self.base):
            return resolve(image, self.reading.base or self.base)
        # A path from the root is on this machine, or else on the site of the product's page.
        if not os.path.exists(image):
            if is_web(page := cells.get("url", "")):
                return resolve(image, page)
            if not self.unclear["image_url", ""]:
                self.unclear["image_url", ""] = 1
                log.warning(
                    "%s line %d: %.60r is no file here; if such paths are relative to a site, "
                    "add --base https://SITE",
                    *(self.name, line, image),
                )
        return resolve(image, self.base)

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

    def money(self, line: int, country: str | None, *texts: str | None) -> list[Any]:
        """The currency, price and original price, from their cells."""
        currency = None
        for text in texts:
            if text and not currency and not isinstance(text, Number):
                currency = self.value(line, "currency", read_currency, text, country)
        found = [currency]
        for name, text in zip(("price", "original_price"), texts[1:], strict=True):
            in_cents = self.reading.cents and text and WHOLE.fullmatch(text)
            text = f"{float(text):.6f}" if isinstance(text, Number) else text
            amount = text and self.value(line, name, read_amount, text, currency, country)
            found.append(amount / 100 if amount and in_cents else amount)
        return found

    def product(self, row: Mapping[str, Any], line: int) -> Product | str:
        """The product, or what is wrong with the row."""
        if self.reading.keep_records and "versions" in row and "schema" in row:
            return stored_product(row)
        cells = self.cells(row)
        if (
            cells.keys().isdisjoint(self.reading.needs)
            and "id" not in cells
            and "title" not in cells
        ):
            return f"it has no {' or '.join(self.reading.needs)}"
        everything = "".join(cells.values())
        if not everything.isascii() and SURROGATE.search(everything):
            # Half an emoji, or a file name that is not UTF-8, could not be written as JSON.
            cells = {
                name: type(text)(SURROGATE.sub("\ufffd", text)) for name, text in cells.items()
            }
        if len(everything) > MAX_FIELD_CHARACTERS:
            # Such as a picture pasted in as a data: URL. The product still gets its record.
            cells = {name: type(text)(text[:MAX_FIELD_CHARACTERS]) for name, text in cells.items()}
        if country := cells.get("country"):
            country = cells["country"] = country_code(country)
        if date := cells.get("date"):
            cells["date"] = self.value(line, "date", self.date, date)

        money = cells.get("currency"), cells.get("price"), cells.get("original_price")
        # A crawl has few different prices, and reading one costs as much as the rest of its row.
        key = *money, *map(type, money), country
        if key not in self.prices:
            if len(self.prices) > PRICES_REMEMBERED:
                self.prices.clear()
            self.prices[key] = self.money(line, country, *money)
        cells["currency"], cells["price"], cells["original_price"] = self.prices[key]

        image = cells["image_url"] = self.image(cells, line) if "image_url" in cells else ""
        if "id" not in cells:
            cells["id"] = digest(image) if image else str(line)
        if Number in map(type, cells.values()):
            cells = {name: str(v) if isinstance(v, Number) else v for name, v in cells.items()}
        return Product(**cells)
