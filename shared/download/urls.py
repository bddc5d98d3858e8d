"""URLs as they go on the wire: byte for byte, since quoting one anew breaks its signature."""

import re
from urllib.parse import quote

from yarl import URL

# What a browser would escape too, and a percent sign that escapes nothing.
UNSENDABLE = re.compile(r'[^!-~]|["<>]|%(?![0-9A-Fa-f]{2})')
DOT_SEGMENT = re.compile(r"/\.\.?(/|$)")


def escaped(text: str) -> str:
    return UNSENDABLE.sub(lambda found: quote(found[0], errors="surrogateescape"), text)


def as_written(address: str) -> URL:
    """Raises ValueError if it is no URL."""
    given, normal = URL(address, encoded=True), URL(address)
    return URL.build(
        scheme=normal.scheme,
        authority=normal.raw_authority,
        path=normal.raw_path if DOT_SEGMENT.search(given.raw_path) else escaped(given.raw_path),
        query_string=escaped(given.raw_query_string),
        encoded=True,
    )
