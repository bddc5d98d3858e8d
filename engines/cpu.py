"""The CPU back end: OpenVINO, with one core to each calling thread."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

Network = Callable[..., np.ndarray]  # input batches to the first output; safe across threads


class DamagedModel(Exception):
    pass


@cache
def runtime() -> Any:
    # OpenVINO imports its model converter if it can, and that import sends usage statistics.
    converter = "openvino.tools.ovc"
    blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[converter]
    return openvino.Core()


class CpuNetwork:
    def __init__(self, model: Path | bytes, threads: int, exact: bool = False) -> None:
        core = runtime()
        bf16 = not exact and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        config = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            # Never fp16, which is the default on Arm: the tower's activations can overflow it.
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        }
        try:
            graph = core.read_model(model)
        except RuntimeError as error:
            raise DamagedModel from error
        self.compiled = core.compile_model(graph, "CPU", config)
        self.local = threading.local()

    def outputs(self, *inputs: np.ndarray) -> list[np.ndarray]:
        if not hasattr(self.local, "request"):
            self.local.request = self.compiled.create_infer_request()
        return list(self.local.request.infer(inputs, share_inputs=True).values())

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.outputs(*inputs)[0]
