"""Puts the engines together on a back end."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from hangtag.engines.backends import nvidia
from hangtag.engines.backends.cpu import (
    CpuNetwork,
    DamagedModel,
    Network,
    has_bfloat16,
    int8_network,
)
from hangtag.engines.backends.dispatcher import Device, Dispatcher, EngineFailure
from hangtag.engines.backends.graphs import Graph, graphs
from hangtag.engines.classification import siglip
from hangtag.engines.classification.classes import Classes, Prediction
from hangtag.engines.classification.classifier import Classifier
from hangtag.engines.classification.crop_classifier import CropClassifier, classes_under
from hangtag.engines.classification.head import Head, classes_in
from hangtag.engines.model_folder import Models, open_models
from hangtag.engines.segmentation.detector import Detector
from hangtag.engines.segmentation.regions import Region
from hangtag.engines.segmentation.segmenter import Segmenter
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)

BACKENDS = ("tensorrt", "cuda", "cpu")  # the best first


class Finder(Protocol):
    def __call__(self, pictures: Sequence[np.ndarray]) -> list[list[Region]]: ...

    def body(self, picture: np.ndarray) -> list[np.ndarray]: ...


@dataclass(frozen=True)
class Engines:
    segmenter: Finder
    classifier: Callable[[Sequence[np.ndarray], Sequence[Sequence[Region]]], list[list[Prediction]]]
    models: Models
    classes: Classes
    networks: Mapping[str, Network] = field(default_factory=dict)
    backend: str = "cpu"
    close: Callable[[], None] = lambda: None

    @property
    def precision(self) -> str:
        """The arithmetic, which changes answers slightly. A CPU's depends on its instructions."""
        if self.backend != "cpu":
            return "fp16"
        return "int8, bf16" if has_bfloat16() else "int8, fp32"


def assemble(models: Models, networks: Mapping[str, Network]) -> Engines:
    classes = Classes(models.taxonomy)
    finder: Finder
    if detected := models.manifest.detected:
        finder = Detector(networks["detector"], networks["skin"], detected, classes)
    else:
        finder = Segmenter(networks["segmenter"])
    if crops := models.manifest.crops:
        if not set(classes_under(crops.root)) <= set(classes.names):
            raise models.outdated()
        return Engines(finder, CropClassifier(networks, crops, classes), models, classes, networks)
    head = models.arrays("head.npz")
    if classes_in(head) != classes.names:
        raise models.outdated()
    classifier = Classifier(networks["classifier"], Head(head, classes))
    return Engines(finder, classifier, models, classes, networks)


class Unusable(HangtagError):
    def __init__(self, backend: str, reason: str) -> None:
        super().__init__(f"the {backend} back end cannot be used: {reason}")
        self.reason = reason


def on_cpu(graph: Graph, models: Models, threads: int) -> Network:
    compiled = graph.cache / "compiled"
    if graph.name != "classifier":
        path, kept_as = models.path(f"{graph.name}.onnx"), compiled / graph.version
        try:
            return CpuNetwork(path, threads, not graph.halves, kept_as)
        except DamagedModel:
            raise HangtagError(f"{path} is damaged") from None
    tower = partial(siglip.int8_tower, models, graph.cache)
    try:
        return int8_network(tower(), threads, compiled)
    except DamagedModel:
        tower().unlink()
        return int8_network(tower(), threads, compiled)


def device_for(backend: str, settings: Settings) -> Device:
    if not nvidia.gpus():
        raise Unusable(backend, "no NVIDIA GPU or driver was found")
    try:
        if backend == "tensorrt":
            from hangtag.engines.backends.tensorrt_device import TensorRtDevice

            return TensorRtDevice(
                Path(settings.engine_cache or settings.model_cache() / "tensorrt")
            )
        from hangtag.engines.backends.torch_cuda import TorchDevice

        return TorchDevice()
    except (ImportError, OSError) as error:
        raise Unusable(backend, f"{error}; install hangtag[{backend}]") from None


def load_backend(backend: str, models: Models, settings: Settings) -> Engines:
    needed = graphs(models, settings.model_cache())
    if backend == "cpu":
        try:
            on_cores = {one.name: on_cpu(one, models, settings.threads) for one in needed}
            return assemble(models, on_cores)
        except OSError as error:
            raise HangtagError(
                f"cannot keep models in {settings.cache} ({error.strerror}); set HANGTAG_CACHE"
            ) from None
    try:
        gpu = Dispatcher(device_for(backend, settings), needed, settings.gpu_batch)
    except EngineFailure as failure:
        raise Unusable(backend, str(failure)) from None
    networks = {graph.name: partial(gpu.run, number) for number, graph in enumerate(needed)}
    return replace(assemble(models, networks), backend=backend, close=gpu.close)


def load_engines(settings: Settings) -> Engines:
    """A back end that is named is never swapped for another."""
    models = open_models(settings)
    if settings.backend != "auto":
        return load_backend(settings.backend, models, settings)
    for backend in BACKENDS[:-1] if nvidia.gpus() else ():
        try:
            return load_backend(backend, models, settings)
        except Unusable as error:
            log.warning("%s", error)
    return load_backend("cpu", models, settings)
