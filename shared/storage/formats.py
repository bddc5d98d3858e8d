"""Every stored format has a version, and one from a later release is refused, not misread."""

import msgspec

from hangtag.shared.errors import HangtagError


class _Versioned(msgspec.Struct):
    format: int


def check_format(found: int, supported: int, what: str) -> None:
    """`what` reads as "book.json is a book of format"."""
    if found > supported:
        raise HangtagError(f"{what} {found}; upgrade hangtag")


def decode_versioned[T](content: bytes, kind: type[T], supported: int, what: str) -> T:
    """JSON with a `format`. That is read first, as a later one may have any other shape."""
    check_format(
        msgspec.json.decode(content, type=_Versioned).format, supported, f"{what} of format"
    )
    return msgspec.json.decode(content, type=kind)
