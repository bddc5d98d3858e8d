"""Files under a folder or an S3 prefix, written atomically."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import scheme_of
from hangtag.shared.storage.files import atomic_write

if TYPE_CHECKING:
    from hangtag.shared.storage.s3 import Bucket

log = logging.getLogger(__name__)

READS_AT_ONCE = 8  # hides S3's latency, within boto3's ten connections


class Entry(NamedTuple):
    key: str
    size: int
    version: str = ""  # changes when the content does
    modified: float = 0  # a Unix time

    @classmethod
    def of(cls, key: str, stat: os.stat_result) -> Entry:
        return cls(key, stat.st_size, str(stat.st_mtime_ns), stat.st_mtime)


class Folder:
    def __init__(self, location: str) -> None:
        self.root = Path(location).expanduser()

    def check(self, write: bool) -> None:
        try:
            if write:
                self.root.mkdir(parents=True, exist_ok=True)
            os.scandir(self.root).close()
        except OSError as error:
            problem = "not a folder" if self.root.is_file() else error.strerror
            raise HangtagError(f"{self.root}: {problem}") from None
        if write and not os.access(self.root, os.W_OK):
            raise HangtagError(f"{self.root}: no permission to write")

    def put(self, key: str, content: bytes) -> Entry:
        try:
            with atomic_write(self.root / key) as file:
                file.write(content)
                file.flush()
                return Entry.of(key, os.fstat(file.fileno()))
        except OSError as error:
            raise HangtagError(f"cannot write to {self.root}: {error.strerror}") from error

    def get(self, key: str, span: range | None = None) -> bytes:
        """The whole file, or those bytes of it."""
        try:
            with open(self.root / key, "rb") as file:
                return os.pread(file.fileno(), len(span), span.start) if span else file.read()
        except OSError as error:
            raise HangtagError(f"{self.root / key}: {error.strerror}") from error

    def etag(self, key: str) -> str:
        """Changes when the file does."""
        try:
            found = (self.root / key).stat()
        except OSError as error:
            raise HangtagError(f"{self.root / key}: {error.strerror}") from error
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"

    def delete(self, key: str) -> None:
        try:
            (self.root / key).unlink(missing_ok=True)
        except OSError as error:
            raise HangtagError(f"{self.root / key}: {error.strerror}") from error

    def entries(self, named: re.Pattern[str], prefix: str = "") -> Iterator[Entry]:
        """In the order of their keys, as on S3. `prefix` is empty or ends with a slash."""
        try:
            found = sorted(os.scandir(self.root / prefix), key=lambda entry: entry.name)
        except FileNotFoundError, NotADirectoryError:
            return
        except OSError as error:
            log.warning("%s is skipped: %s", self.root / prefix, error.strerror)
            return
        for entry in found:
            if entry.is_dir(follow_symlinks=False):
                yield from self.entries(named, f"{prefix}{entry.name}/")
            elif named.fullmatch(key := prefix + entry.name) and entry.is_file():
                try:
                    stat = entry.stat()
                except FileNotFoundError:
                    continue
                if os.access(entry.path, os.R_OK):
                    yield Entry.of(key, stat)
                else:
                    log.warning("%s is skipped: no permission to read it", entry.path)


def open_blobs(location: str) -> Folder | Bucket:
    if scheme_of(location) == "s3" and "://" in location:
        from hangtag.shared.storage.s3 import Bucket  # slow, and folders do not need it

        return Bucket(location)
    if (scheme := scheme_of(location)) and "://" in location:
        raise HangtagError(f"{scheme}:// is not supported here; give a path or s3://bucket/...")
    return Folder(location)


def open_blob(location: str) -> tuple[Folder | Bucket, str]:
    """Where one file is, and its key there."""
    parent, name = os.path.split(location)
    return open_blobs(parent or "."), name


def check_writable(location: str) -> None:
    """So that a bad address is reported before the work, not after it."""
    blobs, name = open_blob(location)
    if not name or os.path.isdir(location):
        raise HangtagError(f"{location} is a folder; name a file")
    blobs.check(write=isinstance(blobs, Folder))
