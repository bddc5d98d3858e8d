"""Bounds the memory that a packed file may ask for."""

import io
from typing import IO

from hangtag.shared.errors import HangtagError

MAX_EXPANSION = 200  # catalogues unpack to some 5 to 30 times their size, and sparse ones to 100
ALWAYS_ALLOWED_BYTES = 128_000_000  # so that a small, very repetitive file is read too


class Allowance:
    def __init__(self, file: IO[bytes]) -> None:
        self.file_bytes = file.seek(0, io.SEEK_END)
        self.bytes = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.file_bytes)
        file.seek(0)

    def check(self, size: int, what: str) -> None:
        if size > self.bytes:
            raise HangtagError(
                f"{what} would take {size / 1e6:,.0f} MB, and a file of this size may take "
                f"{self.bytes / 1e6:,.0f}; if that is meant, save it as CSV"
            )
