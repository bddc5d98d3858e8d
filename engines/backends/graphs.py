"""A model folder's networks as ONNX graphs, with their tensors and float32's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from hangtag.engines import shapes
from hangtag.engines.backends.cpu import CpuNetwork
from hangtag.engines.classification import siglip
from hangtag.engines.classification.head import LOGIT_SCALE
from hangtag.engines.model_folder import Models
from hangtag.engines.segmentation.labels import SEAM
from hangtag.shared.records import digest
from hangtag.shared.storage.files import cached_bytes

HALF_FORMAT = 1  # raise it when fp16.py changes what it writes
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


FIXED = Tensor("fixed", (1, 1), np.float32)
TOWER_TENSORS = (
    pixels(shapes.TOWER_SIDE),
    Tensor("regions", (shapes.TOWER_REGIONS, shapes.TOWER_GRID**2), np.float32),
    FIXED,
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
    # From the output to the logits that the pipeline decides by, with the options on axis 1.
    logits: Callable[[np.ndarray], np.ndarray] | None = None

    def half(self) -> bytes:
        if not self.halves:
            return self.exact()

        def convert() -> bytes:
            from hangtag.engines.backends.fp16 import to_half

            return to_half(self.exact())

        return cached_bytes(self.cache / f"{self.name}-{self.version}-fp16-{HALF_FORMAT}", convert)

    def probes(self, count: int = PROBES, fixed: bool = False) -> list[np.ndarray]:
        """Seeded inputs: a blob, a check, stripes and grain, whose outputs all differ."""
        rng = np.random.default_rng(0)
        first, *others, _ = self.tensors
        pictures = [
            cv2.resize(
                rng.integers(0, 256, (*cells, 3), np.uint8), first.shape[:2], interpolation=way
            )
            for cells, way in islice(cycle(PATTERNS), count)
        ]
        return [np.stack(pictures)] + [
            np.full((count, *tensor.shape), fixed, np.float32)
            if tensor is FIXED
            else -rng.random((count, *tensor.shape), np.float32)
            for tensor in others
        ]

    def probe(self, network: Callable[..., np.ndarray]) -> np.ndarray:
        """Its outputs for the probes: with merging fixed, and then as in use."""
        return np.stack([network(*self.probes(fixed=fixed)) for fixed in (True, False)])

    def reference(self) -> np.ndarray:
        """What `probe` gives in float32."""

        def compute() -> bytes:
            return self.probe(CpuNetwork(self.exact(), threads=1, exact=True)).tobytes()

        stored = cached_bytes(
            self.cache / f"{self.name}-{self.version}-{digest(PATTERNS)[:6]}-probed", compute
        )
        return np.frombuffer(stored, np.float32).reshape(2, PROBES, *self.tensors[-1].shape)


def tower_graph(models: Models, version: str, exact: Callable[[], bytes], cache: Path) -> Graph:
    def of_prompts(embeddings: np.ndarray) -> np.ndarray:
        unit = embeddings / np.linalg.norm(embeddings, axis=2, keepdims=True)
        prompts = models.arrays("head.npz")["prompts"].astype(np.float32)
        return np.asarray(LOGIT_SCALE * prompts @ unit.mT)

    return Graph("classifier", version, TOWER_TENSORS, exact, cache, logits=of_prompts)


def graphs(models: Models, cache: Path) -> list[Graph]:
    def stored(name: str, side: int, *shape: int) -> Graph:
        file, tensors = f"{name}.onnx", (pixels(side), logits(*shape))
        read = models.path(file).read_bytes
        return Graph(name, models.version(file), tensors, read, cache, logits=np.asarray)

    if detected := models.manifest.detected:
        side, row = shapes.DETECTOR_SIDE, 4 + len(detected) + shapes.MASK_SIDE**2
        found = [
            replace(stored("detector", side, shapes.DETECTIONS, row), halves=False, logits=None),
            replace(stored("skin", side, 1, side, side), logits=lambda x: np.hstack([x, 0 * x])),
        ]
    else:
        side = shapes.SEGMENTER_SIDE
        segmenter = stored("segmenter", side, SEAM + 1, side // 4, side // 4)
        found = [replace(segmenter, logits=lambda x: x[:, :SEAM])]
    if crops := models.manifest.crops:
        return found + [
            stored(str(one.network), crops.side, len(one.options))
            for one in models.manifest.crop_choices
        ]
    tower = partial(siglip.tower_graph, models, cache, int8=False)
    return [*found, tower_graph(models, siglip.tower_version(models), tower, cache)]
