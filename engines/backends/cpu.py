"""The CPU back end: OpenVINO and ONNX Runtime, with one core to each calling thread."""

import os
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


_first_calls = threading.Lock()


def first_call_alone[Result](run: Callable[..., Result]) -> Callable[..., Result]:
    """OpenVINO's bindings set themselves up on first use, and two threads there can deadlock."""
    called = threading.Event()

    def guarded(*inputs: np.ndarray) -> Result:
        if not called.is_set():
            with _first_calls:
                if not called.is_set():
                    result = run(*inputs)
                    called.set()
                    return result
        return run(*inputs)

    return guarded


def has_bfloat16() -> bool:
    return "BF16" in runtime().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def onnx_runtime(model: Path | bytes) -> Network:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except (errors.InvalidProtobuf, errors.InvalidArgument, errors.Fail) as error:
        raise DamagedModel from error
    names = [value.name for value in session.get_inputs()]
    return first_call_alone(
        lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
    )


def int8_network(model: Path, threads: int) -> Network:
    """OpenVINO's int8 is the quicker on recent x86 CPUs, and far the slower with AVX2 alone."""
    return CpuNetwork(model, threads) if has_bfloat16() else onnx_runtime(model)


class CpuNetwork:
    def __init__(self, model: Path | bytes, threads: int, exact: bool = False) -> None:
        core = runtime()
        bf16 = not exact and has_bfloat16()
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
        self.outputs = first_call_alone(self._outputs)

    def _outputs(self, *inputs: np.ndarray) -> list[np.ndarray]:
        if not hasattr(self.local, "request"):
            self.local.request = self.compiled.create_infer_request()
        return list(self.local.request.infer(inputs, share_inputs=True).values())

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.outputs(*inputs)[0]
