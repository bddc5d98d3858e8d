"""OpenVINO beside ONNX Runtime, on one thread, for the two networks that hangtag runs."""

import time

import numpy as np

from hangtag.engines.backends.cpu import CpuNetwork, Network, onnx_runtime
from hangtag.engines.classification import siglip
from hangtag.engines.model_folder import Models
from hangtag.engines.shapes import SEGMENTER_SIDE, TOWER_GRID, TOWER_REGIONS, TOWER_SIDE
from hangtag.shared.settings import Settings

BATCH, ROUNDS = 8, 10


def milliseconds(network: Network, inputs: list[np.ndarray]) -> float:
    network(*inputs)
    started = time.process_time()
    for _ in range(ROUNDS):
        network(*inputs)
    return (time.process_time() - started) * 1000 / ROUNDS / BATCH


def noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (BATCH, side, side, 3), np.uint8)


if __name__ == "__main__":
    regions = np.zeros((BATCH, TOWER_REGIONS, TOWER_GRID**2), np.float32)
    for name, model, inputs in (
        ("segmenter", Models().path("segmenter.onnx"), [noise(SEGMENTER_SIDE)]),
        (
            "classifier",
            siglip.int8_tower(Models(), Settings.load().cache_folder),
            [noise(TOWER_SIDE), regions],
        ),
    ):
        ours, other = (milliseconds(n, inputs) for n in (CpuNetwork(model, 1), onnx_runtime(model)))
        print(f"{name:11} OpenVINO {ours:5.1f}, ONNX Runtime {other:5.1f} CPU ms a photo")
