"""Trains or imports the paper's detector: detectron2's Mask R-CNN R101-FPN."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2 import model_zoo
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model
from detectron2.structures import BitMasks, Instances
from detectron2.utils.events import EventStorage
from torch import Tensor

from hangtag.engines.shapes import DETECTOR_SIDE
from hangtag.shared.errors import HangtagError
from hangtag.training.data.augment import expose, frame
from hangtag.training.data.photos import Photo
from hangtag.training.data.samples import Sample
from hangtag.training.trainers.loop import TrainingLoop, best_device

CONFIG = "COCO-InstanceSegmentation/mask_rcnn_R_101_FPN_3x.yaml"
BATCH = 4  # a quarter of detectron2's, which is for eight GPUs
LEARNING_RATE = 2.5e-4  # low, as it starts from COCO's weights
PREDICTORS = ("roi_heads.box_predictor.", "roi_heads.mask_head.predictor.")


class Checkpointer(DetectionCheckpointer):  # type: ignore[misc]
    """detectron2 only logs the weights that a checkpoint lacks, and leaves them random."""

    misfits: Sequence[str] = ()

    def _log_incompatible_keys(self, found: Any) -> None:
        self.misfits = [*found.missing_keys, *(name for name, *_ in found.incorrect_shapes)]


def build(classes: int, weights: Path | None, from_scratch: bool, as_it_is: bool) -> Any:
    """With no `weights`, it starts as the paper did, from detectron2's COCO model."""
    config = model_zoo.get_config(CONFIG, trained=True)
    config.MODEL.DEVICE = str(best_device())
    config.MODEL.ROI_HEADS.NUM_CLASSES = classes
    config.MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE = 32  # a photo has few garments
    config.MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO = 2  # as exported
    config.MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO = 2
    if from_scratch:
        config.MODEL.RESNETS.NORM, config.MODEL.BACKBONE.FREEZE_AT = "BN", 0
    model = build_model(config)
    if from_scratch:
        for name, parameter in model.named_parameters():
            if name.endswith("conv3.norm.weight"):  # each block starts by changing little
                torch.nn.init.constant_(parameter, 0.05)
        return model

    source, checkpointer = str(weights or config.MODEL.WEIGHTS), Checkpointer(model)
    try:
        checkpointer.load(source, checkpointables=[])
    except Exception as error:  # a download's errors, and whatever unpickling raises
        raise HangtagError(f"cannot load {source}: {str(error)[:200]}") from error
    if wrong := [
        name for name in checkpointer.misfits if as_it_is or not name.startswith(PREDICTORS)
    ]:
        raise HangtagError(
            f"{source} is not a Mask R-CNN R101-FPN of {classes} classes: {wrong[0]} does not fit"
        )
    return model


def example_of(
    photo: Photo, superclasses: list[str], rng: np.random.Generator
) -> tuple[Tensor, Any]:
    pixels = photo.picture().pixels
    marks = [m for m in photo.garments if set(m.label.superclasses[:1]) & set(superclasses)][:255]
    numbers = np.zeros(pixels.shape[:2], np.uint8)
    masks = enumerate((mark.mask(pixels.shape) for mark in marks), 1)
    for number, mask in sorted(masks, key=lambda pair: -pair[1].sum()):
        numbers[mask] = number
    whole = np.ones_like(numbers)  # the detector is shown whole photos, never a closer look
    view = frame(Sample(pixels, numbers, numbers, whole), DETECTOR_SIDE, rng, worn=True)
    shown = [number for number in np.unique(view.garments) if number]
    bits = BitMasks(torch.from_numpy(view.garments == np.array(shown)[:, None, None]))
    kinds = [superclasses.index(marks[number - 1].label.superclasses[0]) for number in shown]
    truth = Instances(
        view.garments.shape,
        gt_masks=bits,
        gt_boxes=bits.get_bounding_boxes(),
        gt_classes=torch.tensor(kinds, dtype=torch.int64),
    )
    return torch.from_numpy(expose(view.pixels, rng)).permute(2, 0, 1).flip(0), truth


def train(model: Any, photos: Sequence[Photo], superclasses: list[str], loop: TrainingLoop) -> None:
    def batches(steps: Sequence[int]) -> Iterator[Sequence[Any]]:
        for step in steps:
            rng = np.random.default_rng([loop.seed, step])
            chosen = rng.integers(len(photos), size=BATCH)
            images, truths = zip(
                *(example_of(photos[n], superclasses, rng) for n in chosen), strict=True
            )
            yield torch.stack(images), *truths

    def loss_of(images: Tensor, *truths: Any) -> Tensor:
        inputs = [{"image": x, "instances": y} for x, y in zip(images, truths, strict=True)]
        with torch.autocast(loop.device.type, enabled=False):  # its box code needs float32
            return torch.stack(list(model(inputs).values())).sum()

    with EventStorage():
        groups = [{"params": list(model.parameters()), "lr": LEARNING_RATE}]
        loop.run(model.train(), groups, batches, loss_of)
