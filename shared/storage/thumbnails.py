"""A location's thumbnails: each stored once, in packs, and found through a few index files.

Files have random names and never change, so writers need no lock. Two that store or merge the same
thing at once only repeat it.
"""

import logging
import math
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from typing import TYPE_CHECKING

import msgspec

from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.records import Preview
from hangtag.shared.storage.blobs import READS_AT_ONCE, Folder
from hangtag.shared.storage.thumbnail_index import IndexFile, Link, Place

if TYPE_CHECKING:
    from hangtag.shared.storage.s3 import Bucket

log = logging.getLogger(__name__)

# Each format has a folder of its own, so releases that share a location leave each other alone.
FORMAT = 1
ROOT = f"_thumbnails/v{FORMAT}/"  # Athena skips names that begin with an underscore
INDEX = re.compile(rf"{ROOT}index/[0-7][0-9a-f]{{15}}")
MERGED_FROM = 16  # small index files; merging sooner would rewrite each row more often
FULL_LINKS = 100_000  # such a file, of 6 MB, is merged no further
FRESH_SECONDS = 2  # the index is listed no more often for look-ups, as S3 bills by the request
GAP_BYTES = 64_000  # reading past so much between two thumbnails is quicker than another request

type Sighting = tuple[str, str]  # a record's `image_url` and `processed_at`

decode_preview = msgspec.msgpack.Decoder(Preview).decode


def number_of(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)


def thumbnail_id(thumbnail: Preview | int) -> int:
    """Leaves out the outlines, in which a GPU may differ by a pixel from one run to the next."""
    if isinstance(thumbnail, int):
        return thumbnail
    boxes = [box for box, _ in thumbnail.outlines]
    return number_of(thumbnail.jpeg + msgspec.json.encode(boxes))


def link_start(sighting: Sighting) -> tuple[int, int]:
    url, when = sighting
    return number_of(url.encode()), round(datetime.fromisoformat(when).timestamp() * 1e6)


def key_of(kind: str, name: int) -> str:
    return f"{ROOT}{kind}/{name:016x}"


def runs_of(places: Iterable[Place]) -> Iterator[list[Place]]:
    """Those that one request can fetch."""
    run: list[Place] = []
    for place in sorted(places, key=lambda place: (place.pack, place.start)):
        if run and (place.pack != run[-1].pack or place.start - run[-1].end > GAP_BYTES):
            yield run
            run = []
        run.append(place)
    if run:
        yield run


class ThumbnailStore:
    """Any number of threads may share it. What cannot be read counts as not stored."""

    def __init__(self, blobs: Folder | Bucket) -> None:
        self.blobs, self.lock = blobs, threading.Lock()
        self.files: dict[int, IndexFile] = {}  # replaced whole, so that look-ups need no lock
        self.replaced: set[int] = set()  # listed still, though a merged file has their rows
        self.damaged: set[int] = set()
        self.listed_at = -math.inf

    def refresh(self, since: float = -math.inf) -> None:
        """Unless it was done lately, and after `since` on time.monotonic's scale."""
        with self.lock:
            if self.listed_at < max(since, time.monotonic() - FRESH_SECONDS):
                try:
                    self._list()
                except HangtagError as error:
                    self.listed_at = time.monotonic()
                    log.warning("cannot read the thumbnails' index: %s", error)

    def has(self, thumbnail: int) -> bool:
        """As of the last refresh."""
        return any(file.has(thumbnail) for file in self.files.values())

    def add(self, seen: Sequence[tuple[Sighting | None, Preview | int]]) -> None:
        """Stores what is not there yet. A number stands for a thumbnail that is.

        One without a sighting is linked to its records later, by its number.
        """
        with self.lock:
            self._list()
        ids = [thumbnail_id(thumbnail) for _, thumbnail in seen]
        stored, pack, name = self._places(ids), bytearray(), secrets.randbits(63)
        places: dict[int, Place] = {}
        for id, (_, thumbnail) in zip(ids, seen, strict=True):
            if isinstance(thumbnail, Preview) and id not in stored and id not in places:
                start = len(pack)
                pack += msgspec.msgpack.encode(thumbnail)
                places[id] = Place(id, name, start, len(pack))
        ids = [id for id, (sighting, _) in zip(ids, seen, strict=True) if sighting]
        starts = [link_start(sighting) for sighting, _ in seen if sighting]
        links: dict[tuple[int, int], Link] = {}
        for (url, when), id, shown in sorted(zip(starts, ids, self._shown(starts), strict=True)):
            if id != shown:
                links.setdefault((url, id), Link(url, when, id))
        if pack:  # first, so that the index never leads to nothing
            self.blobs.put(key_of("packs", name), bytes(pack))
        if links or places:
            with self.lock:
                self._put(name, IndexFile.of(links.values(), places.values()))
                self._merge()

    def read(self, sightings: Sequence[Sighting]) -> list[Preview | None]:
        """What each photo looked like at that time, as of the last refresh."""
        ids = self._shown(list(map(link_start, sightings)))
        runs = list(runs_of(self._places([id for id in ids if id is not None]).values()))
        found: dict[int | None, Preview] = {}
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            each = map if isinstance(self.blobs, Folder) or len(runs) == 1 else pool.map
            for previews in each(self._fetch, runs):
                # By what was read, so that a damaged one is not found.
                found |= {thumbnail_id(preview): preview for preview in previews}
        return [found.get(id) for id in ids]

    def _fetch(self, run: list[Place]) -> list[Preview]:
        first, previews = run[0].start, []
        try:
            content = self.blobs.get(key_of("packs", run[0].pack), range(first, run[-1].end))
        except HangtagError as error:
            log.warning("thumbnails are left out: %s", error)
            return []
        for place in run:
            with suppress(ValueError):
                previews.append(decode_preview(content[place.start - first : place.end - first]))
        return previews

    def _places(self, ids: Collection[int]) -> dict[int, Place]:
        return {p.thumbnail: p for file in self.files.values() for p in file.places_of(ids)}

    def _shown(self, starts: Sequence[tuple[int, int]]) -> list[int | None]:
        """For each URL and time, the latest thumbnail up to then, or else the first after."""
        history, urls = defaultdict(list), {url for url, _ in starts}
        for file in self.files.values():
            for link in file.links_of(urls):
                history[link.url].append(link)
        return [
            max((one for one in links if one.time <= when), default=min(links)).thumbnail
            if (links := history[url])
            else None
            for url, when in starts
        ]

    def _list(self) -> None:
        started, files = time.monotonic(), {}
        entries = self.blobs.entries(INDEX, f"{ROOT}index/")
        # A merged file is larger than those that it replaces, which then need not be read.
        names = [int(one.key[-16:], 16) for one in sorted(entries, key=lambda one: -one.size)]
        replaced: set[int] = set()
        for name in names:
            if name not in replaced and (file := self.files.get(name) or self._load(name)):
                files[name] = file
                replaced |= file.replaces
        self.files = {name: file for name, file in files.items() if name not in replaced}
        self.replaced, self.listed_at = replaced.intersection(names), started

    def _load(self, name: int) -> IndexFile | None:
        if name not in self.damaged:
            try:
                return IndexFile.decoded(self.blobs.get(key := key_of("index", name)))
            except Unavailable:
                raise
            except (HangtagError, ValueError) as error:
                self.damaged.add(name)
                log.warning("cannot read %s, so its thumbnails are left out: %s", key, error)
        return None

    def _put(self, name: int, file: IndexFile) -> None:
        self.blobs.put(key_of("index", name), content := file.encoded())
        others = {other: one for other, one in self.files.items() if other not in file.replaces}
        self.files = others | {name: IndexFile.decoded(content)}

    def _merge(self) -> None:
        small = {name: one for name, one in self.files.items() if one.links.shape[1] < FULL_LINKS}
        if len(small) < MERGED_FROM:
            return
        # Only what the merge before replaced, as a reader may be about to fetch the rest.
        with suppress(HangtagError):  # without the permission, they stay and are passed over
            for name in list(self.replaced):
                self.blobs.delete(key_of("index", name))
                self.replaced.remove(name)
        merged = IndexFile.merged([*small.values()], small.keys() | self.replaced)
        self._put(secrets.randbits(63), merged)
