"""Reads prices, currencies and dates as shops write them, never guessing between two readings."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from unicodedata import normalize

from babel.numbers import get_currency_precision, list_currencies
from dateutil import parser as date_parser
from price_parser import Price as ParsedPrice

from hangtag.shared.countries import currency_of, decimal_sign_of

# Signs with one meaning.
SIGNS = {
    "€": "EUR", "euro": "EUR", "euros": "EUR", "£": "GBP", "₹": "INR", "₪": "ILS", "₩": "KRW",
    "원": "KRW", "円": "JPY", "元": "CNY", "rmb": "CNY", "₽": "RUB", "руб": "RUB", "₺": "TRY",
    "tl": "TRY", "zł": "PLN", "kč": "CZK", "ft": "HUF", "лв": "BGN", "kn": "HRK", "lei": "RON",
    "rm": "MYR", "rp": "IDR", "฿": "THB", "₫": "VND", "₱": "PHP", "₴": "UAH", "грн": "UAH",
    "us$": "USD", "ca$": "CAD", "c$": "CAD", "a$": "AUD", "au$": "AUD", "nz$": "NZD", "s$": "SGD",
    "hk$": "HKD", "nt$": "TWD", "r$": "BRL", "mx$": "MXN",
}  # fmt: skip
# Signs that the country has to settle.
SHARED_SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP",
    "¥": "JPY CNY",
    "kr": "SEK NOK DKK ISK",
    "rs": "INR PKR LKR NPR",
    "fr": "CHF",
    "r": "ZAR",
}
PLAIN_AMOUNT = re.compile(
    r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,})?|[1-9](\.[0-9]+)?[eE][+-]?0?[0-9]"
)
THREE_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}([.,])\d{3}\D*")
NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
SPREADSHEET_EPOCH = date(1899, 12, 30)


class Number(str):
    """A stored number with a fraction. Unlike text, its dot is known to mark decimals."""


class UnclearValue(ValueError):
    """The message says why a value cannot be used, and what would settle it."""


@cache
def _currency_codes() -> set[str]:
    return list_currencies()


@lru_cache(maxsize=4096)
def read_currency(text: str, country: str | None) -> str | None:
    """The ISO 4217 code that `text`, a code, sign or whole price, names, if it names one."""
    words = re.findall(r"[^\W\d_]*[^\w\s.,:;'’()\-–—/]|[^\W\d_]+", normalize("NFKC", text))
    for word in words:
        if word.upper() in _currency_codes() and (word.isupper() or len(words) == 1):
            return str(word.upper())
    for word in map(str.casefold, words):
        if sign := SIGNS.get(word) or (not word.isalpha() and SIGNS.get(word[-1])):
            return sign
        if word in SHARED_SIGNS:
            if (local := currency_of(country)) and local in SHARED_SIGNS[word]:
                return local
            raise UnclearValue(f"{word!r} is several currencies; add --set currency=CODE")
    if words and not re.search(r"\d", text) and text.strip().isalpha():
        raise UnclearValue("it names no currency")
    return None


@lru_cache(maxsize=65536)
def read_amount(text: str, currency: str | None, country: str | None) -> float | None:
    """None for zero, which shops write for "no price"."""
    if PLAIN_AMOUNT.fullmatch(text := normalize("NFKC", text)):
        return float(text) or None
    decimal_sign = None
    if found := THREE_DECIMALS.fullmatch(text):
        digits = get_currency_precision(currency) if currency else 2
        if digits == 3:
            decimal_sign = found[1]
        elif digits and found[1] == ".":
            decimal_sign = "," if currency == "IDR" else decimal_sign_of(country)
            if decimal_sign is None and "€" not in text:
                raise UnclearValue("the dot may mark decimals or thousands; add --set country=CODE")
    plain = re.sub(r"(?<=\d)['’](?=\d{3})", "", text[:200])
    amount = ParsedPrice.fromstring(plain, decimal_separator=decimal_sign).amount_float
    if (
        amount is None
        or not math.isfinite(amount)
        or amount > 1e12
        or re.match(r"\D{0,4}-\D?\d", text)
    ):
        raise UnclearValue("it is not a price")
    return amount or None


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
