"""Thumbnails as 0.2 and earlier stored them: lines of JSON under _previews/, by job and offer."""

import re
import threading
from contextlib import suppress

import msgspec

from hangtag.market.identity import preview_key
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Preview
from hangtag.shared.storage.results import ResultStore, check_job_name, written_order

FILE = re.compile(r".*/previews-[^/]*\.jsonl")


class _Offer(msgspec.Struct):
    offer: str


class _Line(msgspec.Struct):
    preview: Preview


class ReleasedPreviews:
    """A job's files are read whole once, to note where each line is."""

    def __init__(self, store: ResultStore) -> None:
        self.store, self.lock = store, threading.Lock()
        self.jobs: dict[str, dict[int, tuple[str, range]]] = {}

    def get(self, job: str, key: int) -> Preview | None:
        """One that cannot be read is only a picture, and is left out."""
        with suppress(HangtagError, ValueError):
            with self.lock:
                if job not in self.jobs:
                    self.jobs[job] = self._lines(job)
            if place := self.jobs[job].get(key):
                return msgspec.json.decode(self.store.blobs.get(*place), type=_Line).preview
        return None

    def _lines(self, job: str) -> dict[int, tuple[str, range]]:
        files = self.store.blobs.entries(FILE, f"_previews/job={check_job_name(job)}/")
        found = {}
        for file, content in self.store.contents(sorted(files, key=written_order)):
            end = 0
            for line in content.splitlines(keepends=True):
                start, end = end, end + len(line)
                with suppress(ValueError):
                    offer = msgspec.json.decode(line, type=_Offer).offer
                    found[preview_key(job, offer)] = file, range(start, end)
        return found
