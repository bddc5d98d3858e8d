"""Works out what an offer costs on its date, from all its cells that speak of money."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any

from hangtag.producer.feeds.money.currencies import currency_named
from hangtag.producer.feeds.money.objects import SALE_DATES
from hangtag.producer.feeds.money.prices import Price, read_currency, read_price
from hangtag.producer.feeds.values import UnclearValue, read_date

REDUCTIONS = ("sale_price", "amount_off", "percent_off")
SALE_CELLS = frozenset([*REDUCTIONS, *SALE_DATES])

WHOLE = re.compile(r"\D*\d+(\.0)?\D*")  # a float column writes 2900 as 2900.0
INTERVAL = re.compile(r"(\d{4}-[^/]*)?/\s*(\d{4}-[^/]*)?")
MIDNIGHT = re.compile(r"T00:00(?!:(?!00))")
NO_DATE = re.compile(r"[0\W]*")  # MySQL's 0000-00-00
NO_PRICE = Price(None)

Attempt = Callable[..., Any]  # (name, read, text, *known): what is read, or None after a message


def sale_is_on(cells: Mapping[str, str], day: str | None, day_first: bool | None) -> bool:
    """On the offer's `day`, or today if it has none. The first and last days count."""
    day = day or datetime.now(UTC).date().isoformat()
    start, end = cells.get("sale_start"), cells.get("sale_end")
    if "sale_dates" in cells:
        if not (found := INTERVAL.fullmatch(cells["sale_dates"])):
            raise UnclearValue("it is not two ISO dates with a slash between them")
        start, end = (text and text.strip() for text in found.groups())
        if end and MIDNIGHT.search(end):
            end = str(date.fromisoformat(read_date(end, None)) - timedelta(1))

    def is_on(order: bool) -> bool:
        first, last = (
            day if not text or NO_DATE.fullmatch(text) else read_date(text, order)
            for text in (start, end)
        )
        return first <= day <= last

    if day_first is None and is_on(True) != is_on(False):
        raise UnclearValue("day and month could be either way round; add --dates dmy or mdy")
    return is_on(bool(day_first))


def selling_price(text: str, stated: str | None, country: str | None) -> Price:
    if (price := read_price(text, stated, country)).original and not price.selling:
        raise UnclearValue("it has only an earlier price")
    return price


def read_money(
    cells: Mapping[str, str], country: str | None, cents: bool, attempt: Attempt
) -> tuple[str | None, float | None, float | None]:
    """The currency, the selling price and the original price."""
    stated = cells.get("currency") and attempt(
        "currency", read_currency, cells["currency"], country
    )
    currency = stated or None

    def read(name: str, reader: Callable[..., Price] = read_price) -> Price:
        if not (text := cells.get(name)):
            return NO_PRICE
        price: Price = attempt(name, reader, text, currency, country) or NO_PRICE
        if cents and WHOLE.fullmatch(text):
            return price._replace(selling=price.selling and price.selling / 100)
        return price

    def named(price: Price, name: str) -> str | None:
        def resolve(_: str) -> str | None:
            return currency_named(list(price.signs), currency, country)

        return attempt("currency", resolve, cells[name]) if price.signs else currency

    price = read("price", selling_price)
    currency, selling, original = named(price, "price"), price.selling, price.original
    reduced, sale = selling, cells.get("sale_price", "")
    # A percentage there may or may not have been taken off already, so it is left out of account.
    if re.search("[1-9]", sale) and not re.fullmatch(r"[^\d]*[\d.,]+ ?%[^\d]*", sale):
        offer = read("sale_price", selling_price)
        currency, reduced, original = named(offer, "sale_price"), offer.selling, offer.original
    elif selling and (percent := cells.get("percent_off", "").rstrip("% ")).strip("0.,"):
        share = attempt("percent_off", read_price, percent, None, country) or NO_PRICE
        reduced = share.selling and round(selling * (1 - share.selling / 100), 2)
    elif selling and (off := read("amount_off").selling):
        reduced = round(selling - off, 2)
    if selling and (reduced or 0) < selling:
        original = max(selling, original or 0, price.original or 0)

    before = read("original_price")
    if not currency and not price.signs:
        currency = named(before, "original_price")
    if before.signs and currency and named(before, "original_price") != currency:
        before = NO_PRICE
    return currency, max(reduced or 0, 0) or None, before.original or before.selling or original
