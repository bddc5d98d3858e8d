"""`hangtag.run` as an object that keeps its models loaded and its threads started."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import asdict, replace

from hangtag.api import Location, has_iterator, records_of
from hangtag.frames import Records
from hangtag.producer.feeds.inputs import Input
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Record
from hangtag.shared.settings import LOCAL_JOB, Settings

if TYPE_CHECKING:
    from hangtag.local_photos import PhotoStages

# By process: a fork has its parent's too, without their threads, and must leave them alone.
type Started = dict[int, PhotoStages]


def close_own(started: Started) -> None:
    if stages := started.pop(os.getpid(), None):
        stages.close()


def close_aside(started: Started) -> None:
    """The garbage collector may call from one of the very threads that closing waits for."""
    if os.getpid() in started:
        threading.Thread(target=close_own, args=[started], daemon=True).start()


class Tagger:
    """Loads the models now, and keeps them until it is closed.

    `settings` are those of `hangtag.run`. Calls from several threads share batches. It can be
    pickled or forked, and then loads the models again in the other process.
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings.load(**settings)
        self._started: Started = {}
        self._lock, self._closed = threading.Lock(), False
        weakref.finalize(self, close_aside, self._started).atexit = False
        self._stages()

    def run(
        self, *inputs: Input | Iterable[Input], out: Location | None = None, job: str = LOCAL_JOB
    ) -> Records:
        """As `hangtag.run`."""
        return Records(records_of(inputs, False, job, self._storing(out), self._stages()))

    def stream(
        self, *inputs: Input | Iterable[Input], out: Location | None = None, job: str = LOCAL_JOB
    ) -> Iterator[Record]:
        """As `hangtag.stream`."""
        lazy = has_iterator(inputs)
        return self._outliving(records_of(inputs, lazy, job, self._storing(out), self._stages()))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            close_own(self._started)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Tagger, **asdict(self.settings)), ()

    def _storing(self, out: Location | None) -> Settings:
        return replace(self.settings, results=os.fspath(out)) if out else self.settings

    def _outliving(self, records: Iterator[Record]) -> Iterator[Record]:
        """Holds `self`, so that a Tagger is not collected while its stream is read."""
        yield from records

    def _stages(self) -> PhotoStages | None:
        with self._lock:
            if self._closed:
                raise HangtagError("this Tagger is closed")
            if self.settings.no_photos:
                return None
            if (stages := self._started.get(os.getpid())) is None or stages.failure:
                from hangtag.local_photos import PhotoStages
                from hangtag.pipeline.photos import Downloader

                close_own(self._started)
                stages = PhotoStages(self.settings, Downloader(self.settings))
                self._started[os.getpid()] = stages
            return stages
