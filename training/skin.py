"""Trains the paper's U-Net, which finds skin."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hangtag.engines.parts import DETECTOR_SIDE, Part
from hangtag.training.course import Course
from hangtag.training.networks import LightUNet, OnPixels
from hangtag.training.samples import Sample, bits
from hangtag.training.scenes import Scenes

BATCH = 4
LEARNING_RATE = 1e-3


def train_skin(datasets: Sequence[Sequence[Sample]], course: Course) -> OnPixels:
    torch.manual_seed(course.seed)
    network, scenes = OnPixels(LightUNet()).to(course.device), Scenes(datasets)

    def batches(steps: Sequence[int]) -> Iterator[Sequence[Tensor]]:
        for step in steps:
            rng = np.random.default_rng([course.seed, step])
            samples = [scenes.draw(DETECTOR_SIDE, rng) for _ in range(BATCH)]
            yield (
                torch.from_numpy(np.stack([sample.pixels for sample in samples])),
                torch.from_numpy(np.stack([sample.allowed for sample in samples])),
            )

    def loss_of(pixels: Tensor, allowed: Tensor) -> Tensor:
        skin = allowed == bits(Part.SKIN)
        known = skin | (allowed & bits(Part.SKIN) == 0)
        logits = network(pixels)[:, 0].float()
        return functional.binary_cross_entropy_with_logits(logits, skin.float(), known.float())

    course.run(network, [{"params": network.parameters(), "lr": LEARNING_RATE}], batches, loss_of)
    return network
