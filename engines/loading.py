"""Puts the engines together on a back end."""

from dataclasses import dataclass

from hangtag.engines import models
from hangtag.engines.classifier import Classifier
from hangtag.engines.cpu import CpuNetwork, DamagedModel
from hangtag.engines.segmenter import Segmenter
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings


@dataclass(frozen=True)
class Engines:
    segmenter: Segmenter
    classifier: Classifier
    backend: str = "openvino"


def load_tower(settings: Settings) -> CpuNetwork:
    path = models.int8_tower(settings.cache_folder)
    try:
        return CpuNetwork(path, settings.threads)
    except DamagedModel:
        path.unlink()
        return CpuNetwork(models.int8_tower(settings.cache_folder), settings.threads)


def load_engines(settings: Settings) -> Engines:
    try:
        tower = load_tower(settings)
    except OSError as error:
        raise HangtagError(
            f"cannot keep models in {settings.cache} ({error.strerror}); set HANGTAG_CACHE"
        ) from None
    return Engines(Segmenter(CpuNetwork(models.SEGMENTER, settings.threads)), Classifier(tower))
