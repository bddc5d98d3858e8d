"""Keeps crawled text from being run as a formula, or as a terminal's command."""

import re

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# All but tabs and line ends; and those that reverse the text after them.
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running crawled text as a formula."""
    if not isinstance(value, str):
        return value
    # On a terminal, a carriage return lets the rest of a cell overwrite its row.
    text = value if value.isprintable() else re.sub("\r\n?", "\n", CONTROLS.sub("", value))
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
