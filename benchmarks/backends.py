"""OpenVINO beside ONNX Runtime, on one thread, for the two networks that hangtag runs."""

import time

import numpy as np

from hangtag.engines.backends.cpu import CpuNetwork, Network, onnx_runtime
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.classification import siglip
from hangtag.engines.model_folder import Models
from hangtag.shared.settings import Settings

BATCH, ROUNDS = 8, 10


def milliseconds(network: Network, inputs: list[np.ndarray]) -> float:
    network(*inputs)
    started = time.process_time()
    for _ in range(ROUNDS):
        network(*inputs)
    return (time.process_time() - started) * 1000 / ROUNDS / BATCH


if __name__ == "__main__":
    models, cache = Models(), Settings.load().cache_folder
    files = models.path("segmenter.onnx"), siglip.int8_tower(models, cache)
    for graph, model in zip(graphs(models, cache), files, strict=True):
        name, inputs = graph.name, graph.probes(BATCH)
        ours, other = (milliseconds(n, inputs) for n in (CpuNetwork(model, 1), onnx_runtime(model)))
        print(f"{name:11} OpenVINO {ours:5.1f}, ONNX Runtime {other:5.1f} CPU ms a photo")
