"""Puts the engines together on a back end."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hangtag.engines import models, nvidia
from hangtag.engines.classifier import Classifier
from hangtag.engines.cpu import CpuNetwork, DamagedModel, Network, int8_network
from hangtag.engines.dispatch import Device, Dispatcher, EngineFailure
from hangtag.engines.graphs import graphs
from hangtag.engines.segmenter import Segmenter
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)

BACKENDS = ("tensorrt", "cuda", "cpu")  # the best first


@dataclass(frozen=True)
class Engines:
    segmenter: Segmenter
    classifier: Classifier
    backend: str = "cpu"
    close: Callable[[], None] = lambda: None

    @property
    def networks(self) -> tuple[Network, Network]:
        return self.segmenter.network, self.classifier.tower


class Unusable(HangtagError):
    def __init__(self, backend: str, reason: str) -> None:
        super().__init__(f"the {backend} back end cannot be used: {reason}")
        self.reason = reason


def load_tower(settings: Settings) -> Network:
    path = models.int8_tower(settings.cache_folder)
    try:
        return int8_network(path, settings.threads)
    except DamagedModel:
        path.unlink()
        return int8_network(models.int8_tower(settings.cache_folder), settings.threads)


def device_for(backend: str, settings: Settings) -> Device:
    if not nvidia.gpus():
        raise Unusable(backend, "no NVIDIA GPU or driver was found")
    try:
        if backend == "tensorrt":
            from hangtag.engines.tensorrt_device import TensorRtDevice

            return TensorRtDevice(Path(settings.engine_cache or settings.cache_folder / "tensorrt"))
        from hangtag.engines.torch_cuda import TorchDevice

        return TorchDevice()
    except (ImportError, OSError) as error:
        raise Unusable(backend, f"{error}; install hangtag[{backend}]") from None


def load_backend(backend: str, settings: Settings) -> Engines:
    if backend == "cpu":
        try:
            tower = load_tower(settings)
        except OSError as error:
            raise HangtagError(
                f"cannot keep models in {settings.cache} ({error.strerror}); set HANGTAG_CACHE"
            ) from None
        return Engines(Segmenter(CpuNetwork(models.SEGMENTER, settings.threads)), Classifier(tower))
    try:
        gpu = Dispatcher(
            device_for(backend, settings), graphs(settings.cache_folder), settings.gpu_batch
        )
    except EngineFailure as failure:
        raise Unusable(backend, str(failure)) from None
    return Engines(
        Segmenter(partial(gpu.run, 0)), Classifier(partial(gpu.run, 1)), backend, gpu.close
    )


def load_engines(settings: Settings) -> Engines:
    """A back end that is named is never swapped for another."""
    if settings.backend != "auto":
        return load_backend(settings.backend, settings)
    for backend in BACKENDS[:-1] if nvidia.gpus() else ():
        try:
            return load_backend(backend, settings)
        except Unusable as error:
            log.warning("%s", error)
    return load_backend("cpu", settings)
