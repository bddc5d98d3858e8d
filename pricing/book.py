"""A price book: statistics of offers, as one JSON file."""

from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from hangtag.pricing.paper import PaperModel
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.storage.blobs import open_blob
from hangtag.shared.storage.formats import decode_versioned

FORMAT = 1
STARTER = Path(__file__).with_name("starter_book.json")
Table = dict[str, float]


class Slot(Struct, frozen=True, array_like=True):
    offers: int
    quartiles: tuple[float, ...]  # in the book's currency; empty for a slot of under five
    markets: str
    years: str


class Market(Struct, frozen=True):
    offers: int
    first: str | None
    last: str | None


class Calibration(Struct, frozen=True, array_like=True):
    """The 10th and 90th percentile of held-out log errors."""

    low: float
    high: float


def situation(known_brand: bool, known_words: bool) -> str:
    return f"{'brand' if known_brand else 'no brand'}, {'words' if known_words else 'no words'}"


class PriceBook(Struct, frozen=True, kw_only=True, dict=True):
    """Weights add up to the log of a price in `currency`."""

    format: int = FORMAT
    currency: str
    as_of: str  # the newest offer's date; products without a date are priced as on that day
    markets: dict[str, Market]
    own_rates: Table  # units to the euro, given by the user
    rates: Table  # units to the euro on the book's date
    unrated: Table  # for a currency with no rate, the log of its prices over the book's
    slots: dict[str, Slot]
    weights: Table
    corrections: Table  # added where a title has known words
    unbranded: Table  # stands in for the brand's weights
    spread: Table  # adds up to the log of the error expected for a known brand
    calibrations: dict[str, Calibration]  # by situation; for a known brand, in expected errors
    unknown_country_spread: float
    paper: dict[str, PaperModel]  # by superclass, and under "" for all offers

    @classmethod
    def load(cls, location: str | Path | None = None) -> PriceBook:
        """From a file or S3; the starter book if no location is given."""
        blobs, name = open_blob(where := str(location or STARTER))
        return cls.decode(blobs.get(name), where)

    @classmethod
    def decode(cls, content: bytes, name: str) -> PriceBook:
        try:
            return decode_versioned(content, cls, FORMAT, f"{name} is a book")
        except ValueError as error:
            raise HangtagError(f"{name} is not a price book: {error}") from None

    def save(self, location: str | Path) -> None:
        blobs, name = open_blob(str(location))
        blobs.put(name, msgspec.json.encode(self))

    @cached_property
    def version(self) -> str:
        return digest(self)[:12]
