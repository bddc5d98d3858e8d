"""The CPU back end: OpenVINO and ONNX Runtime, with one core to each calling thread."""

import ctypes
import os
import platform
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from hangtag.shared.records import digest
from hangtag.shared.storage.files import atomic_folder, cached_bytes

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
_networks: WeakSet[CpuNetwork] = WeakSet()


def _before_fork() -> None:
    """OpenVINO reuses the thread pools of freed networks, and a fork would wait on them for ever.

    It forgets them all whenever a CPU plugin is unloaded.
    """
    if runtime.cache_info().currsize:
        type(runtime())().get_property("CPU", "FULL_DEVICE_NAME")


def _after_fork() -> None:
    """What the parent loaded is never freed here, even at exit, as that needs its threads."""
    global _first_calls
    _first_calls = threading.Lock()
    if runtime.cache_info().currsize:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([runtime(), *_networks]))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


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


def onnx_session(model: Path | bytes, optimise: bool = True, save_to: Path | None = None) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime
    from onnxruntime import GraphOptimizationLevel as Level
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = Level.ORT_DISABLE_ALL
    if save_to:
        # The level above only lays out convolutions, and for one kind of CPU.
        options.graph_optimization_level = Level.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(save_to)
        apart = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(apart, "weights")
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except (
        errors.InvalidProtobuf,
        errors.InvalidArgument,
        errors.Fail,
        errors.NoSuchFile,
    ) as error:
        raise DamagedModel from error


def cached_session(model: Path, cache: Path) -> Any:
    """Optimising the graph is three quarters of loading it, so the result is kept."""
    folder = cache / f"{model.stem}-onnxruntime-{version('onnxruntime')}-{platform.machine()}"
    if folder.exists():
        with suppress(DamagedModel):
            return onnx_session(folder / model.name, optimise=False)
        shutil.rmtree(folder, ignore_errors=True)
    session = None
    # Without room, or if another process is first, the next start only has more to do.
    with suppress(OSError, DamagedModel), atomic_folder(folder) as partial:
        session = onnx_session(model, save_to=partial / model.name)
    return session or onnx_session(model)


def onnx_runtime(model: Path | bytes, cache: Path | None = None) -> Network:
    session = (
        cached_session(model, cache) if cache and isinstance(model, Path) else onnx_session(model)
    )
    names = [value.name for value in session.get_inputs()]
    return first_call_alone(
        lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
    )


def int8_network(model: Path, threads: int, cache: Path) -> Network:
    """OpenVINO's int8 is the quicker on recent x86 CPUs, and far the slower with AVX2 alone."""
    return CpuNetwork(model, threads) if has_bfloat16() else onnx_runtime(model, cache)


class CpuNetwork:
    """`kept_as` begins the name of a file for the compiled model, which loads far sooner."""

    def __init__(
        self, model: Path | bytes, threads: int, exact: bool = False, kept_as: Path | None = None
    ) -> None:
        core = runtime()
        bf16 = not exact and has_bfloat16()
        config = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            # Never fp16, which is the default on Arm: the tower's activations can overflow it.
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
        }

        @cache
        def compiled() -> Any:
            try:
                graph = core.read_model(model)
            except RuntimeError as error:
                raise DamagedModel from error
            return core.compile_model(graph, "CPU", config)

        self.compiled: Any = None
        if kept_as:
            made_for = config, version("openvino"), core.get_property("CPU", "FULL_DEVICE_NAME")
            path = Path(f"{kept_as}-openvino-{digest(*made_for)[:12]}")
            with suppress(OSError, RuntimeError):  # no room, or made for a CPU of the same name
                content = cached_bytes(path, lambda: compiled().export_model().getvalue())
                self.compiled = core.import_model(content, "CPU", config)
        self.compiled = self.compiled or compiled()
        _networks.add(self)
        self.local = threading.local()
        self.outputs = first_call_alone(self._outputs)

    def _outputs(self, *inputs: np.ndarray) -> list[np.ndarray]:
        if not hasattr(self.local, "request"):
            self.local.request = self.compiled.create_infer_request()
        return list(self.local.request.infer(inputs, share_inputs=True).values())

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.outputs(*inputs)[0]
