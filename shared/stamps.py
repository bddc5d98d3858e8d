"""What a server said of a file, by which it can later say that the file has not changed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from msgspec import Struct

from hangtag.shared.errors import ProductError
from hangtag.shared.records import digest

SENDABLE = re.compile(r"[ -~]{1,200}")
# A date has whole seconds and comes from another clock, so a recent one may hide a second change.
SETTLED_SECONDS = 60


class Unchanged(ProductError):
    def __init__(self) -> None:
        super().__init__("unchanged", "the server answered 304")


class Stamp(Struct, frozen=True, array_like=True):
    place: str  # a digest of the URL that redirects led to; the stamp holds only there
    header: str
    value: str

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str]) -> Stamp | None:
        if SENDABLE.fullmatch(tag := headers.get("ETag", "")):
            return cls(digest(url), "ETag", tag)
        if SENDABLE.fullmatch(modified := headers.get("Last-Modified", "")):
            with suppress(ValueError, TypeError, OverflowError):
                age = parsedate_to_datetime(headers.get("Date", "")) - parsedate_to_datetime(
                    modified
                )
                if age.total_seconds() >= SETTLED_SECONDS:
                    return cls(digest(url), "Last-Modified", modified)
        return None

    def conditions(self, url: str) -> dict[str, str]:
        asking = "If-None-Match" if self.header == "ETag" else "If-Modified-Since"
        return {asking: self.value} if digest(url) == self.place else {}

    def confirmed_by(self, url: str, headers: Mapping[str, str]) -> bool:
        """A server also answers 304 for a file that was replaced by one with an earlier date."""
        now = headers.get(self.header, self.value)
        return bool(self.conditions(url)) and now.removeprefix("W/") == self.value.removeprefix(
            "W/"
        )
