"""Tells web addresses from paths."""

import os
import re
from urllib.parse import unquote, urljoin

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):", re.IGNORECASE)  # one letter is a Windows drive
_HOST = re.compile(r"https?://(?:[^/?#]*@)?(\[[^]/]*\]|[^:/?#]*)", re.IGNORECASE)
REFUSED = "refused:"  # goes before a path that must not be opened
IMAGE_SUFFIXES = set(".jpg .jpeg .jfif .png .webp .avif .heic .heif .gif .tif .tiff .bmp".split())
IMAGE_SUFFIX = f"(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES, reverse=True)))})"


def scheme_of(location: str) -> str | None:
    found = _SCHEME.match(location)
    return found[1].lower() if found else None


def is_web(location: str) -> bool:
    return scheme_of(location) in ("http", "https")


def host_of(location: str) -> str:
    """As it is spelt in requests; empty for a path."""
    found = _HOST.match(location)
    host = found[1].strip("[]").lower().rstrip(".")[:255] if found else ""
    return host if host.isascii() else _punycode(host)


def _punycode(host: str) -> str:
    from yarl import URL

    try:
        return URL.build(host=host).raw_host or ""
    except ValueError:
        return host


def resolve(reference: str, base: str) -> str:
    """An image's full URL or path. `base` is the folder or the URL of the feed that names it."""
    if is_web(reference):
        return reference
    if is_web(base):
        # Whatever a feed from the web says, it never names a file on this machine.
        try:
            return urljoin(base, reference)
        except ValueError:
            return f"invalid:{reference}"
    if reference.startswith("//"):
        return f"https:{reference}"
    if reference.startswith("file:///"):
        return unquote(reference.removeprefix("file://"))
    return reference if scheme_of(reference) else os.path.abspath(os.path.join(base, reference))
