"""The `cuda` back end: PyTorch in half precision, replaying a CUDA graph for each batch size."""

import numpy as np
import torch

from hangtag.engines.backends.agreement import verify
from hangtag.engines.backends.dispatcher import LANES, run_on
from hangtag.engines.backends.graphs import Graph
from hangtag.engines.backends.torch_graph import TorchGraph
from hangtag.shared.errors import HangtagError

WARM_UP_RUNS = 2  # cuDNN picks its kernels in these, which it cannot do while captured


def captured_sizes(batch: int) -> list[int]:
    """Largest first, so that the smaller graphs fit in the memory that it took."""
    return sorted({-(-batch // 2**halvings) for halvings in range(batch.bit_length() + 1)})[::-1]


class TorchLane:
    def __init__(self, network: TorchGraph, graph: Graph, batch: int) -> None:
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        *self.pinned, self.pinned_output = (
            torch.from_numpy(np.zeros((batch, *t.shape), t.dtype)).pin_memory()
            for t in graph.tensors
        )
        self.inputs: list[np.ndarray] = [tensor.numpy() for tensor in self.pinned]
        self.captured: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor]] = {}
        # A lane runs one graph at a time and copies its output out first, so they can share a pool.
        pool = torch.cuda.graph_pool_handle()
        with torch.cuda.stream(self.stream):
            self.on_device = [tensor.cuda() for tensor in self.pinned]
            for size in captured_sizes(batch):
                inputs = [tensor[:size] for tensor in self.on_device]
                for _ in range(WARM_UP_RUNS):
                    network(*inputs)
                with torch.cuda.graph(recording := torch.cuda.CUDAGraph(), pool, self.stream):
                    self.captured[size] = recording, network(*inputs)
        self.network = network  # the graphs point into its weights

    def launch(self, rows: int) -> None:
        recording, output = self.captured[min(size for size in self.captured if size >= rows)]
        with torch.cuda.stream(self.stream):
            for target, source in zip(self.on_device, self.pinned, strict=True):
                target[:rows].copy_(source[:rows], non_blocking=True)
            recording.replay()
            self.pinned_output[:rows].copy_(output[:rows], non_blocking=True)

    def wait(self) -> np.ndarray:
        self.stream.synchronize()
        return self.pinned_output.numpy()


class TorchDevice:
    def start(self) -> None:
        if not torch.cuda.is_available():
            raise HangtagError(f"PyTorch {torch.__version__} finds no CUDA device")

    def open(self, graph: Graph, batch: int) -> list[TorchLane]:
        torch.cuda.empty_cache()
        network = TorchGraph(graph.half(), "cuda")
        torch.cuda.synchronize()
        # The kernels are chosen now. TF32 would round a float32 graph as fp16 does.
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            lanes = [TorchLane(network, graph, batch) for _ in range(LANES)]
        verify(graph, lambda *inputs: run_on(lanes[0], inputs))
        return lanes

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, torch.OutOfMemoryError)

    def stop(self) -> None:
        pass
