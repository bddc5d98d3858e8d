"""A model folder's networks, and the check that a back end runs them right."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from hangtag.engines import shapes
from hangtag.engines.backends.cpu import CpuNetwork, Network
from hangtag.engines.classification import siglip
from hangtag.engines.model_folder import Models
from hangtag.engines.segmentation.labels import SEAM
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.storage.files import cached_bytes

HALF_FORMAT = 1  # raise it when fp16.py changes what it writes
MIN_AGREEMENT = 0.995  # fp16 rounding stays above this, and a wrong layer falls far below
# Rounding changes which patches the tower merges, and with that its output.
MIN_TOWER_AGREEMENT = 0.93
PATTERNS = (
    ((5, 5), cv2.INTER_CUBIC),
    ((4, 4), cv2.INTER_NEAREST),
    ((16, 1), cv2.INTER_NEAREST),
    ((64, 64), cv2.INTER_LINEAR),
)
PROBES = len(PATTERNS)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # without the batch
    dtype: type


def pixels(side: int) -> Tensor:
    return Tensor("pixels", (side, side, 3), np.uint8)


def logits(*shape: int) -> Tensor:
    return Tensor("logits", shape, np.float32)


TOWER_TENSORS = (
    pixels(shapes.TOWER_SIDE),
    Tensor("regions", (shapes.TOWER_REGIONS, shapes.TOWER_GRID**2), np.float32),
    Tensor("embeddings", (shapes.TOWER_REGIONS, shapes.TOWER_WIDTH), np.float32),
)


@dataclass(frozen=True)
class Graph:
    name: str
    version: str
    tensors: tuple[Tensor, ...]  # the inputs, then the one output
    exact: Callable[[], bytes]  # float32 ONNX
    cache: Path
    # A detector picks among close scores, and rounding them would change its answer altogether.
    halves: bool = True
    least: float = MIN_AGREEMENT

    def half(self) -> bytes:
        if not self.halves:
            return self.exact()

        def convert() -> bytes:
            from hangtag.engines.backends.fp16 import to_half

            return to_half(self.exact())

        return cached_bytes(self.cache / f"{self.name}-{self.version}-fp16-{HALF_FORMAT}", convert)

    def probes(self, count: int = PROBES) -> list[np.ndarray]:
        """Seeded inputs: a blob, a check, stripes and grain, whose outputs all differ."""
        rng = np.random.default_rng(0)
        first, *others, _ = self.tensors
        pictures = [
            cv2.resize(
                rng.integers(0, 256, (*cells, 3), np.uint8), first.shape[:2], interpolation=way
            )
            for cells, way in islice(cycle(PATTERNS), count)
        ]
        return [np.stack(pictures), *(-rng.random((count, *t.shape), np.float32) for t in others)]

    def reference(self) -> np.ndarray:
        """Float32's outputs for the probes."""

        def compute() -> bytes:
            return CpuNetwork(self.exact(), threads=1, exact=True)(*self.probes()).tobytes()

        stored = cached_bytes(
            self.cache / f"{self.name}-{self.version}-{digest(PATTERNS)[:6]}-reference", compute
        )
        return np.frombuffer(stored, np.float32).reshape(PROBES, -1)

    def agreement(self, network: Network) -> float:
        """The worst cosine between its outputs and float32's; 0 if any is not a number."""
        truth = self.reference()
        found = network(*self.probes()).reshape(PROBES, -1)
        lengths = np.linalg.norm(truth, axis=1) * np.linalg.norm(found, axis=1)
        return float(np.nan_to_num((truth * found).sum(axis=1) / (lengths + 1e-12)).min())

    def verify(self, network: Network) -> None:
        if (found := self.agreement(network)) < self.least:
            raise HangtagError(
                f"its {self.name} disagrees with float32 (cosine {found:.4f}, "
                f"below {self.least}) and is refused"
            )


def tower_graph(version: str, exact: Callable[[], bytes], cache: Path) -> Graph:
    return Graph("classifier", version, TOWER_TENSORS, exact, cache, least=MIN_TOWER_AGREEMENT)


def graphs(models: Models, cache: Path) -> list[Graph]:
    def stored(name: str, side: int, *shape: int) -> Graph:
        file, tensors = f"{name}.onnx", (pixels(side), logits(*shape))
        read = models.path(file).read_bytes
        return Graph(name, models.version(file), tensors, read, cache, name != "detector")

    if detected := models.manifest.detected:
        side, row = shapes.DETECTOR_SIDE, 4 + len(detected) + shapes.MASK_SIDE**2
        found = [
            stored("detector", side, shapes.DETECTIONS, row),
            stored("skin", side, 1, side, side),
        ]
    else:
        side = shapes.SEGMENTER_SIDE
        found = [stored("segmenter", side, SEAM + 1, side // 4, side // 4)]
    if crops := models.manifest.crops:
        return found + [
            stored(str(one.network), crops.side, len(one.options))
            for one in models.manifest.crop_choices
        ]
    tower = partial(siglip.tower_graph, models, cache, int8=False)
    return [*found, tower_graph(siglip.tower_version(models), tower, cache)]
