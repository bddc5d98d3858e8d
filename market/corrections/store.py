"""A location's corrections: adding, undoing and listing them."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from hangtag.market.corrections import log
from hangtag.market.corrections.log import Batch, Correction, Field, Read
from hangtag.market.corrections.values import choices
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.storage.blobs import Entry

if TYPE_CHECKING:
    from hangtag.market.catalogue import Catalogue

__all__ = ["FIELDS", "Correction", "Corrections", "Field", "choices"]

FIELDS: tuple[Field, ...] = get_args(Field)


class State:
    """What some files add up to. It never changes, so readers need no lock."""

    def __init__(self, files: dict[str, Read]) -> None:
        self.files = dict(sorted(files.items()))
        self.version = digest(list(self.files))
        batches = [one.batch for one in self.files.values()]
        undone = {id for batch in batches for id in batch.undone}
        self.active = {c.id: c for batch in batches for c in batch.added if c.id not in undone}

    @cached_property
    def holding(self) -> dict[tuple[object, ...], Correction]:
        """The newest on each subject, the oldest first."""
        found: dict[tuple[object, ...], Correction] = {}
        for one in self.active.values():
            found.pop(one.subject, None)
            found[one.subject] = one
        return found

    def of(self, field: Field) -> list[Correction]:
        return [one for one in self.holding.values() if one.field == field]


class Corrections:
    choices = staticmethod(choices)

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.state, self.lock = catalogue, State({}), threading.Lock()
        self.written: dict[str, Read] = {}  # by this object, and not yet seen in a listing

    def __bool__(self) -> bool:
        return bool(self.state.active)

    @property
    def version(self) -> str:
        return self.state.version

    def update(self, entries: Sequence[Entry]) -> None:
        """`entries` are the location's files of corrections, as they were just listed."""
        with self.lock:
            found = log.read(self.catalogue.store, self.catalogue.files, entries, self.state.files)
            self.written = {key: one for key, one in self.written.items() if key not in found}
            if (files := found | self.written).keys() != self.state.files.keys():
                self.state = State(files)

    def active(self) -> list[Correction]:
        """Those that are not undone, the newest first."""
        return list(reversed(self.state.active.values()))

    def last_added(self) -> list[str]:
        """The ids of those that were last stored together, and are not undone."""
        state = self.state
        for read in reversed(state.files.values()):
            if ids := [one.id for one in read.batch.added if one.id in state.active]:
                return ids
        raise HangtagError("there is no correction to undo")

    def accuracy(self) -> dict[Field, tuple[int, int]]:
        """For each field: how often hangtag was right, and of how many that were reviewed."""
        judged = [one for one in self.state.holding.values() if one.was]
        right = Counter(one.field for one in judged if one.agrees)
        reviewed = Counter(one.field for one in judged)
        return {field: (right[field], reviewed[field]) for field in FIELDS}

    def add(
        self,
        position: int,
        field: Field,
        value: str,
        rival_position: int | None = None,
        was: str | None = None,
    ) -> Correction:
        """`was` is for a match: what the comparison said of the pair."""
        from hangtag.market.corrections.making import Maker  # it reads through the catalogue

        positions = [position] if rival_position is None else [position, rival_position]
        maker = Maker(self.catalogue, positions)
        self.add_all([made := maker.make(position, field, value, rival_position, was)])
        return made

    def add_all(self, corrections: Sequence[Correction]) -> None:
        if corrections:
            self._write(Batch(added=list(corrections)))

    def undo(self, id: str) -> Correction:
        return self.undo_all([id])[0]

    def undo_all(self, ids: Iterable[str]) -> list[Correction]:
        """All or none. What each one had replaced holds again."""
        if not (wanted := dict.fromkeys(ids)).keys() <= self.state.active.keys():
            self.update(list(self.catalogue.store.blobs.entries(log.FILE, log.ROOT)))
        active = self.state.active
        if unknown := [id for id in wanted if id not in active]:
            raise HangtagError(f"there is no correction {unknown[0]!r}, or it is undone already")
        if wanted:
            self._write(Batch(undone=list(wanted)))
        return [active[id] for id in wanted]

    def _write(self, batch: Batch) -> None:
        with self.lock:
            key, read = log.write(self.catalogue.store, batch, max(self.state.files, default=None))
            self.written[key] = read
            self.state = State(self.state.files | {key: read})
