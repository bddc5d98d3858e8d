"""The vision cache: what was seen in a photo, by its content, the models and the options."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

import msgspec

from hangtag.engines.models import Models
from hangtag.shared.errors import ProductError
from hangtag.shared.locations import is_web
from hangtag.shared.records import Preview, digest
from hangtag.shared.shelves import Shelf
from hangtag.shared.stamps import Stamp, Unchanged
from hangtag.workers.downloads import Download
from hangtag.workers.parcels import PackedSighting
from hangtag.workers.vision import Scene, Seen, Wanted

# Scenes reach the shelf only once their colours are known. These bridge the time until then.
RECENT = 512

decode_scene = msgspec.msgpack.Decoder(tuple[list[PackedSighting], Preview | None]).decode
decode_visit = msgspec.msgpack.Decoder(tuple[Stamp, str]).decode


class Errand(NamedTuple):
    url: str
    wanted: Wanted
    # From an earlier visit: `known` is the answer if the server confirms `stamp`.
    stamp: Stamp | None = None
    known: Scene | None = None


def code_version() -> str:
    """So that an upgrade, or an edit, never gets the answers of other code."""
    total = hashlib.sha256(files("hangtag.shared").joinpath("images.py").read_bytes())
    for package in ("hangtag.engines", "hangtag.workers"):
        for source in sorted(files(package).iterdir(), key=lambda source: source.name):
            if source.name.endswith(".py"):
                total.update(source.read_bytes())
    return total.hexdigest()


def serving(scene: Scene, wanted: Wanted) -> Scene | None:
    if wanted.preview and not scene.preview:
        return None
    return scene if wanted.preview else replace(scene, preview=None)


def keep(shelf: Shelf | None, scenes: Iterable[Seen]) -> None:
    """Takes scenes whose colours and complexity are worked out."""
    if shelf:
        shelf.put(
            {
                one.key: msgspec.msgpack.encode(
                    (list(map(PackedSighting.of, one.garments)), one.preview)
                )
                for one in scenes
                if isinstance(one, Scene) and one.key
            }
        )


class Recall:
    def __init__(self, shelf: Shelf, models: Models) -> None:
        self.shelf, self.lock = shelf, threading.Lock()
        self.version = digest(code_version(), models.segmenter_version, models.classifier_version)
        self.recent: OrderedDict[tuple[str, bool], Future[Seen]] = OrderedDict()

    def _key(self, content: str, wanted: Wanted) -> str:
        return digest(self.version, content, wanted.options, wanted.said)

    def _stored(self, contents: dict[int, str], errands: Sequence[Errand]) -> dict[int, Scene]:
        keys = [self._key(content, errands[index].wanted) for index, content in contents.items()]
        found = {}
        for index, value in zip(contents, self.shelf.get(keys), strict=True):
            with suppress(msgspec.DecodeError):
                packed, preview = decode_scene(value or b"")
                scene = Scene([one.sighting() for one in packed], preview)
                if served := serving(scene, errands[index].wanted):
                    found[index] = served
        return found

    def informed(self, errands: Sequence[Errand]) -> list[Errand]:
        """A server is only asked whether a photo has changed if its scene is at hand."""
        web = {index: digest(one.url) for index, one in enumerate(errands) if is_web(one.url)}
        visits = {}
        for index, value in zip(web, self.shelf.get(list(web.values())), strict=True):
            with suppress(msgspec.DecodeError):
                visits[index] = decode_visit(value or b"")
        known = self._stored({index: content for index, (_, content) in visits.items()}, errands)
        return [
            one._replace(stamp=visits[index][0], known=known[index]) if index in known else one
            for index, one in enumerate(errands)
        ]

    def _sift(
        self, downloads: Sequence[Download], errands: Sequence[Errand]
    ) -> tuple[dict[int, Seen], dict[int, str]]:
        """The scenes that are known, and the digest of each photo that came."""
        seen: dict[int, Seen] = {}
        contents, visits = {}, {}
        for index, (download, errand) in enumerate(zip(downloads, errands, strict=True)):
            if download.cancelled():
                continue
            if isinstance(error := download.exception(), Unchanged) and errand.known:
                seen[index] = errand.known
            elif not error:
                with suppress(OSError):  # decoding will meet the same, and report it
                    content = hashlib.file_digest(file := download.result(), "sha256").hexdigest()  # type: ignore[call-overload]
                    file.seek(0)
                    contents[index] = content
                    if stamp := getattr(file, "stamp", None):
                        visits[digest(errand.url)] = msgspec.msgpack.encode((stamp, content))
        self.shelf.put(visits)
        return seen | self._stored(contents, errands), contents

    def look(
        self,
        downloads: Sequence[Download],
        errands: Sequence[Errand],
        see: Callable[[list[Download], list[Wanted]], list[Seen]],
    ) -> list[Seen]:
        """Calls `see` for the photos that are neither known nor being seen by another thread."""
        seen, contents = self._sift(downloads, errands)
        keys = {index: self._key(one, errands[index].wanted) for index, one in contents.items()}
        ours: dict[int, Future[Seen]] = {}
        theirs: dict[int, Future[Seen]] = {}
        with self.lock:
            for index in sorted(set(range(len(errands))) - seen.keys()):
                name = keys.get(index, ""), errands[index].wanted.preview
                if name in self.recent:
                    theirs[index] = self.recent[name]
                else:
                    ours[index] = Future()
                    if index in keys:
                        self.recent[name] = ours[index]
            while len(self.recent) > RECENT:
                self.recent.popitem(last=False)
        for index in contents.keys() - ours.keys():
            downloads[index].result().close()

        outcomes: list[Seen] = []
        try:
            if ours:
                outcomes = see([downloads[n] for n in ours], [errands[n].wanted for n in ours])
            for (index, future), one in zip(ours.items(), outcomes, strict=True):
                seen[index] = replace(one, key=keys.get(index)) if isinstance(one, Scene) else one
                future.set_result(one)
        except Exception as failure:
            for future in ours.values():
                future.set_exception(failure)
            raise
        finally:
            with self.lock:  # a failure may pass, so the next copy is tried afresh
                for index in ours.keys() & keys.keys():
                    if isinstance(seen.get(index), ProductError | None):
                        self.recent.pop((keys[index], errands[index].wanted.preview), None)
        seen |= {index: future.result() for index, future in theirs.items()}
        return [seen[index] for index in range(len(errands))]
