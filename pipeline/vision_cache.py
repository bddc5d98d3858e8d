"""Has this photo been analysed before? By its bytes, or by its server's word that it is unchanged.

The store has two kinds of entry. Under a digest of the photo, the engines and the options is the
result. Under a digest of a URL are the validator and the photo's digest from the last download.

A result has only its thumbnail's id. For a location that lacks that thumbnail, the photo is
downloaded and the thumbnail drawn again, without the engines.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

import hangtag.engines
import hangtag.pipeline
import hangtag.shared.images
from hangtag.engines.loading import Engines
from hangtag.pipeline.garments import VisionOptions, VisionOutcome, VisionResult, with_preview
from hangtag.pipeline.photos import Download, attempt
from hangtag.pipeline.serialization import PackedDetection
from hangtag.shared.credentials import without_credentials
from hangtag.shared.download.validators import Body, Validator
from hangtag.shared.images import decode as decode_photo
from hangtag.shared.locations import is_web
from hangtag.shared.records import digest
from hangtag.shared.storage.key_value import KeyValueStore
from hangtag.shared.storage.thumbnails import thumbnail_id
from hangtag.text.lexicon import Category

# A result is stored only once its colours are measured. So many are held in memory until then.
IN_MEMORY = 512

type Analyse = Callable[[list[Download], list[VisionOptions]], list[VisionOutcome]]
type IsStored = Callable[[int], bool]  # whether the location has the thumbnail with that id

decode_result = msgspec.msgpack.Decoder(tuple[list[PackedDetection], int | None]).decode
decode_download = msgspec.msgpack.Decoder(tuple[Validator, str]).decode


class PhotoRequest(NamedTuple):
    url: str
    options: VisionOptions = VisionOptions()
    title: Category = Category()  # what the product's title names
    is_stored: IsStored | None = None
    # From an earlier download: `cached` is the answer if the server confirms `validator`.
    validator: Validator | None = None
    cached: VisionResult | None = None


def source_files() -> list[Path]:
    """The code that a result depends on."""
    packages = (Path(package.__path__[0]) for package in (hangtag.engines, hangtag.pipeline))
    nested = (path for folder in packages for path in sorted(folder.rglob("*.py")))
    return [Path(hangtag.shared.images.__file__), *nested]


def cache_version(engines: Engines) -> str:
    """So that other code, models or arithmetic never gets these answers."""
    code = hashlib.sha256(b"".join(path.read_bytes() for path in source_files())).hexdigest()
    models = engines.models.segmenter_version, engines.models.classifier_version
    return digest(code, *models, engines.backend, engines.precision)


def store_results(store: KeyValueStore, outcomes: Iterable[VisionOutcome]) -> None:
    """Takes results whose appearance is measured, which the fleet does in another process."""
    store.put(
        {
            one.cache_key: msgspec.msgpack.encode(
                (
                    list(map(PackedDetection.of, one.garments)),
                    one.preview and thumbnail_id(one.preview),
                )
            )
            for one in outcomes
            if isinstance(one, VisionResult) and one.cache_key
        }
    )


def decoded[T](decode: Callable[[bytes], T], value: bytes | None) -> T | None:
    """A damaged entry is a miss."""
    with suppress(msgspec.DecodeError):
        return decode(value) if value else None
    return None


def url_key(url: str) -> str:
    return digest(without_credentials(url))


def succeeded(download: Download) -> bool:
    return not (download.cancelled() or download.exception())


def lacks_preview(result: VisionResult, request: PhotoRequest) -> bool:
    return request.options.preview and result.preview is None


def redrawn(result: VisionResult, download: Download) -> VisionOutcome:
    return attempt(download, lambda file: with_preview(result, decode_photo(file)))


def content_digest(download: Download) -> str | None:
    """None if no photo came."""
    if succeeded(download) and not getattr(file := download.result(), "not_modified", False):
        with suppress(OSError):  # decoding will meet the same, and report it
            found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            file.seek(0)
            return str(found)
    return None


class VisionCache:
    def __init__(self, store: KeyValueStore, engines: Engines) -> None:
        self.store, self.version, self.lock = store, cache_version(engines), threading.Lock()
        # By key and preview: being analysed by some thread, or lately finished.
        self.recent: OrderedDict[tuple[str, bool], Future[VisionOutcome]] = OrderedDict()

    def with_validators(self, requests: Sequence[PhotoRequest]) -> list[PhotoRequest]:
        """A server is only asked whether a photo has changed if nothing more is needed of it."""
        urls = [url_key(request.url) if is_web(request.url) else None for request in requests]
        earlier = [decoded(decode_download, value) or (None, None) for value in self._get(urls)]
        keys = list(map(self._key, (content for _, content in earlier), requests))
        return [
            request._replace(validator=validator, cached=result)
            if result and not lacks_preview(result, request)
            else request
            for request, (validator, _), result in zip(
                requests, earlier, self._results(keys, requests), strict=True
            )
        ]

    def get_or_analyse(
        self, downloads: Sequence[Download], requests: Sequence[PhotoRequest], analyse: Analyse
    ) -> list[VisionOutcome]:
        """Calls `analyse` for the photos that are neither stored nor with another thread."""
        contents = list(map(content_digest, downloads))
        self._store_validators(downloads, requests, contents)
        keys = list(map(self._key, contents, requests))
        outcomes: list[VisionOutcome | Future[VisionOutcome]] = []
        ours: dict[int, Future[VisionOutcome]] = {}
        for index, result in enumerate(self._results(keys, requests)):
            file = downloads[index].result() if succeeded(downloads[index]) else None
            if isinstance(file, Body) and file.not_modified:
                result = requests[index].cached
            elif result and lacks_preview(result, requests[index]):
                outcomes.append(redrawn(replace(result, cache_key=keys[index]), downloads[index]))
                continue
            fresh: Future[VisionOutcome] = Future()
            outcomes.append(result or self._shared(keys[index], requests[index], fresh))
            if outcomes[-1] is fresh:
                ours[index] = fresh
            elif file:
                file.close()
        if ours:
            try:
                new = analyse([downloads[n] for n in ours], [requests[n].options for n in ours])
            except Exception as failure:
                for future in ours.values():
                    future.set_exception(failure)
                raise
            for (index, future), one in zip(ours.items(), new, strict=True):
                future.set_result(one)
                if isinstance(one, VisionResult):  # only this copy goes on to be stored
                    outcomes[index] = replace(one, cache_key=keys[index])
        return [one.result() if isinstance(one, Future) else one for one in outcomes]

    def _key(self, content: str | None, request: PhotoRequest) -> str | None:
        asked = request.options
        return content and digest(self.version, content, asked.record, asked.title_superclass)

    def _get(self, keys: Sequence[str | None]) -> list[bytes | None]:
        values = iter(self.store.get([key for key in keys if key]))
        return [next(values) if key else None for key in keys]

    def _results(
        self, keys: Sequence[str | None], requests: Sequence[PhotoRequest]
    ) -> list[VisionResult | None]:
        def result_in(value: bytes | None, request: PhotoRequest) -> VisionResult | None:
            packed, id = decoded(decode_result, value) or (None, None)
            if packed is None:
                return None
            is_stored = (
                request.options.preview and id and request.is_stored and request.is_stored(id)
            )
            return VisionResult([one.unpacked() for one in packed], id if is_stored else None)

        return list(map(result_in, self._get(keys), requests))

    def _store_validators(
        self,
        downloads: Sequence[Download],
        requests: Sequence[PhotoRequest],
        contents: Sequence[str | None],
    ) -> None:
        self.store.put(
            {
                url_key(request.url): msgspec.msgpack.encode((body.validator, content))
                for download, request, content in zip(downloads, requests, contents, strict=True)
                if content and isinstance(body := download.result(), Body) and body.validator
            }
        )

    def _shared(
        self, key: str | None, request: PhotoRequest, fresh: Future[VisionOutcome]
    ) -> Future[VisionOutcome]:
        """The future of an earlier copy of the photo, or else `fresh`, which later ones share."""
        if not key:
            return fresh
        name = key, request.options.preview
        with self.lock:
            earlier = self.recent.get(name)
            # A failure may pass, so the next copy is tried afresh.
            if earlier and not (earlier.done() and has_failed(earlier)):
                return earlier
            self.recent[name] = fresh
            if len(self.recent) > IN_MEMORY:
                self.recent.popitem(last=False)
        return fresh


def has_failed(future: Future[VisionOutcome]) -> bool:
    return bool(future.exception()) or not isinstance(future.result(), VisionResult)
