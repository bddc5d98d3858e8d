"""Spreads work that holds Python's lock over processes, once the input proves long."""

import gc
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice
from typing import Any

import msgspec

from hangtag.shared.records import Product, Record

ALONE = 2000  # items; fewer are done before processes would have started
CHUNK = 1000  # so that handing one over costs little beside its work
MAX_PROCESSES = 4  # the one that reads cannot feed more

# Forked processes inherit it, with all that it has loaded.
_work: list[Callable[[Any], object]] = []


def _encode_all(items: list[Any]) -> bytes:
    return msgspec.json.Encoder().encode_lines(map(_work[0], items))[:-1]


def on_all_cores(
    work: Callable[[Any], object], items: Iterator[Any], threads: int
) -> Iterator[object]:
    """Results in order, for `print_lines`: later ones come as whole blocks of JSON lines.

    `work` must take no lock, as another thread may hold it when the process is forked.
    """
    processes = min(threads, MAX_PROCESSES) if sys.platform == "linux" else 1
    if processes == 1:
        yield from map(work, items)
        return
    yield from map(work, islice(items, ALONE))
    _work[:] = [work]
    gc.freeze()
    sys.stdout.flush()  # or each process would write its copy of the buffer
    pending: deque[Future[bytes]] = deque()
    chunk, problem = [], None
    fork = multiprocessing.get_context("fork")
    ignore_interrupts = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(processes, fork, signal.signal, ignore_interrupts) as pool:
        try:
            for item in items:
                chunk.append(item)
                if len(chunk) == CHUNK:
                    pending.append(pool.submit(_encode_all, chunk))
                    chunk = []
                    if len(pending) > 2 * processes:
                        yield msgspec.Raw(pending.popleft().result())
        except Exception as error:  # what was read before it is still printed
            problem = error
        yield from (msgspec.Raw(block.result()) for block in pending)
    yield from map(work, chunk)
    if problem:
        raise problem


def records_on_all_cores(
    build: Callable[[Product], Record], products: Iterator[Product], threads: int
) -> Iterator[Record]:
    decode_lines = msgspec.json.Decoder(Record).decode_lines
    for made in on_all_cores(build, products, threads):
        yield from [made] if isinstance(made, Record) else decode_lines(made)  # type: ignore[arg-type]
