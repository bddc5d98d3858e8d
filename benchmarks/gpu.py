"""Checks and times the GPU code. It needs no network: the classifier gets random weights."""

import math
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.paper import SIDE, PaperPipeline
from hangtag.engines.backends import graphs as graph_module
from hangtag.engines.backends.dispatcher import Dispatcher
from hangtag.engines.backends.graphs import TOWER_TENSORS, Graph
from hangtag.engines.backends.timing import images_per_second
from hangtag.engines.classification.siglip_graph import WIDTH, TowerWriter
from hangtag.engines.loading import device_for
from hangtag.engines.model_folder import Models
from hangtag.engines.shapes import TOWER_PATCH
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

SHAPES = {
    "patch_embedding.weight": (WIDTH, 3, TOWER_PATCH, TOWER_PATCH),
    "position_embedding.weight": (14 * 14, WIDTH),
    "fc1.weight": (4 * WIDTH, WIDTH),
    "fc1.bias": (4 * WIDTH,),
    "fc2.weight": (WIDTH, 4 * WIDTH),
    "in_proj_weight": (3 * WIDTH, WIDTH),
    "in_proj_bias": (3 * WIDTH,),
    "proj.weight": (WIDTH, WIDTH),
    "probe": (1, 1, WIDTH),
}


def random_tower() -> bytes:
    rng = np.random.default_rng(0)

    def weights(name: str) -> np.ndarray:
        shape = next((shape for end, shape in SHAPES.items() if name.endswith(end)), (WIDTH,))
        values = rng.standard_normal(shape, np.float32) / math.sqrt(shape[-1] * 4)
        return values + ("norm" in name and name.endswith("weight"))

    tokens = {"tokens": Models().arrays("tower.npz")["tokens"]}
    return TowerWriter(weights, tokens, fixable=True).write().SerializeToString()


def offline_graphs(cache: Path) -> tuple[Graph, Graph]:
    tower = graph_module.tower_graph(Models(), "random", random_tower, cache)
    return graph_module.graphs(Models(), cache)[0], tower


def check_buffers() -> str:
    """Sends a batch to the GPU and back through the buffers that TensorRT would be given."""
    from pycuda import driver

    from hangtag.engines.backends.cuda_buffers import Buffers, Context

    context, rows, rounds = Context(), 100, 200
    try:
        buffers = Buffers([TOWER_TENSORS[0]] * 2, 128)
        sent = buffers.host[0][:rows]
        sent[:] = np.random.default_rng(0).integers(0, 256, sent.shape)
        started = time.perf_counter()
        for _ in range(rounds):
            buffers.upload(rows)
            driver.memcpy_dtod_async(*buffers.device[::-1], sent.nbytes, buffers.stream)
            buffers.download(rows)
            received = buffers.wait()
        seconds = time.perf_counter() - started
        assert np.array_equal(received[:rows], sent)
        return f"{2 * rounds * sent.nbytes / seconds / 1e9:.1f} GB/s to and from {context.gpu}"
    finally:
        context.close()


@torch.inference_mode()
def paper_per_second(rounds: int = 50) -> float:
    """Its three networks in eager PyTorch, a photo at a time."""
    paper, image = PaperPipeline(), torch.rand(1, 3, SIDE, SIDE, device="cuda")
    networks = [network.cuda() for network in (paper.detector, paper.skin, paper.subclass)]
    for count in (5, rounds):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for network in networks * count:
            network(image)
        torch.cuda.synchronize()
    return rounds / (time.perf_counter() - started)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no CUDA device")
    paper = paper_per_second()
    print(f"{torch.cuda.get_device_name()}; the paper's networks: {paper:.0f} images/s")
    try:
        print("pycuda buffers:", check_buffers())
    except ImportError as error:
        print(f"pycuda buffers: not run ({error})")
    with tempfile.TemporaryDirectory() as folder:
        both = offline_graphs(Path(folder))
        for backend in ("cuda", "tensorrt"):
            try:
                gpu = Dispatcher(
                    device_for(backend, Settings.load(cache=folder)), both, 128
                )  # refuses wrong outputs
            except HangtagError as error:
                print(f"{backend}: not run ({error})")
                continue
            networks = {graph.name: partial(gpu.run, n) for n, graph in enumerate(both)}
            for batch in (1, 8, 32, 128):
                rate = images_per_second(both, networks, batch, 4)
                print(f"{backend}, batch {batch}: {rate:,.0f} images/s, {rate / paper:.0f} times")
            gpu.close()
