"""Keeps the engines loaded between uses: those that are in use, and the last ones that were."""

import atexit
import os
import threading
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from hangtag.engines import loading
from hangtag.engines.loading import Engines
from hangtag.engines.model_folder import MODEL_FILE, open_models
from hangtag.shared.settings import Settings


def key_of(settings: Settings) -> Hashable:
    """All that the engines depend on. A folder that was trained again has another key."""
    folder = open_models(settings).folder.resolve()
    files = (path for path in folder.iterdir() if MODEL_FILE.fullmatch(path.name))
    stamps = ((path.name, path.stat()) for path in files if path.is_file())
    return (
        folder,
        frozenset((name, one.st_size, one.st_ctime_ns) for name, one in stamps),
        *(settings.backend, settings.threads, settings.gpu_batch),
        *(settings.cache, settings.engine_cache),
    )


class WarmEngines:
    def __init__(self) -> None:
        # Two locks, so that giving engines back does not wait for others to load.
        self.lock, self.loading = threading.RLock(), threading.Lock()
        self.newest: dict[Hashable, Engines] = {}  # one, or none
        self.users: Counter[int] = Counter()  # by the id of the engines

    def load(self, settings: Settings) -> Engines:
        key = key_of(settings)
        with self.loading:
            with self.lock:
                if key in self.newest:
                    return self._lend(self.newest[key])
            self.unload()  # first, as a GPU may not have room for both
            engines = loading.load_engines(settings)
            with self.lock:
                self.newest[key] = engines
                return self._lend(engines)

    def unload(self) -> None:
        """Engines that are in use are closed when their last user is done."""
        with self.lock:
            if self.newest:
                self._close_if_unused(self.newest.popitem()[1])

    def _lend(self, engines: Engines) -> Engines:
        @cache  # so that closing twice counts once
        def give_back() -> None:
            with self.lock:
                self.users[id(engines)] -= 1
                self._close_if_unused(engines)

        self.users[id(engines)] += 1
        return replace(engines, close=give_back)

    def _close_if_unused(self, engines: Engines) -> None:
        if not self.users[id(engines)] and all(one is not engines for one in self.newest.values()):
            del self.users[id(engines)]
            engines.close()


# The last is this process's own. A fork has its parent's too, and may neither use nor free those:
# their threads did not come along.
_by_process = [WarmEngines()]


def load_engines(settings: Settings) -> Engines:
    """As `engines.loading` does, but closing them leaves them loaded for the next caller."""
    return _by_process[-1].load(settings)


def unload() -> None:
    """The next caller loads afresh."""
    _by_process[-1].unload()


atexit.register(unload)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _by_process.append(WarmEngines()))
