"""A segment holds a run of consecutive parts, and its name says exactly which.

So a listing of the location is the whole index. There is no manifest to lock or to fall behind:
two updates at once make the same files, and one that is killed leaves whole segments or none.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from hangtag.shared.records import digest
from hangtag.shared.storage.blobs import Entry

# About 50,000 records: built within 300 MB, and few enough files for ten million.
SEGMENT_BYTES = 64_000_000
MERGED_FROM = 8  # small segments; merging sooner would rewrite each record more often
NAME = re.compile(r"(\w+)-(\d+)-(\w+)_([\d-]{10})_([\d-]{10})((?:_\d+){6})\.parquet")


class Span(NamedTuple):
    first: str  # a digest of the first part's key
    parts: int
    contents: str  # a digest of every part's key and version

    @classmethod
    def of(cls, parts: Sequence[Entry]) -> Span:
        contents = digest([(part.key, part.size, part.version) for part in parts])
        return cls(digest(parts[0].key), len(parts), contents)


class Segment(NamedTuple):
    span: Span
    first_day: date
    last_day: date
    rows: int
    embedded: int  # how many of them have an embedding
    problems: int
    offers_bytes: int  # so that a file that was cut off is made again
    records_bytes: int
    embeddings_bytes: int

    @classmethod
    def named(cls, name: str) -> Segment | None:
        if not (found := NAME.fullmatch(name)):
            return None
        first, parts, contents, start, end, counts = found.groups()
        days = date.fromisoformat(start), date.fromisoformat(end)
        return cls(Span(first, int(parts), contents), *days, *map(int, counts.split("_")[1:]))

    @property
    def name(self) -> str:
        return "_".join(["-".join(map(str, self.span)), *map(str, self[1:])]) + ".parquet"

    def size_of(self, table: str) -> int:
        return int(getattr(self, f"{table}_bytes"))


class Piece(NamedTuple):
    parts: Sequence[Entry]
    segment: Segment | None  # None for a part that no segment holds


def pieces_of(parts: Sequence[Entry], segments: Iterable[Segment]) -> Iterator[Piece]:
    """Each part once, in the longest segments that still match the parts."""
    starting = defaultdict(list)
    for segment in sorted(segments, reverse=True):
        starting[segment.span.first].append(segment)
    at = 0
    while at < len(parts):
        held = (Piece(parts[at : at + s.span.parts], s) for s in starting[digest(parts[at].key)])
        matching = (one for one in held if one.segment and one.segment.span == Span.of(one.parts))
        yield (piece := next(matching, Piece(parts[at : at + 1], None)))
        at += len(piece.parts)


def packed(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    group: list[Piece] = []
    size = 0
    for piece in pieces:
        added = sum(part.size for part in piece.parts)
        if group and size + added > SEGMENT_BYTES:
            yield group
            group, size = [], 0
        group.append(piece)
        size += added
    if group:
        yield group


def plan(parts: Sequence[Entry], segments: Iterable[Segment]) -> Iterator[list[Piece]]:
    """What each segment is to be made of. One that exists and stays is a list of itself."""
    for group in packed(pieces_of(parts, segments)):
        if sum(piece.segment is not None for piece in group) >= MERGED_FROM:
            yield group
            continue
        new: list[Piece] = []
        for piece in group:
            if piece.segment:
                yield from filter(None, [new, [piece]])
                new = []
            else:
                new.append(piece)
        yield from filter(None, [new])
