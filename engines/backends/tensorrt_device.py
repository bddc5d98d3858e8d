"""The `tensorrt` back end, for TensorRT 11."""

import logging
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

from hangtag.engines.backends.agreement import verify
from hangtag.engines.backends.cuda_buffers import Buffers, Context, OutOfMemory
from hangtag.engines.backends.dispatcher import LANES, run_on
from hangtag.engines.backends.graphs import Graph
from hangtag.engines.backends.tensorrt_plans import load_plan, plan_name
from hangtag.shared.errors import HangtagError

log = logging.getLogger(__name__)


class Messages(trt.ILogger):  # type: ignore[misc]
    """TensorRT's calls return False or None, and say why only here."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: deque[str] = deque(maxlen=5)

    def log(self, severity: Any, message: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self.errors.append(message)
        log.debug("TensorRT: %s", message)

    def require(self, result: Any, what: str) -> Any:
        if result is None or result is False:
            said = "; ".join(self.errors)
            self.errors.clear()
            if "outofmemory" in said.lower().replace(" ", ""):
                raise MemoryError(said)
            raise HangtagError(f"TensorRT could not {what}: {said}")
        return result


class TensorRtLane:
    def __init__(
        self, engine: Any, graph: Graph, batch: int, number: int, messages: Messages
    ) -> None:
        self.engine, self.graph, self.require = engine, graph, messages.require
        self.buffers = Buffers(graph.tensors, batch)
        self.inputs, self.stream = self.buffers.host[:-1], self.buffers.stream.handle
        self.context = self.require(engine.create_execution_context(), "make a context")
        chosen = self.context.set_optimization_profile_async(number, self.stream)
        self.require(chosen, "choose a profile")
        for tensor, memory in zip(graph.tensors, self.buffers.device, strict=True):
            self.require(self.context.set_tensor_address(tensor.name, int(memory)), "bind a tensor")

    def launch(self, rows: int) -> None:
        for tensor in self.graph.tensors[:-1]:
            self.require(self.context.set_input_shape(tensor.name, (rows, *tensor.shape)), "resize")
        self.buffers.upload(rows)
        self.require(self.context.execute_async_v3(self.stream), "run")
        self.buffers.download(rows)

    def wait(self) -> np.ndarray:
        return self.buffers.wait()


class TensorRtDevice:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.context: Context | None = None

    def start(self) -> None:
        if int(trt.__version__.partition(".")[0]) < 11:
            raise HangtagError(f"TensorRT {trt.__version__} is older than 11")
        self.context = Context()
        self.messages = Messages()
        self.runtime = trt.Runtime(self.messages)

    def build(self, graph: Graph, batch: int) -> bytes:
        log.info("Building the %s's TensorRT engine, which can take minutes", graph.name)
        builder = trt.Builder(self.messages)
        network = builder.create_network()
        parser = trt.OnnxParser(network, self.messages)
        if not parser.parse(graph.half()):
            raise HangtagError(f"TensorRT cannot read the {graph.name}: {parser.get_error(0)}")
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # it would round a float32 graph as fp16 does
        # Contexts that run at the same time each get a profile of their own.
        for _ in range(LANES):
            profile = builder.create_optimization_profile()
            for tensor in graph.tensors[:-1]:
                profile.set_shape(tensor.name, *((n, *tensor.shape) for n in (1, batch, batch)))
            config.add_optimization_profile(profile)
        plan = builder.build_serialized_network(network, config)
        return bytes(self.messages.require(plan, f"build the {graph.name}"))

    def open(self, graph: Graph, batch: int) -> list[TensorRtLane]:
        def load(plan: bytes) -> list[TensorRtLane]:
            engine = self.messages.require(
                self.runtime.deserialize_cuda_engine(plan), "load a plan"
            )
            lanes = [TensorRtLane(engine, graph, batch, n, self.messages) for n in range(LANES)]
            verify(graph, lambda *inputs: run_on(lanes[-1], inputs))
            return lanes

        assert self.context
        path = self.folder / plan_name(graph, trt.__version__, self.context.gpu, batch)
        return load_plan(path, lambda: self.build(graph, batch), load)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError | OutOfMemory)

    def stop(self) -> None:
        if self.context:
            self.runtime = None
            self.context.close()
