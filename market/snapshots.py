"""A snapshot repeats the few rows of a long history that say how each product stands.

Questions about the present read it and the segments after it, so their cost does not grow with the
days. As with a segment, its name says exactly which parts it is of.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hangtag.market.segments import Span
from hangtag.shared.storage.blobs import Entry

FOLDER = "latest"
NAME = re.compile(r"(\w+)-(\d+)-(\w+)((?:_\d+){3})\.parquet")
FROM_ROWS = 100_000  # fewer are scanned in a tenth of a second

# `recency` orders records by time and then by place, and holds the position in its low bits.
POSITION = f"{2**40 - 1}"
# The latest day wins, then a good record over a failure whatever their times, then the newest.
GOOD = "((status != 'failed')::hugeint << 99) + recency"
LATEST = f"((day - date '0001-01-01')::hugeint << 100) + {GOOD}"
PRICED = "coalesce(listed_price, original_price) is not null"
PHOTO_SEEN = "not no_photos and garments > 0"
KEPT = f"""
select distinct (rank & {POSITION})::bigint as position from (
    select unnest([max({LATEST}), max({LATEST}) filter ({PRICED})]) as rank
    from offers group by product_key
    union all select max(recency) from offers where {PHOTO_SEEN} group by photo_key
) where rank is not null order by position"""


class Snapshot(NamedTuple):
    span: Span  # from the location's first part on
    covered: int  # how many records those parts have
    rows: int
    size: int  # in bytes

    @classmethod
    def matching(cls, entry: Entry, parts: Sequence[Entry]) -> Snapshot | None:
        """None if it is cut off, or any of its parts has changed."""
        if not (found := NAME.fullmatch(entry.key.rpartition("/")[2])):
            return None
        first, count, contents, sizes = found.groups()
        one = cls(Span(first, int(count), contents), *map(int, sizes.split("_")[1:]))
        held = parts[: one.span.parts]
        return one if held and one.size == entry.size and Span.of(held) == one.span else None

    @property
    def name(self) -> str:
        return "_".join(["-".join(map(str, self.span)), *map(str, self[1:])]) + ".parquet"


def is_due(last: Snapshot | None, records: int) -> bool:
    """Once a query reads twice the last one's rows, so writing costs no more than it saves."""
    return records - (last.covered if last else 0) >= max(FROM_ROWS, last.rows if last else 0)
