"""One thread owns the GPU. It merges its callers' rows into batches, and keeps two in flight."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Protocol

import numpy as np

from hangtag.engines.backends.graphs import Graph
from hangtag.shared.errors import HangtagError

log = logging.getLogger(__name__)

LANES = 2  # one batch is copied while another is computed
EXIT_SECONDS = 5  # a hung GPU call must not keep the process alive


class EngineFailure(HangtagError):
    """The GPU cannot be used any more. No product is to blame, and none is failed for it."""


class Lane(Protocol):
    """One batch's way through a network: its pinned buffers, and its stream."""

    inputs: list[np.ndarray]

    def launch(self, rows: int) -> None:
        """Starts on the first `rows` of `inputs`, and returns at once."""

    def wait(self) -> np.ndarray:
        """The output buffer, valid until the next launch."""


class Device(Protocol):
    """Used by the inference thread alone."""

    def start(self) -> None: ...

    def open(self, graph: Graph, batch: int) -> Sequence[Lane]: ...

    def is_out_of_memory(self, error: Exception) -> bool: ...

    def stop(self) -> None: ...


def run_on(lane: Lane, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """In as few batches as the lane allows."""
    outputs, batch = [], len(lane.inputs[0])
    for start in range(0, len(inputs[0]), batch):
        rows = min(batch, len(inputs[0]) - start)
        for buffer, given in zip(lane.inputs, inputs, strict=True):
            buffer[:rows] = given[start : start + rows]
        lane.launch(rows)
        outputs.append(lane.wait()[:rows].copy())
    return np.concatenate(outputs)


@dataclass
class Call:
    network: int
    inputs: Sequence[np.ndarray]
    output: np.ndarray
    rows_left: int
    done: Future[None] = field(default_factory=Future)


Piece = tuple[Call, int, int]  # a call, and a range of its rows


class Dispatcher:
    def __init__(self, device: Device, graphs: Sequence[Graph], batch: int) -> None:
        self.device, self.graphs, self.batch = device, graphs, batch
        self.calls: SimpleQueue[Call | None] = SimpleQueue()
        self.waiting: list[deque[Piece]] = [deque() for _ in graphs]
        self.free: list[list[Lane]] = []
        self.in_flight: deque[tuple[int, Lane, list[Piece]]] = deque()
        self.started: Future[None] = Future()
        self.thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self.thread.start()
        atexit.register(self.close)
        self.started.result()

    def run(self, network: int, *inputs: np.ndarray) -> np.ndarray:
        """From any thread."""
        rows, output = len(inputs[0]), self.graphs[network].tensors[-1]
        call = Call(network, inputs, np.empty((rows, *output.shape), output.dtype), rows)
        self.calls.put(call)
        call.done.result()
        return call.output

    def close(self) -> None:
        self.calls.put(None)
        self.thread.join(EXIT_SECONDS)

    def _run(self) -> None:
        try:
            self.device.start()
            self._serve()
        except Exception as error:
            self._refuse_all(EngineFailure(" ".join(str(error).split())[:300] or repr(error)))
        finally:
            self.free.clear()
            self.in_flight.clear()
            self.device.stop()

    def _serve(self) -> None:
        while True:
            try:
                if not self.free:
                    self.free = [list(self.device.open(g, self.batch)) for g in self.graphs]
                if not self.started.done():
                    self.started.set_result(None)
                if not self._take_calls():
                    return
                if not self._launch():
                    self._collect()
            except Exception as error:
                if self.batch == 1 or not self.device.is_out_of_memory(error):
                    raise
                self.batch //= 2
                log.warning("out of GPU memory; batches are halved to %d", self.batch)
                self._requeue()

    def _take_calls(self) -> bool:
        while not (self.calls.empty() and (self.in_flight or any(self.waiting))):
            if (call := self.calls.get()) is None:
                return False
            self.waiting[call.network].append((call, 0, call.rows_left))
        return True

    def _launch(self) -> bool:
        for network, (waiting, free) in enumerate(zip(self.waiting, self.free, strict=True)):
            if waiting and free:
                lane, rows = free.pop(), 0
                pieces: list[Piece] = []
                self.in_flight.append((network, lane, pieces))
                while waiting and rows < self.batch:
                    call, start, end = waiting.popleft()
                    if end > (stop := min(end, start + self.batch - rows)):
                        waiting.appendleft((call, stop, end))
                    pieces.append((call, start, stop))
                    for buffer, given in zip(lane.inputs, call.inputs, strict=True):
                        buffer[rows : rows + stop - start] = given[start:stop]
                    rows += stop - start
                lane.launch(rows)
                return True
        return False

    def _collect(self) -> None:
        network, lane, pieces = self.in_flight[0]
        output, row = lane.wait(), 0
        for call, start, stop in pieces:
            call.output[start:stop] = output[row : row + stop - start]
            row += stop - start
            call.rows_left -= stop - start
            if not call.rows_left:
                call.done.set_result(None)
        self.free[network].append(self.in_flight.popleft()[1])

    def _requeue(self) -> None:
        """Gives up every lane, and lines up again what was in them."""
        while self.in_flight:
            network, _, pieces = self.in_flight.pop()
            self.waiting[network].extendleft(reversed(pieces))
        self.free = []

    def _refuse_all(self, failure: EngineFailure) -> None:
        if not self.started.done():
            self.started.set_exception(failure)
            return
        self._requeue()
        for call in (piece[0] for pieces in self.waiting for piece in pieces):
            if not call.done.done():
                call.done.set_exception(failure)
        while later := self.calls.get():
            later.done.set_exception(failure)
