"""What the reader of a format is told about the rows that are wanted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hangtag.producer.feeds.columns import match_columns
from hangtag.shared.errors import HangtagError

Row = tuple[int, dict[str, Any] | str]  # its line, and its cells by column or what is wrong with it

HEADER_WITHIN_LINES = 50  # titles and notes above a header take a few


@dataclass(frozen=True)
class Header:
    score: Callable[[Sequence[str]], int]  # how many fields the cells name; 0 if not a header
    needs: Sequence[str]
    sources: Callable[[Sequence[str]], Mapping[str, str]] = match_columns
    note: Callable[[int, str], None] = lambda line, text: None  # for what costs no row
    products: str | None = None  # the path of the list to read, in JSON that has several

    def missing(self, start: str) -> HangtagError:
        return HangtagError(
            f"no {' or '.join(self.needs)} column; if one has another name, add "
            f"--map {self.needs[0]}=COLUMN. It begins {start[:200]!r}"
        )
