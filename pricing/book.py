"""A price book: statistics of offers, as one JSON file."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from hangtag.pricing.paper import PaperModel
from hangtag.pricing.slots import Slot
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.storage.blobs import open_blob
from hangtag.shared.storage.formats import decode_versioned
from hangtag.text.brands import Brands

FORMAT = 2
STARTER_NAME = "starter"
STARTER = Path(__file__).with_name("starter_book.json")
Table = dict[str, float]


class Market(Struct, frozen=True):
    offers: int
    first: str | None
    last: str | None


class Calibration(Struct, frozen=True, array_like=True):
    """The 10th and 90th percentile of held-out log errors."""

    low: float
    high: float
    doubt: float = 0  # from 0 for many errors to 1 for none: how much of a default is added


def situation(known_brand: bool, known_words: bool) -> str:
    return f"{'brand' if known_brand else 'no brand'}, {'words' if known_words else 'no words'}"


class PriceBook(Struct, frozen=True, kw_only=True, dict=True):
    """Weights add up to the log of a price in `currency`."""

    format: int = FORMAT
    currency: str
    as_of: str  # the newest offer's date; products without a date are priced as on that day
    markets: dict[str, Market]
    own_rates: Table  # units to the euro, given by the user
    rates: Table  # units to the euro on the book's date, for currencies that it has no offers in
    # For those that it has, the log of their units to one of the book's. They are fixed, so that
    # a market's prices do not move with the euro.
    units: Table = {}
    slots: dict[str, Slot]
    weights: Table
    corrections: Table  # added where a title has known words
    unbranded: Table  # stands in for the brand's weights
    spread: Table  # adds up to the log of the error expected for a known brand
    calibrations: dict[str, Calibration]  # by situation; for a known brand, in expected errors
    unknown_country_spread: float
    widenings: dict[str, Calibration] = {}  # further error, for each way of being far from it
    home_countries: dict[str, str] = {}  # by currency, for products that name no country
    brands: Brands | None = None
    inflated: bool = False  # old prices were brought to the level of `as_of`
    paper: dict[str, PaperModel]  # by superclass, and under "" for all offers

    @classmethod
    def load(cls, location: str | Path) -> PriceBook:
        """From a file or S3, or by the name "starter"."""
        blobs, name = open_blob(where := location_of(location))
        return cls.decode(blobs.get(name), where)

    @classmethod
    def decode(cls, content: bytes, name: str) -> PriceBook:
        try:
            book = decode_versioned(content, cls, FORMAT, f"{name} is a book")
            if book.format == 1:
                book = from_format_1(book, msgspec.json.decode(content))
        except (ValueError, KeyError) as error:
            raise HangtagError(f"{name} is not a price book: {error}") from None
        vars(book)["content"] = msgspec.json.format(content, indent=-1)
        return book

    @cached_property
    def content(self) -> bytes:
        """As it was read, in whichever format, so that its version stays what it was."""
        return msgspec.json.encode(self)

    @cached_property
    def version(self) -> str:
        return digest(msgspec.Raw(self.content))[:12]

    def save(self, location: str | Path) -> None:
        blobs, name = open_blob(location_of(location, reading=False))
        blobs.put(name, self.content)


def location_of(book: str | Path, reading: bool = True) -> str:
    return str(STARTER if reading and book == STARTER_NAME else book)


@cache
def starter_book() -> PriceBook:
    return PriceBook.load(STARTER)


def from_format_1(book: PriceBook, stored: dict[str, Any]) -> PriceBook:
    """It quotes as it did. The slots that evidence is judged by are summed from its own."""
    slots = dict(book.slots)
    for name, slot in book.slots.items():
        kind, *values = name.split("|")
        # Its narrowest slots with a country share that country's offers out, without overlap.
        if kind.endswith(", country"):
            brand = values[1] if "brand" in kind else None
            total = (
                f"brand, country|{brand}|{values[-1]}" if brand else f"shop, country||{values[-1]}"
            )
        elif kind == "brand" and not slot.markets:
            total = f"brand, country|{values[0]}|"
        else:
            continue
        offers = slot.offers + (slots[total].offers if total in slots else 0)
        market = book.markets.get(total.rpartition("|")[2], Market(0, None, None))
        months = (market.first or "")[:7], (market.last or "")[:7]
        slots[total] = Slot(offers, (), slot.markets, slot.years, *months)
    return msgspec.structs.replace(book, format=FORMAT, units=stored["unrated"], slots=slots)
