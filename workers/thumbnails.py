"""Thumbnails in the fleet: gpu workers store them if they can, and cpu workers miss none."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from hangtag.pipeline.garments import VisionOutcome, VisionResult
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Ledger, key
from hangtag.shared.records import Preview, digest
from hangtag.shared.storage.part_writer import PartWriter
from hangtag.shared.storage.results import Kept, ResultStore
from hangtag.shared.storage.thumbnails import thumbnail_id

log = logging.getLogger(__name__)

PENDING_SECONDS = 30  # several times what a part takes to fill, to be written and to be listed
RETRY_SECONDS = 300  # a worker that has no access to the bucket says so only this often


class ThumbnailUpload:
    """Puts a gpu worker's thumbnails straight into the bucket, as they would be half of all that
    crosses Redis. Not into a folder, which may be another one on the cpu worker's machine.
    """

    def __init__(self, location: str) -> None:
        self.location, self.retry_at = location, 0.0
        self.writer = PartWriter(self._write)

    @cached_property
    def store(self) -> ResultStore:
        return ResultStore(self.location)

    def uploaded(self, outcomes: list[VisionOutcome], urgent: bool) -> list[VisionOutcome]:
        """With numbers in place of thumbnails, once those are stored. Else as they came."""
        drawn = {
            index: (one, one.preview)
            for index, one in enumerate(outcomes)
            if isinstance(one, VisionResult) and isinstance(one.preview, Preview)
        }
        if not drawn or time.monotonic() < self.retry_at:
            return outcomes
        written = threading.Event()
        self.writer.add([preview for _, preview in drawn.values()], written.set, urgent)
        written.wait()
        if time.monotonic() < self.retry_at:
            return outcomes
        return [
            replace(drawn[n][0], preview=thumbnail_id(drawn[n][1])) if n in drawn else one
            for n, one in enumerate(outcomes)
        ]

    def _write(self, previews: Sequence[Preview]) -> None:
        try:
            self.store.thumbnails.add([(None, preview) for preview in previews])
        except Exception as error:
            self.retry_at = time.monotonic() + RETRY_SECONDS
            log.warning("thumbnails go through Redis, as they cannot be stored: %s", error)


class ThumbnailCheck:
    """Which products came without a thumbnail that the location still needs.

    One that some worker is about to store counts as stored.
    Otherwise a photo that is listed in many countries would be downloaded twice for each.
    """

    def __init__(self, ledger: Ledger, store: ResultStore) -> None:
        self.ledger, self.thumbnails = ledger, store.thumbnails
        self.prefix = key("thumbnail", digest(store.location)[:8], "")

    def lacking(self, kept: Sequence[Kept]) -> set[int]:
        """Their places in `kept`, whose own thumbnails the caller is to store."""
        previews = {n: extras.preview for n, (_, extras) in enumerate(kept) if extras}
        drawn = {thumbnail_id(one) for one in previews.values() if isinstance(one, Preview)}
        ids = {n: one for n, one in previews.items() if isinstance(one, int)}
        if ids:  # a gpu worker may have stored them a moment ago
            all_known = all(map(self.thumbnails.has, ids.values()))
            self.thumbnails.refresh(since=0 if all_known else time.monotonic())
        unknown = {n: id for n, id in ids.items() if not (id in drawn or self.thumbnails.has(id))}
        # A full Redis refuses this, which only costs some downloads.
        with suppress(HangtagError), self.ledger.reaching() as client:
            commands = client.pipeline(transaction=False)
            for id in unknown.values():
                commands.exists(f"{self.prefix}{id}")
            for id in drawn:
                commands.set(f"{self.prefix}{id}", 1, ex=PENDING_SECONDS)
            return {
                n for n, pending in zip(unknown, commands.execute(), strict=False) if not pending
            }
        return set(unknown)
