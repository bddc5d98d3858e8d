"""Reads one number as any country writes it."""

import re

from babel.numbers import get_currency_precision

from hangtag.producer.feeds.values import UnclearValue
from hangtag.shared.countries import decimal_sign_of

MAX_AMOUNT = 1e12  # above any garment in any currency, and below most barcodes

THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
UNGROUPED = re.compile(r"(\d+)(?:[.,](\d+))?")
# India groups by two, but for the last three digits.
GROUPED = re.compile(r"(\d{1,3}([.,' ])(?:(?:\d{3}\2)*|(?:\d\d\2)+)\d{3})(?:(?!\2)[.,](\d+))?")

SHOP_CENTS = frozenset(["00", "50", "90", "95", "99"])  # how nearly all prices end


def marks_decimals(sign: str, currency: str | None, country: str | None) -> bool:
    """For the sign in 1.299 or 1,299."""
    digits = get_currency_precision(currency) if currency else 2
    if digits == 3 and decimal_sign_of(country) not in (None, sign):
        raise UnclearValue(f"the {sign!r} may mark decimals or thousands")
    if digits != 2 or sign == "," or currency == "IDR":
        return digits == 3
    if usual := decimal_sign_of(country):
        return usual == "."
    if currency and (currency == "EUR" or decimal_sign_of(currency[:2]) == ","):
        return False
    raise UnclearValue("the dot may mark decimals or thousands; add --set country=CODE")


def read_number(text: str, currency: str | None, country: str | None) -> float:
    if found := THREE_DECIMALS.fullmatch(text):
        return float(text.replace(found[1], "." * marks_decimals(found[1], currency, country)))
    if found := UNGROUPED.fullmatch(text):
        amount = float(f"{found[1]}.{found[2] or 0}")
    elif found := GROUPED.fullmatch(text):
        amount = float(f"{found[1].replace(found[2], '')}.{found[3] or 0}")
    if not found or amount > MAX_AMOUNT:
        raise UnclearValue("it is not a price")
    return amount


def is_range(whole: int, after: str) -> bool:
    """Whether the hyphen in 34-95 or 20-30 joins two prices, not a price and its cents."""
    if int(after) <= whole or after[0] == "0":
        return False
    if after not in SHOP_CENTS or (whole % 10 == 0 and after[1] == "0"):
        return True
    if after[0] == "9" and (whole % 5 or after == "99"):
        return False
    raise UnclearValue("the hyphen may mark cents or a range")
