"""Writing a file so that readers see all of it or none."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Raises OSError if another process has made it meanwhile."""
    (partial := path.with_name(f".{secrets.token_hex(8)}.partial")).mkdir(parents=True)
    try:
        yield partial
        for written in partial.iterdir():
            with open(written, "r+b") as file:
                os.fsync(file.fileno())
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def overlay(read_only: Path, folder: Path) -> Path:
    """A folder that can be added to, with a link to each file. Failing that, `read_only` itself."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in read_only.absolute().rglob("*"):
            if path.is_file() and path.suffix != ".lock":
                link = folder / path.relative_to(read_only.absolute())
                link.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    link.symlink_to(path)
    except OSError:
        return read_only
    return folder


def cached_bytes(path: Path, make: Callable[[], bytes]) -> bytes:
    """What `make` gave before, unless the file fails its checksum. One process makes it."""
    from filelock import FileLock

    def stored() -> bytes | None:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            checksum, content = file.read(32), file.read()
            return content if hashlib.sha256(content).digest() == checksum else None
        return None

    if (content := stored()) is None:
        with FileLock(f"{path}.lock"):
            if (content := stored()) is None:
                content = make()
                with atomic_write(path) as file:
                    file.writelines([hashlib.sha256(content).digest(), content])
    return content
