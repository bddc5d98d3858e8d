"""Reads the codes that name one product at every shop."""

import re

from hangtag.producer.feeds.values import UnclearValue

GTIN_DIGITS = 14
LONGEST_MPN = 70  # Google Merchant Center's limit


def read_gtin(text: str) -> str:
    """A GTIN, EAN or UPC as 14 digits. Spreadsheets drop leading zeros, which loses nothing."""
    first = re.split("[,;|/]", text)[0]  # of a list of sizes
    digits = re.sub(r"^'|[\s-]|\.0+$", "", first)
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text, re.IGNORECASE):
        raise UnclearValue("a spreadsheet has rounded it; format the column as text")
    if not re.fullmatch("[0-9]{7,14}", digits) or len(set(digits)) == 1:
        raise UnclearValue("it is no GTIN, EAN or UPC")
    padded = digits.zfill(GTIN_DIGITS)
    if sum(int(digit) * weight for digit, weight in zip(padded, [3, 1] * 7, strict=True)) % 10:
        raise UnclearValue("its check digit is wrong")
    return padded


def read_mpn(text: str) -> str | None:
    """None for such as "Does not apply" and "000", which many products would share."""
    return str(text) if re.search("[1-9]", text) and len(text) <= LONGEST_MPN else None
