"""Trains the paper's U-Net, which finds skin."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.engines.shapes import DETECTOR_SIDE
from hangtag.training.data.samples import Sample, bits
from hangtag.training.data.synthetic import SyntheticImages
from hangtag.training.trainers.loop import TrainingLoop
from hangtag.training.trainers.networks import LightUNet, OnPixels

BATCH = 4  # small, so that a CPU takes many steps
LEARNING_RATE = 1e-3  # Adam's usual one, for a network trained from nothing


def train_skin(datasets: Sequence[Sequence[Sample]], loop: TrainingLoop) -> OnPixels:
    torch.manual_seed(loop.seed)
    network, synthetic = OnPixels(LightUNet()).to(loop.device), SyntheticImages(datasets)

    def batches(steps: Sequence[int]) -> Iterator[Sequence[Tensor]]:
        for step in steps:
            rng = np.random.default_rng([loop.seed, step])
            samples = [synthetic.draw(DETECTOR_SIDE, rng) for _ in range(BATCH)]
            yield (
                torch.from_numpy(np.stack([sample.pixels for sample in samples])),
                torch.from_numpy(np.stack([sample.allowed for sample in samples])),
            )

    def loss_of(pixels: Tensor, allowed: Tensor) -> Tensor:
        skin = allowed == bits(PartLabel.SKIN)
        known = skin | (allowed & bits(PartLabel.SKIN) == 0)
        logits = network(pixels)[:, 0].float()
        return functional.binary_cross_entropy_with_logits(logits, skin.float(), known.float())

    loop.run(network, [{"params": network.parameters(), "lr": LEARNING_RATE}], batches, loss_of)
    return network
