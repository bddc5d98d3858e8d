"""Spreads work that holds Python's lock over processes, once the input proves long."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.scratch import pack, unpack

ALONE = 2  # batches; fewer are done before processes would have started
MAX_PROCESSES = 4  # the one that reads cannot feed more

type Work[Item, Result] = Callable[[list[Item]], list[Result]]

_may_fork = False
_work: Work[Any, Any]


def allow_forking() -> None:
    """For a process that is ours alone. A server's threads, or a caller's, may hold any lock."""
    global _may_fork
    _may_fork = sys.platform == "linux"


def _release_freed_memory() -> None:
    """Or it stays with the parent, while each process that uses it again gets a copy."""
    import ctypes

    with suppress(AttributeError):  # only glibc holds on to it
        ctypes.CDLL(None).malloc_trim(0)


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _start(work: Work[Any, Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(batch: bytes) -> bytes:
    return pack(_work(unpack(batch)))


def map_batches[Item, Result](
    work: Work[Item, Result], batches: Iterable[list[Item]], threads: int
) -> Generator[list[Result]]:
    """In order. What was read before a problem is given before that is raised.

    Forked processes inherit `work` with all that it has loaded. It must take no lock.
    """
    processes, batches = min(threads, MAX_PROCESSES) if _may_fork else 1, iter(batches)
    yield from map(work, islice(batches, ALONE if processes > 1 else None))
    if (first := next(batches, None)) is None:
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    gc.freeze()
    _release_freed_memory()
    sys.stdout.flush()  # or each process would write its copy of the buffer
    pending, problem, fork = deque[Any](), None, get_context("fork")
    try:
        with ProcessPoolExecutor(processes, fork, _start, (work,)) as pool:
            try:
                for batch in chain([first], batches):
                    pending.append(pool.submit(_do, pack(batch)))
                    if len(pending) > 2 * processes:
                        yield unpack(pending[0].result())
                        pending.popleft()  # not sooner, so that nothing follows one that failed
            except Exception as error:
                problem = error
            yield from (unpack(one.result()) for one in pending)
        if problem:
            raise problem
    except BrokenProcessPool:
        raise HangtagError("a worker process was killed, perhaps for lack of memory") from None
