"""Turns a feed's rows into products."""

import io
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any

import msgspec

from hangtag.producer.feeds.cells import NO_PHOTO, Picker
from hangtag.producer.feeds.codes import read_gtin, read_mpn
from hangtag.producer.feeds.columns import FIELDS
from hangtag.producer.feeds.containers import rows_of
from hangtag.producer.feeds.formats.header import Header, Row
from hangtag.producer.feeds.formats.tables import is_no_product
from hangtag.producer.feeds.markup import looks_damaged, mended, shown
from hangtag.producer.feeds.money.objects import SALE_DATES
from hangtag.producer.feeds.money.offers import SALE_CELLS, read_money, sale_is_on
from hangtag.producer.feeds.paths import locate
from hangtag.producer.feeds.values import Number, UnclearValue, day_comes_first, read_date
from hangtag.producer.feeds.variants import folding
from hangtag.shared.countries import country_code
from hangtag.shared.credentials import without_credentials
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import is_web
from hangtag.shared.pages import canonical_page, shop_of
from hangtag.shared.records import SCHEMA, Product, Record, StoredProduct, digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.formats import check_format

log = logging.getLogger(__name__)

ROWS_REPORTED = 20  # enough to see what is wrong, without flooding the terminal
PRICES_REMEMBERED = 50_000  # a few MB, and more than most crawls have
MAX_FIELD_CHARACTERS = 8192  # the longest URL that servers commonly take
PRODUCTS = "products"  # what --map takes besides fields: the list to read, in JSON
# Merchant Center's structured_title, in a text feed, begins by saying who wrote it.
STRUCTURED_TITLE = re.compile(r'(?:trained_algorithmic_media|default|(?=:")):("?)(.*)\1')
SURROGATE = re.compile("[\ud800-\udfff]")
PHOTO_NEEDS, NO_PHOTO_NEEDS = ("image_url",), ("title", "url", "image_url", "price")
Opener = Callable[[], AbstractContextManager[io.BufferedReader]]


@dataclass
class Reading:
    """How feeds are to be read, and a count of what could not be."""

    needs: tuple[str, ...] = PHOTO_NEEDS  # a feed must have one of these
    keep_records: bool = False
    defaults: Mapping[str, str] = field(default_factory=dict)
    mapping: Mapping[str, str] = field(default_factory=dict)
    base: str | None = None
    day_first: bool | None = None
    cents: bool = False  # prices written as bare whole numbers are hundredths
    skipped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if unknown := {*self.defaults, *self.mapping.keys() - {PRODUCTS}} - set(FIELDS):
            raise HangtagError(f"{min(unknown)!r} is not a field; they are {', '.join(FIELDS)}")
        if self.base and not (is_web(self.base) or os.path.isdir(self.base)):
            given = without_credentials(self.base)
            raise HangtagError(f"--base takes a folder or an http(s) URL, not {given!r}")


def needs_for(settings: Settings) -> tuple[str, ...]:
    return NO_PHOTO_NEEDS if settings.no_photos else PHOTO_NEEDS


def opener(path: str | os.PathLike[str]) -> Opener:
    return lambda: open(path, "rb")


def stored_product(row: Mapping[str, Any]) -> StoredProduct | str:
    try:
        record = msgspec.json.decode(msgspec.json.encode(row, enc_hook=float), type=Record)
    except msgspec.ValidationError as error:
        return f"not a record ({error})"
    check_format(record.schema, SCHEMA, "it has records of schema")
    return StoredProduct(id=record.id, image_url=record.image_url, record=record)


@lru_cache(maxsize=1024, typed=True)  # most of a damaged row is its brand, country and price again
def clean(name: str, text: str) -> str:
    if isinstance(text, Number) or not looks_damaged(text):
        return text
    if name == "image_url" and not is_web(text):
        # A file keeps its name, unless that could not be written as JSON.
        return SURROGATE.sub("\ufffd", text)
    if name in ("price", "sale_price", "original_price"):
        return text  # its markup says which amount is which
    return mended(text) if name in ("id", "url", "image_url") else shown(text)


def refuse_image(_: str) -> None:
    raise UnclearValue("it is a placeholder or a page, not a photo")


class Feed:
    """`base` is the feed's own folder or URL, which its relative images are under."""

    def __init__(
        self, name: str, base: str, reading: Reading, opener: Opener | None = None
    ) -> None:
        self.name, self.base, self.reading, self.opener = name, base, reading, opener
        self.said: set[tuple[str, ...]] = set()
        self.rereadable = False
        self.namesakes: Counter[str] = Counter()
        self.prices: dict[tuple[object, ...], tuple[Any, ...]] = {}
        self.pick = Picker({k: path for k, path in reading.mapping.items() if k != PRODUCTS})

    def __iter__(self) -> Iterator[Product]:
        return map(itemgetter(0), self.with_rows())

    def with_rows(self) -> Iterator[tuple[Product, Any]]:
        try:
            usable = unusable = 0
            for line, row in folding(self.rows(), self.count_variant):
                if not isinstance(row, str) and is_no_product(row):
                    self.reading.skipped["rows that are no product"] += 1
                    continue
                product = row if isinstance(row, str) else self.product(row, line)
                if isinstance(product, str):
                    unusable += 1
                    self.skip(line, product, unusable)
                else:
                    if not usable and self.is_news("columns"):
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
            products = self.reading.mapping.get(PRODUCTS)
            header = Header(score, self.reading.needs, self.pick.sources, self.note, products)
            yield from rows_of(file, header)

    def is_news(self, *cause: str) -> bool:
        """True once for each cause, so that a message is not repeated for every row."""
        known = cause in self.said
        self.said.add(cause)
        return not known

    def note(self, line: int, text: str) -> None:
        if self.is_news(text):
            log.warning("%s line %d: %s", self.name, line, text)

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
        for name in self.pick.mapping.keys() - sources.keys():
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
                cells = {} if isinstance(row, str) else self.cells(row)
                for date in filter(None, map(cells.get, ("date", *SALE_DATES))):
                    if (order := day_comes_first(date)) is not None:
                        return order
        return self.reading.day_first

    def cells(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return (
            {**self.reading.defaults, **self.pick(row)} if self.reading.defaults else self.pick(row)
        )

    def image(self, cells: Mapping[str, str], line: int) -> str:
        given = cells["image_url"]
        image = locate(given, cells.get("url", ""), self.base, self.reading.base)
        from_root = image == given and given[0] == "/"
        if from_root and not os.path.exists(image) and self.is_news("image_url"):
            log.warning(
                "%s line %d: %.60r is no file here; if such paths are relative to a site, "
                "add --base https://SITE",
                *(self.name, line, image),
            )
        return image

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
            if self.is_news(name, str(problem)):
                log.warning(
                    "%s line %d: %s %.60r and any like it are left empty: %s",
                    *(self.name, line, name, without_credentials(str(text)), problem),
                )
            return None

    def sale_is_on(self, _: str, cells: Mapping[str, Any]) -> bool:
        if cells.get("date", "") is None:
            raise UnclearValue("the offer's own date is unclear")
        try:
            return sale_is_on(cells, cells.get("date"), self.reading.day_first)
        except UnclearValue:
            return sale_is_on(cells, cells.get("date"), self.day_first)

    def sale(self, cells: dict[str, Any], line: int) -> tuple[tuple[str, str], ...] | None:
        """Takes out the cells of a sale, and gives those that hold on the offer's date.

        None if it cannot be told whether they do.
        """
        sale = {name: cells.pop(name) for name in sorted(SALE_CELLS) if name in cells}
        reductions = tuple(cell for cell in sale.items() if cell[0] not in SALE_DATES)
        dates = " to ".join(sale[name] for name in SALE_DATES if name in sale)
        if not (dates and reductions):
            return reductions
        is_on = self.value(line, "prices on sale", self.sale_is_on, dates, cells | sale)
        return None if is_on is None else reductions * is_on

    def money(self, cells: dict[str, Any], line: int) -> tuple[Any, ...]:
        """The currency, price and original price."""
        sale = () if SALE_CELLS.isdisjoint(cells) else self.sale(cells, line)
        price, original = cells.get("price"), cells.get("original_price")
        currency, country = cells.get("currency"), cells.get("country")
        # A crawl has few different prices, and reading one costs as much as the rest of its row.
        key = price, original, currency, country, sale, type(price), type(original)
        if (found := self.prices.get(key)) is None:
            if len(self.prices) > PRICES_REMEMBERED:
                self.prices.clear()
            attempt = partial(self.value, line)
            found = read_money(cells | dict(sale or ()), country, self.reading.cents, attempt)
            found = self.prices[key] = found if sale is not None else (found[0], None, None)
        return found

    def derived_id(self, cells: Mapping[str, Any], image: str, line: int) -> str:
        """A product that is to be stored keeps its id from one crawl to the next."""
        is_stored = "image_url" in self.reading.needs
        if is_stored and "url" in cells:
            return digest(canonical_page(cells["url"]))
        if image or self.reading.needs != NO_PHOTO_NEEDS:
            return digest(image) if image else str(line)
        name = digest(*map(cells.get, ("shop", "country", "date", "brand", "title")))
        self.namesakes[name] += 1  # two rows of one title are still two products
        return digest(cells.get("brand"), cells.get("title"), self.namesakes[name])

    def product(self, row: Mapping[str, Any], line: int) -> Product | str:
        """The product, or what is wrong with the row."""
        if self.reading.keep_records and "versions" in row and "schema" in row:
            return stored_product(row)
        cells = self.cells(row)
        if NO_PHOTO in cells:
            self.value(line, "image_url", refuse_image, cells.pop(NO_PHOTO))
        if cells.keys().isdisjoint(self.reading.needs) and "title" not in cells:
            # Words alone in the first column are a remark, such as "Exported on Monday".
            is_remark = " " in cells.get("id", "") and sum(map(bool, row.values())) == 1
            if is_remark or "id" not in cells:
                return f"it has no {' or '.join(self.reading.needs)}"
        everything = " ".join(cells.values())
        if len(everything) > MAX_FIELD_CHARACTERS:
            # Such as a description in the title's column. The product still gets its record.
            cells = {name: type(text)(text[:MAX_FIELD_CHARACTERS]) for name, text in cells.items()}
        if looks_damaged(everything):
            cells = {name: text for name, cell in cells.items() if (text := clean(name, cell))}
        if ":" in (title := cells.get("title", "")) and (
            labelled := STRUCTURED_TITLE.fullmatch(title)
        ):
            cells["title"] = labelled[2]
        if country := cells.get("country"):
            cells["country"] = country_code(country)
        if date := cells.get("date"):
            cells["date"] = self.value(line, "date", self.date, date)

        if gtin := cells.get("gtin"):
            cells["gtin"] = self.value(line, "gtin", read_gtin, gtin)
        if "mpn" in cells:
            cells["mpn"] = read_mpn(cells["mpn"])

        cells["currency"], cells["price"], cells["original_price"] = self.money(cells, line)

        signed = self.image(cells, line) if "image_url" in cells else ""
        if (image := without_credentials(signed)) != signed:
            cells["signed_url"] = signed
        cells["image_url"] = image
        for name in ("url", "id"):
            if "://" in cells.get(name, ""):
                cells[name] = without_credentials(cells[name])
        if Number in map(type, cells.values()):
            cells = {name: str(v) if isinstance(v, Number) else v for name, v in cells.items()}
        if "shop" not in cells and "url" in cells:
            cells["shop"] = shop_of(cells["url"])
        if "id" not in cells:
            cells["id"] = self.derived_id(cells, image, line)
        return Product(**cells)
