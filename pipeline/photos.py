"""Gets each product's photo, from the web or from disk."""

import io
import os
import stat
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hangtag.shared.download.addresses import AddressGuard
from hangtag.shared.download.validators import Validator
from hangtag.shared.errors import HangtagError, Postponed, ProductError
from hangtag.shared.images import Picture, decode
from hangtag.shared.locations import REFUSED, is_web, scheme_of
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.shared.download.http import HttpClient, Pacer

Download = Future[IO[bytes]]


def finished(open_photo: Callable[[], IO[bytes]]) -> Download:
    download: Download = Future()
    try:
        download.set_result(open_photo())
    except ProductError as error:
        download.set_exception(error)
    return download


class Downloader:
    """If `confined`, it opens only files under the settings' `files_root`."""

    def __init__(
        self, settings: Settings, pacer: Pacer | None = None, confined: bool = False
    ) -> None:
        self.settings, self.pacer, self.confined = settings, pacer, confined
        self.root = (
            Path(settings.files_root).expanduser().resolve() if settings.files_root else None
        )
        if confined and self.root and not self.root.is_dir():
            raise HangtagError(f"HANGTAG_FILES_ROOT {self.root}: no such folder")
        AddressGuard(settings.allow_hosts)  # a bad list is reported now, not at the first URL
        self.http: HttpClient | None = None
        self.lock = threading.Lock()
        if pacer or settings.proxy or settings.hosts:
            self._client()

    def start(self, image_url: str, validator: Validator | None = None) -> Download:
        if is_web(image_url):
            return self._client().get(image_url, self.settings.max_image_bytes, validator)
        return finished(lambda: self._open(image_url))

    def given(self, photo: bytes) -> Download:
        """For a photo that needs no fetching."""

        def opened() -> IO[bytes]:
            self._check_size(len(photo))
            return io.BytesIO(photo)

        return finished(opened)

    def close(self) -> None:
        with self.lock:
            if self.http:
                self.http.close()

    def _client(self) -> HttpClient:
        with self.lock:
            if self.http is None:
                from hangtag.shared.download.http import (
                    HttpClient,  # slow, and files do not need it
                )

                self.http = HttpClient(self.settings, self.pacer)
            return self.http

    def _check_size(self, size: int) -> None:
        if size > self.settings.max_image_bytes:
            raise ProductError("file_too_large", f"over {self.settings.max_image_bytes:,} bytes")

    def _open(self, path: str) -> IO[bytes]:
        if not path:
            raise ProductError("no_image", "the product has no image_url")
        if path.startswith(REFUSED):
            raise ProductError("file_refused", "this row may only name a file in --base FOLDER")
        if scheme := scheme_of(path):
            raise ProductError("bad_url", f"{scheme[:20]}: URLs are not supported")
        try:
            if self.confined:
                path = os.path.realpath(path)
                if not (self.root and Path(path).is_relative_to(self.root)):
                    raise ProductError("file_refused", "not under the worker's HANGTAG_FILES_ROOT")
            found = os.stat(path)
            if not stat.S_ISREG(found.st_mode):
                raise ProductError("unreadable", "not a regular file")
            self._check_size(found.st_size)
            return open(path, "rb")
        except FileNotFoundError, ValueError:
            raise ProductError("not_found", "no such file") from None
        except OSError as error:
            raise ProductError("unreadable", str(error.strerror)) from None


def attempt[Read](
    source: Download | IO[bytes], read: Callable[[IO[bytes]], Read]
) -> Read | ProductError:
    """What `read` makes of a file or a finished download, or why there is nothing."""
    try:
        with source.result() if isinstance(source, Future) else source as file:
            return read(file)
    except ProductError as error:
        return error
    except CancelledError:
        return Postponed(0)
    except Exception as error:
        return ProductError.unexpected(error)


def picture_of(download: Download) -> Picture | ProductError:
    return attempt(download, decode)
