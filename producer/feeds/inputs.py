"""Expands what a user gives (feeds, frames, images, folders, URLs, a pipe) into products."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from hangtag.producer.feeds.containers import FEED_SUFFIXES, is_image
from hangtag.producer.feeds.frames import Frame, FrameFeed, is_frame
from hangtag.producer.feeds.given_photos import FeedWithPhotos, Photo, is_photo
from hangtag.producer.feeds.reader import Feed, Reading, opener
from hangtag.producer.feeds.remote import Web
from hangtag.shared.credentials import without_credentials
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import IMAGE_SUFFIXES, is_web, scheme_of
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings

__all__ = [
    "FEED_SUFFIXES",
    "Input",
    "check_exists",
    "estimate_count",
    "is_one_input",
    "read_inputs",
    "single_product",
]

log = logging.getLogger(__name__)

type Input = str | os.PathLike[str] | Product | Mapping[str, Any] | Photo | Frame


def is_one_input(item: object) -> bool:
    """As opposed to a collection of them."""
    is_several = isinstance(item, Iterable) and not isinstance(item, str | Mapping)
    return not is_several or is_photo(item) or is_frame(item)


def check_exists(inputs: Iterable[object]) -> None:
    """So that a misspelt name is reported before any work is done."""
    for item in inputs:
        if isinstance(item, str | os.PathLike):
            name = os.fspath(item)
            if (
                name != "-"
                and scheme_of(name) not in ("http", "https", "s3")
                and not os.path.exists(name)
            ):
                problem = (
                    "not a file, folder or http(s) or s3 URL" if scheme_of(name) else "no such file"
                )
                raise HangtagError(f"{without_credentials(name)}: {problem}")


def images_under(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise HangtagError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if Path(name).suffix.lower() in IMAGE_SUFFIXES and not name.startswith("."):
                yield os.path.join(parent, name)


def is_image_file(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in IMAGE_SUFFIXES | FEED_SUFFIXES or not path.is_file():
        return suffix in IMAGE_SUFFIXES
    with open(path, "rb") as file:
        return is_image(file.read(12))


def s3_feed(location: str, reading: Reading) -> Iterator[Product]:
    from hangtag.shared.storage.s3 import Bucket

    parent, _, name = location.rpartition("/")
    with tempfile.TemporaryDirectory() as folder:
        Bucket(parent).download(name, copy := Path(folder, "feed"))
        yield from Feed(location, parent, reading, opener(copy))


def single_product(item: Product | Mapping[str, Any], position: int, here: Feed) -> Product:
    row = item
    if isinstance(row, Product):
        fields = msgspec.structs.asdict(row)
        row = fields | {"image_url": fields.pop("signed_url") or row.image_url}
    if isinstance(product := here.product(row, position), str):
        raise HangtagError(f"{here.name} {position}: {product}")
    return product


def read_input(item: Input, position: int, here: Feed, named: Feed, web: Web) -> Iterable[Product]:
    reading = here.reading

    def photo(location: str) -> Product:
        """One that the user names is not confined to the base."""
        return single_product({"image_url": location}, position, named)

    if isinstance(item, Product | Mapping):
        return [single_product(item, position, here)]
    if is_photo(item):
        return [single_product({"image_url": item}, position, here)]
    if is_frame(item):
        return FrameFeed(item, f"input {position}", here.base, reading)
    if not isinstance(item, str | os.PathLike):
        raise HangtagError(f"input {position}: a {type(item).__name__} is no kind of input")
    name = os.fspath(item)
    if name == "-":
        # A descriptor of its own, so that a read still waiting does not hold up the exit.
        feed = Feed("standard input", here.base, reading, lambda: open(os.dup(0), "rb"))  # noqa: SIM115
        feed.day_first = reading.day_first  # it cannot be read twice
        return feed
    if scheme_of(name) == "s3":
        return s3_feed(name, reading)
    if is_web(name):
        return web.products(name, photo)
    path = os.path.abspath(name)
    if os.path.isdir(path):
        if next(images_under(path), None) is None:
            raise HangtagError(f"{name}: no images in this folder")
        return (photo(image) for image in images_under(path))
    if is_image_file(Path(path)):
        return [photo(path)]
    base = os.path.dirname(path) if os.path.isfile(path) else here.base
    return Feed(name, base, reading, opener(path))


def read_inputs(inputs: Iterable[Input], reading: Reading, settings: Settings) -> Iterator[Product]:
    """An input that cannot be read is raised at the end, so that it costs the others nothing."""
    reading = replace(reading, base=reading.base or settings.base)
    here, web = FeedWithPhotos("input", os.getcwd(), reading), Web(reading, settings)
    named = Feed(here.name, here.base, replace(reading, base=None))
    problem = None
    for position, item in enumerate(inputs, 1):
        try:
            yield from read_input(item, position, here, named, web)
        except HangtagError as error:
            if problem:
                log.warning("%s", problem)
            problem = error
    if problem:
        raise problem


def estimate_count(names: Iterable[str]) -> int | None:
    """Roughly how many products there are, for a progress bar; None if it cannot be known ahead."""
    count = 0
    for name in names:
        if os.path.isdir(name):
            count += sum(1 for _ in images_under(name))
        elif not os.path.isfile(name):
            return None
        elif is_image_file(Path(name)):
            count += 1
        elif Path(name).suffix.lower() not in (".csv", ".tsv", ".txt", ".jsonl", ".jl", ".ndjson"):
            return None
        else:
            with open(name, "rb") as file:
                count += sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    return count
