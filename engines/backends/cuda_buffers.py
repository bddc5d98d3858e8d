"""All that is asked of pycuda: a context, and pinned buffers with their copies on the GPU."""

from collections.abc import Sequence

import numpy as np
from pycuda import driver

from hangtag.engines.backends.graphs import Tensor

OutOfMemory = driver.MemoryError


class Context:
    """Current on the thread that makes it, which must also close it."""

    def __init__(self) -> None:
        driver.init()
        device = driver.Device(0)
        self.gpu = "{} sm{}{}".format(device.name(), *device.compute_capability())
        # The primary one, as TensorRT's runtime calls would otherwise make a second.
        self.context = device.retain_primary_context()
        self.context.push()

    def close(self) -> None:
        self.context.pop()


class Buffers:
    """The last of `tensors` is the output."""

    def __init__(self, tensors: Sequence[Tensor], batch: int) -> None:
        self.stream = driver.Stream()
        self.host: list[np.ndarray] = [
            driver.pagelocked_empty((batch, *tensor.shape), tensor.dtype) for tensor in tensors
        ]
        self.device = [driver.mem_alloc(array.nbytes) for array in self.host]

    def upload(self, rows: int) -> None:
        for host, device in zip(self.host[:-1], self.device[:-1], strict=True):
            driver.memcpy_htod_async(device, host[:rows], self.stream)

    def download(self, rows: int) -> None:
        driver.memcpy_dtoh_async(self.host[-1][:rows], self.device[-1], self.stream)

    def wait(self) -> np.ndarray:
        self.stream.synchronize()
        return self.host[-1]
