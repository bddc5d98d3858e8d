"""Spreads work that holds Python's lock over processes, once the input proves long."""

import gc
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import msgspec

from hangtag.shared.batches import BATCH, batches_of
from hangtag.shared.records import Product, Record
from hangtag.shared.storage.scratch import pack, unpack

if TYPE_CHECKING:
    from hangtag.pipeline.text_only import TextRecordBuilder

ALONE = 1000  # items; fewer are done before processes would have started
MAX_PROCESSES = 4  # the one that reads cannot feed more

type Work = Callable[[list[Any]], Iterable[object]]

# Forked processes inherit it, with all that it has loaded.
_work: list[Work] = []


def _encode_all(chunk: bytes) -> bytes:
    return msgspec.json.Encoder().encode_lines(_work[0](unpack(chunk)))[:-1]


def on_all_cores(work: Work, items: Iterator[Any], threads: int) -> Iterator[object]:
    """Results in order, for `print_lines`: later ones come as whole blocks of JSON lines.

    `work` must take no lock, as another thread may hold it when the process is forked.
    """
    processes = min(threads, MAX_PROCESSES) if sys.platform == "linux" else 1
    chunks = batches_of(items)
    alone = islice(chunks, ALONE // BATCH if processes > 1 else None)
    yield from chain.from_iterable(map(work, alone))
    if processes == 1:
        return
    _work[:] = [work]
    gc.freeze()
    sys.stdout.flush()  # or each process would write its copy of the buffer
    pending: deque[Future[bytes]] = deque()
    problem, fork = None, multiprocessing.get_context("fork")
    ignore_interrupts = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(processes, fork, signal.signal, ignore_interrupts) as pool:
        try:
            for chunk in chunks:
                pending.append(pool.submit(_encode_all, pack(chunk)))
                if len(pending) > 2 * processes:
                    yield msgspec.Raw(pending.popleft().result())
        except Exception as error:  # what was read before it is still printed
            problem = error
        yield from (msgspec.Raw(block.result()) for block in pending)
    if problem:
        raise problem


def records_on_all_cores(
    build: TextRecordBuilder, products: Iterator[Product], threads: int
) -> Iterator[Record]:
    decode_lines = msgspec.json.Decoder(Record).decode_lines
    for made in on_all_cores(build.records, products, threads):
        yield from [made] if isinstance(made, Record) else decode_lines(made)  # type: ignore[arg-type]
