"""Cross-validation: trains on all folds but one, and evaluates on that one."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from msgspec.structs import replace

from hangtag.engines.loading import load_engines
from hangtag.engines.model_folder import Models
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.training import recipes
from hangtag.training.data.examples import folds_of
from hangtag.training.data.photos import Photo
from hangtag.training.evaluation.matching import Outcome, evaluate
from hangtag.training.model_writer import ModelWriter
from hangtag.training.trainers.crop_classifier import Design


@dataclass(frozen=True)
class Plan:
    folds: int
    segmenter_steps: int
    design: Design | None
    from_scratch: bool
    seed: int


def outcomes_with(models: Models, photos: Sequence[Photo], settings: Settings) -> list[Outcome]:
    with closing(load_engines(replace(settings, models=str(models.folder)))) as engines:
        return evaluate(photos, engines)


def cross_validate(
    photos: Sequence[Photo], base: Models, settings: Settings, plan: Plan
) -> Iterator[list[Outcome]]:
    folds = folds_of(photos, plan.folds, plan.seed)
    if len(set(folds)) < plan.folds:
        raise HangtagError(f"there are too few photos, or groups of them, for {plan.folds} folds")
    for fold in range(plan.folds):
        taught, models = [list(compress(photos, folds != fold))], base
        with tempfile.TemporaryDirectory() as folder:
            if plan.segmenter_steps:
                writer = ModelWriter(models, Path(folder), plan.seed)
                recipes.segmenter(writer, taught, plan.segmenter_steps, plan.from_scratch)
                models = writer.save()
            writer = ModelWriter(models, Path(folder), plan.seed)
            recipes.classifier(writer, taught, settings, plan.design, plan.from_scratch)
            yield outcomes_with(writer.save(), list(compress(photos, folds == fold)), settings)
