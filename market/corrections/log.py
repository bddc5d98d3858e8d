"""The files under _corrections/. Each is written once under a new name, so writers need no lock."""

import logging
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from hangtag.market.files import CatalogueFiles
from hangtag.shared.storage.blobs import Entry
from hangtag.shared.storage.formats import decode_versioned
from hangtag.shared.storage.results import ResultStore

log = logging.getLogger(__name__)

FORMAT = 1
ROOT = "_corrections/"  # Athena skips names that begin with an underscore
FILE = re.compile(rf"{ROOT}(\d{{8}}T\d{{12}})-\w+\.json")
TIME = "%Y%m%dT%H%M%S%f"
SUMMARY = "corrections.msgpack"
SUMMARIZED_FROM = 32  # files to read; fewer take four rounds of requests to S3 at most

Field = Literal["category", "color", "garment", "match"]


class Correction(Struct, frozen=True, kw_only=True):
    id: str
    created_at: str
    field: Field
    value: str
    was: str | None  # what hangtag itself said, whatever had been corrected before
    agrees: bool  # hangtag was right, so this is a confirmation
    shop: str | None
    country: str | None
    product_id: str
    title: str | None
    image_url: str
    product_key: int
    photo_key: int
    rival_shop: str | None = None
    rival_id: str | None = None
    rival_key: int | None = None
    # The category that is meant, or that of the garment that is chosen. No zone means no garment.
    zone: str | None = None
    superclass: str | None = None
    subclass: str | None = None
    # The colour that is meant. With no name, any of the family will do.
    color: str | None = None
    color_family: str | None = None
    # What was seen, by which the garment or its photo is known again.
    box: tuple[int, int, int, int] | None = None
    seen_hex: str | None = None
    model: str | None = None
    embedding: bytes | None = None

    @property
    def subject(self) -> tuple[object, ...]:
        """Of the corrections that share it, the newest holds."""
        if self.rival_key is not None:
            return self.field, *sorted((self.product_key, self.rival_key))
        return self.field, self.photo_key if self.field == "color" else self.product_key


class Batch(Struct, frozen=True):
    format: int = FORMAT
    added: list[Correction] = []
    undone: list[str] = []


class Read(Struct, frozen=True):
    size: int  # so that a file that was damaged, and then restored, is read again
    batch: Batch


def write(store: ResultStore, batch: Batch, newest: str | None) -> tuple[str, Read]:
    """Its key sorts after `newest`, even if another writer's clock is ahead."""
    when = datetime.now(UTC)
    if newest and (found := FILE.fullmatch(newest)):
        with suppress(ValueError):
            last = datetime.strptime(found[1], TIME).replace(tzinfo=UTC)
            when = max(when, last + timedelta(microseconds=1))
    key, content = f"{ROOT}{when:{TIME}}-{secrets.token_hex(4)}.json", msgspec.json.encode(batch)
    store.blobs.put(key, content)
    return key, Read(len(content), batch)


def decoded(store: ResultStore, entries: Sequence[Entry]) -> Iterator[tuple[str, Read]]:
    for key, content in store.contents(entries):
        try:
            batch = decode_versioned(content, Batch, FORMAT, f"{key} has corrections")
            yield key, Read(len(content), batch)
        except (ValueError, RecursionError) as error:
            log.warning("%s is damaged, and its corrections are left out: %s", key, error)


def read(
    store: ResultStore, files: CatalogueFiles, entries: Sequence[Entry], known: Mapping[str, Read]
) -> dict[str, Read]:
    """Those of `entries`. Many are kept together in the catalogue, to be read in one request."""

    def lacking() -> list[Entry]:
        return [one for one in entries if one.key not in known or known[one.key].size != one.size]

    if len(lacking()) >= SUMMARIZED_FROM:
        with suppress(msgspec.DecodeError):
            summary = files.read_summary(SUMMARY)
            known = {**msgspec.msgpack.decode(summary, type=dict[str, Read]), **known}
    unread = lacking()
    listed = {one.key for one in entries} - {one.key for one in unread}
    found = {key: known[key] for key in listed} | dict(decoded(store, unread))
    if len(unread) >= SUMMARIZED_FROM:
        files.write_summary(SUMMARY, msgspec.msgpack.encode(found))
    return found
