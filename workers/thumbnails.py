"""Tells a cpu worker which products came without a thumbnail that the location still needs."""

from collections.abc import Sequence
from contextlib import suppress

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Ledger, key
from hangtag.shared.records import Preview, digest
from hangtag.shared.storage.results import Kept, ResultStore
from hangtag.shared.storage.thumbnails import thumbnail_id

PENDING_SECONDS = 30  # several times what a part takes to fill, to be written and to be listed


class ThumbnailCheck:
    """A thumbnail that some worker is about to store counts as stored.

    Otherwise a photo that is listed in many countries would be downloaded twice for each.
    """

    def __init__(self, ledger: Ledger, store: ResultStore) -> None:
        self.ledger, self.thumbnails = ledger, store.thumbnails
        self.prefix = key("thumbnail", digest(store.location)[:8], "")

    def lacking(self, kept: Sequence[Kept]) -> set[int]:
        """Their places in `kept`, whose own thumbnails the caller is to store."""
        previews = {n: extras.preview for n, (_, extras) in enumerate(kept) if extras}
        drawn = {thumbnail_id(one) for one in previews.values() if isinstance(one, Preview)}
        if ids := {n: one for n, one in previews.items() if isinstance(one, int)}:
            self.thumbnails.refresh()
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
