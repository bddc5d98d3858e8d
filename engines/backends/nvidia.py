"""What the NVIDIA driver says of its GPUs. Asking loads neither CUDA nor a framework."""

from functools import cache
from typing import Any, NamedTuple

import pynvml


class GpuUse(NamedTuple):
    busy: float  # the share of recent time that a kernel ran
    used_bytes: int
    total_bytes: int


@cache
def gpus() -> list[Any]:
    try:
        pynvml.nvmlInit()
        return [pynvml.nvmlDeviceGetHandleByIndex(n) for n in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []


def use_of(gpu: Any) -> GpuUse | None:
    """None where the driver does not say, as for a MIG slice."""
    try:
        memory, rates = (
            pynvml.nvmlDeviceGetMemoryInfo(gpu),
            pynvml.nvmlDeviceGetUtilizationRates(gpu),
        )
    except pynvml.NVMLError:
        return None
    return GpuUse(rates.gpu / 100, memory.used, memory.total)
