"""HTTP validators (ETag, Last-Modified), and the answer to a request that may carry one."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from tempfile import SpooledTemporaryFile

from msgspec import Struct

from hangtag.shared.records import digest

SENDABLE = re.compile(r"[ -~]{1,200}")
# A date has whole seconds and comes from another clock, so a recent one may hide a second change.
SETTLED_SECONDS = 60


class Validator(Struct, frozen=True, array_like=True):
    url_digest: str  # of the URL that redirects led to; the validator holds only there
    header: str
    value: str

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str]) -> Validator | None:
        if SENDABLE.fullmatch(tag := headers.get("ETag", "")):
            return cls(digest(url), "ETag", tag)
        if SENDABLE.fullmatch(modified := headers.get("Last-Modified", "")):
            with suppress(ValueError, TypeError, OverflowError):
                now = parsedate_to_datetime(headers.get("Date", ""))
                if (now - parsedate_to_datetime(modified)).total_seconds() >= SETTLED_SECONDS:
                    return cls(digest(url), "Last-Modified", modified)
        return None

    def conditions(self, url: str) -> dict[str, str]:
        header = "If-None-Match" if self.header == "ETag" else "If-Modified-Since"
        return {header: self.value} if digest(url) == self.url_digest else {}

    def confirmed_by(self, url: str, headers: Mapping[str, str]) -> bool:
        """A server also answers 304 for a file that was replaced by one with an earlier date."""
        now = headers.get(self.header, self.value).removeprefix("W/")
        return bool(self.conditions(url)) and now == self.value.removeprefix("W/")


class Body(SpooledTemporaryFile[bytes]):
    validator: Validator | None = None
    not_modified = False  # the server confirmed the request's validator, and sent no content

    def fileno(self) -> int:
        """Pillow asks for it, which would move every body from memory to disk."""
        raise io.UnsupportedOperation
