"""The two networks as the GPU back ends get them, and the check that a back end runs them right."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hangtag.engines import models
from hangtag.engines.cpu import CpuNetwork, Network
from hangtag.engines.parts import SEAM, SEGMENTER_SIDE, TOWER_GRID, TOWER_REGIONS, TOWER_SIDE
from hangtag.shared.errors import HangtagError
from hangtag.shared.files import cached_bytes

HALF_FORMAT = 1  # raise it when half.py changes what it writes
MIN_AGREEMENT = 0.995
PROBES = 4


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # without the batch
    dtype: type


SEGMENTER_TENSORS = (
    Tensor("pixels", (SEGMENTER_SIDE, SEGMENTER_SIDE, 3), np.uint8),
    Tensor("logits", (SEAM + 1, SEGMENTER_SIDE // 4, SEGMENTER_SIDE // 4), np.float32),
)
TOWER_TENSORS = (
    Tensor("pixels", (TOWER_SIDE, TOWER_SIDE, 3), np.uint8),
    Tensor("regions", (TOWER_REGIONS, TOWER_GRID**2), np.float32),
    Tensor("embeddings", (TOWER_REGIONS, 768), np.float32),
)


@dataclass(frozen=True)
class Graph:
    name: str
    version: str
    tensors: tuple[Tensor, ...]  # the inputs, then the one output
    exact: Callable[[], bytes]  # float32 ONNX
    cache: Path

    def half(self) -> bytes:
        def convert() -> bytes:
            from hangtag.engines.half import to_half

            return to_half(self.exact())

        return cached_bytes(self.cache / f"{self.name}-{self.version}-fp16-{HALF_FORMAT}", convert)

    def probes(self, count: int = PROBES) -> list[np.ndarray]:
        """Seeded inputs: soft blobs of colour, which are nearer to photos than noise is."""
        rng = np.random.default_rng(0)
        pixels, *others, _ = self.tensors
        blobs = rng.integers(0, 256, (count, 5, 5, 3), np.uint8)
        pictures = [cv2.resize(b, pixels.shape[:2], interpolation=cv2.INTER_CUBIC) for b in blobs]
        return [np.stack(pictures), *(-rng.random((count, *t.shape), np.float32) for t in others)]

    def reference(self) -> np.ndarray:
        """Float32's outputs for the probes."""

        def compute() -> bytes:
            return CpuNetwork(self.exact(), threads=1, exact=True)(*self.probes()).tobytes()

        stored = cached_bytes(self.cache / f"{self.name}-{self.version}-reference", compute)
        return np.frombuffer(stored, np.float32).reshape(PROBES, -1)

    def agreement(self, network: Network) -> float:
        """The worst cosine between its outputs and float32's; 0 if any is not a number."""
        truth = self.reference()
        found = network(*self.probes()).reshape(PROBES, -1)
        lengths = np.linalg.norm(truth, axis=1) * np.linalg.norm(found, axis=1)
        return float(np.nan_to_num((truth * found).sum(axis=1) / (lengths + 1e-12)).min())

    def verify(self, network: Network) -> None:
        if (found := self.agreement(network)) < MIN_AGREEMENT:
            raise HangtagError(
                f"its {self.name} disagrees with float32 (cosine {found:.4f}, "
                f"below {MIN_AGREEMENT}) and is refused"
            )


def graphs(cache: Path) -> tuple[Graph, Graph]:
    segmenter, tower = models.SEGMENTER.read_bytes, lambda: models.tower_graph(cache, int8=False)
    return (
        Graph("segmenter", models.segmenter_version(), SEGMENTER_TENSORS, segmenter, cache),
        Graph("classifier", models.tower_version(), TOWER_TENSORS, tower, cache),
    )
