"""One file of the thumbnails' index. docs/record.md describes its layout."""

import mmap
import tempfile
import zlib
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

NUMBER = np.dtype("<i8")
IN_MEMORY_BYTES = 1_000_000  # a larger file is mapped, so that only the pages in use take memory


class Link(NamedTuple):
    """From that time on, the photo at that URL had that thumbnail."""

    url: int
    time: int
    thumbnail: int


class Place(NamedTuple):
    thumbnail: int
    pack: int
    start: int
    end: int


def columns_of[Row: (Link, Place)](rows: Collection[Row], kind: type[Row]) -> np.ndarray:
    return np.array([*rows], NUMBER).reshape(len(rows), len(kind._fields)).T


def sorted_distinct(columns: np.ndarray) -> np.ndarray:
    columns = columns[:, np.lexsort(columns[::-1])]
    is_first = np.ones(columns.shape[1], bool)
    is_first[1:] = (columns[:, 1:] != columns[:, :-1]).any(axis=0)
    return np.ascontiguousarray(columns[:, is_first])


def ranges_in(column: np.ndarray, keys: Collection[int]) -> Iterator[tuple[int, int]]:
    """Where each key that a sorted column has starts and ends."""
    wanted = np.fromiter(keys, NUMBER, len(keys))
    starts, ends = column.searchsorted(wanted), column.searchsorted(wanted, "right")
    return zip(starts[ends > starts].tolist(), ends[ends > starts].tolist(), strict=True)


def mapped(content: bytes) -> bytes | mmap.mmap:
    if len(content) > IN_MEMORY_BYTES:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            file.write(content)
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    return content


class IndexFile(NamedTuple):
    replaces: frozenset[int]  # the files whose rows it has taken over
    links: np.ndarray  # (3, rows): a column for each field of Link, sorted
    places: np.ndarray  # (4, rows): the same for Place

    @classmethod
    def of(cls, links: Collection[Link], places: Collection[Place]) -> IndexFile:
        tables = columns_of(links, Link), columns_of(places, Place)
        return cls(frozenset(), *map(sorted_distinct, tables))

    @classmethod
    def merged(cls, files: Sequence[IndexFile], replaces: Collection[int]) -> IndexFile:
        tables = np.hstack([one.links for one in files]), np.hstack([one.places for one in files])
        return cls(frozenset(replaces), *map(sorted_distinct, tables))

    @classmethod
    def decoded(cls, content: bytes) -> IndexFile:
        """Raises ValueError for a damaged one."""
        if len(content) < 32 or zlib.crc32(content[8:]) != int.from_bytes(content[:8], "little"):
            raise ValueError("its checksum is wrong")
        numbers = np.frombuffer(mapped(content), NUMBER)
        replaces, links, places = np.split(numbers[4:], np.cumsum(numbers[1:3]))
        return cls(frozenset(replaces.tolist()), links.reshape(3, -1), places.reshape(4, -1))

    def encoded(self) -> bytes:
        sections = np.array([*self.replaces], NUMBER), self.links.ravel(), self.places.ravel()
        body = np.concatenate([[*map(len, sections)], *sections], dtype=NUMBER).tobytes()
        return zlib.crc32(body).to_bytes(8, "little") + body

    def links_of(self, urls: Collection[int]) -> Iterator[Link]:
        for start, end in ranges_in(self.links[0], urls):
            yield from map(Link._make, self.links[:, start:end].T.tolist())

    def has(self, thumbnail: int) -> bool:
        """Without NumPy, whose calls for one number cost more than the search."""
        ids = self.places[0].data.cast("B").cast("q") if self.places.size else ()
        return (at := bisect_left(ids, thumbnail)) < len(ids) and ids[at] == thumbnail

    def places_of(self, thumbnails: Collection[int]) -> Iterator[Place]:
        for start, _ in ranges_in(self.places[0], thumbnails):
            yield Place._make(self.places[:, start].tolist())
