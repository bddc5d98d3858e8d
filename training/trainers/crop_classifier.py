"""Trains image classifiers on cut-out garments: one, or one for each step of a hierarchy."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor

from hangtag.engines.classification.classes import Classes
from hangtag.engines.classification.crop_classifier import cut_out
from hangtag.engines.loading import Finder
from hangtag.engines.model_folder import Choice, Crops
from hangtag.shared.errors import HangtagError
from hangtag.shared.taxonomy import OTHER
from hangtag.training.data.augment import expose
from hangtag.training.data.examples import examples_in, folds_of, right_classes
from hangtag.training.data.photos import Photo
from hangtag.training.model_writer import ModelWriter, exported
from hangtag.training.parallel import on_all_cores
from hangtag.training.trainers.networks import SMALL, OnPixels, backbone_named

log = logging.getLogger(__name__)

BATCH = 32  # enough for batch normalisation
FEWEST_STEPS = 20  # between reviews; after fewer, a change in the loss is noise
FOLDS = 6  # one is held out, to end each stage by
# The paper's four stages: how many of the last blocks learn (0 for all), and how quickly.
STAGES = ((1, 3e-3), (2, 5e-4), (3, 2e-4), (0, 1e-4))
FROM_NOTHING = ((0, 1e-3),)  # with no weights to protect, all blocks at Adam's usual rate


@dataclass(frozen=True)
class Design:
    backbone: str
    hierarchy: str  # its first level: zone, superclass, or flat for none
    side: int
    epochs: int  # at most, in each stage
    pretrained: bool


def varied(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = len(crop)
    turn = cv2.getRotationMatrix2D(
        (side / 2, side / 2), rng.uniform(-20, 20), rng.uniform(0.9, 1.1)
    )
    turned = cv2.warpAffine(crop, turn, (side, side), borderValue=(255, 255, 255))
    return expose(turned[:, :: rng.choice([-1, 1])], rng)


def cross_entropy(logits: Tensor, right: Tensor) -> Tensor:
    logits = logits.float()
    return (logits.logsumexp(1) - logits.masked_fill(~right, -1e4).logsumexp(1)).mean()


class CropTrainer:
    def __init__(
        self, photos: Sequence[Photo], finder: Finder, design: Design, writer: ModelWriter
    ) -> None:
        self.design, self.writer, self.classes = design, writer, Classes(writer.taxonomy)
        self.numbers = count(1)

        def rows_of(photo: Photo) -> list[tuple[np.ndarray, np.ndarray]]:
            pixels = photo.picture().pixels
            return [
                (
                    cut_out(pixels, one.figure[one.index], design.side),
                    right_classes(one.label, self.classes),
                )
                for one in examples_in(photo, pixels, finder)
            ]

        found = on_all_cores(rows_of, photos, "cutting out")
        each = zip(found, folds_of(photos, FOLDS, writer.seed) == 0, strict=True)
        if not (rows := [(*row, held) for some, held in each for row in some]):
            raise HangtagError("no labelled garment was found in these photos")
        self.crops, self.right, self.held = map(np.array, zip(*rows, strict=True))

    def fine_tune(self, name: str, rows: np.ndarray, right: np.ndarray) -> OnPixels:
        design, seed, device = self.design, self.writer.seed, self.writer.loop(name, 0).device
        torch.manual_seed(seed)
        pretrained = design.pretrained and design.backbone not in SMALL
        network = backbone_named(design.backbone, pretrained, design.side, right.shape[1]).to(
            device
        )
        held = rows[self.held[rows]] if not self.held[rows].all() else rows[:0]
        taught = np.setdiff1d(rows, held)
        epoch = -(-len(taught) // BATCH)

        def batches(steps: Sequence[int]) -> Iterator[Sequence[Tensor]]:
            for step in steps:
                rng = np.random.default_rng([seed, step])
                chosen = rng.choice(taught, min(BATCH, 2 * len(taught)))
                crops = np.stack([varied(crop, rng) for crop in self.crops[chosen]])
                yield torch.from_numpy(crops), torch.from_numpy(right[chosen])

        @torch.no_grad()
        def held_out_loss() -> float:
            network.eval()
            batched = torch.split(torch.from_numpy(self.crops[held]), BATCH)
            logits = torch.cat([network(crops.to(device)).cpu() for crops in batched])
            network.train()
            return cross_entropy(logits, torch.from_numpy(right[held])).item()

        blocks = [block for block in network.network.children() if list(block.parameters())]
        stages = STAGES if pretrained else FROM_NOTHING
        loops = [
            self.writer.loop(f"{name}-{n + 1}", epoch * design.epochs) for n in range(len(stages))
        ]
        reached = max((n for n, one in enumerate(loops) if one.checkpoint.exists()), default=0)
        for number, (unfrozen, rate) in list(enumerate(stages))[reached:]:
            network.requires_grad_(not unfrozen)
            torch.nn.ModuleList(blocks[-unfrozen:]).requires_grad_(True)
            loops[number].run(
                network,
                [{"params": list(network.parameters()), "lr": rate}],
                batches,
                lambda crops, answers: cross_entropy(network(crops), answers),
                (max(epoch, FEWEST_STEPS), held_out_loss) if len(held) else None,
            )
            if number:
                loops[number - 1].checkpoint.unlink(missing_ok=True)
        return network

    def choice(self, among: np.ndarray, levels: Sequence[np.ndarray]) -> Choice:
        """Trains the step that tells the classes `among` apart by the first of `levels`."""
        names = list(dict.fromkeys(levels[0][among].tolist()))
        members = np.array([among & (levels[0] == name) for name in names])
        right = self.right @ members.T
        # A label that allows every option says nothing here.
        rows = np.flatnonzero(right.any(axis=1) & ~right.all(axis=1))
        network = None
        if len(rows):
            network = f"crops-{next(self.numbers)}"
            trained = self.fine_tune(network, rows, right)
            self.writer.files[f"{network}.onnx"] = exported(trained, self.design.side)
        elif len(names) > 1:
            log.warning(
                "no photo tells these apart, so they are equally likely: %s", ", ".join(names)
            )
        options = {
            name: self.choice(under, levels[1:]) if levels[1:] and name != OTHER else None
            for name, under in zip(names, members, strict=True)
        }
        return Choice(options, network)

    def train(self) -> Crops:
        classes = self.classes
        first = ("zone", "superclass", "flat").index(self.design.hierarchy)
        levels = [classes.zones, classes.superclasses, np.array(classes.names)][first:]
        crops = Crops(self.design.side, self.choice(self.right.max(axis=0), levels))
        if not self.writer.files:
            raise HangtagError("a classifier needs photos of two classes or more")
        return crops
