"""Trains the segmenter."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from hangtag.engines.segmentation.labels import GARMENT_PARTS, SEAM, PartLabel
from hangtag.engines.segmentation.network import SegmenterNetwork
from hangtag.engines.shapes import SEGMENTER_SIDE
from hangtag.training.data.samples import UNSURE, Sample, bits
from hangtag.training.data.synthetic import SyntheticImages
from hangtag.training.trainers.loop import TrainingLoop
from hangtag.training.trainers.muon import Muon

BATCH = 16  # enough for batch normalisation, and a CPU still takes many steps
LEARNING_RATE, FURTHER_RATE = 2e-3, 1.4e-3  # lower for weights that are already trained
COMPILE_FROM = 1000  # steps; compiling takes a minute, and a C++ compiler
LABEL_SIDE = SEGMENTER_SIDE // 2  # the loss is taken at half size, which is four times cheaper


def seams(garments: np.ndarray) -> np.ndarray:
    """1 where two garments meet, 0 inside one, -1 where it is unknown or does not matter."""
    reach = np.ones((7, 7), np.uint8)
    highest = cv2.dilate(garments, reach)
    lowest = cv2.erode(np.where(garments > 0, garments, UNSURE).astype(np.uint8), reach)
    return np.where((garments > 0) & (highest != UNSURE), highest != lowest, -1).astype(np.int8)


def batches(
    datasets: Sequence[Sequence[Sample]], steps: Sequence[int], seed: int
) -> Iterator[tuple[Tensor, ...]]:
    """Each step's batch depends on its number alone, so a resumed run sees the same data."""
    synthetic = SyntheticImages(datasets)

    def shrunk(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, (LABEL_SIDE, LABEL_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)

    for step in steps:
        rng = np.random.default_rng([seed, step])
        samples = [synthetic.draw(SEGMENTER_SIDE, rng) for _ in range(BATCH)]
        yield (
            torch.from_numpy(np.stack([sample.pixels for sample in samples])),
            torch.from_numpy(np.stack([shrunk(sample.allowed) for sample in samples])),
            torch.from_numpy(np.stack([shrunk(seams(sample.garments)) for sample in samples])),
        )


def loss_of(logits: Tensor, allowed: Tensor, seam: Tensor) -> Tensor:
    """Rewards probability on any allowed part, the right outline, and the seams."""
    logits = functional.interpolate(logits.float(), LABEL_SIDE, mode="bilinear").permute(0, 2, 3, 1)
    probabilities = logits[..., :SEAM].softmax(-1)
    is_allowed = (allowed[..., None] >> torch.arange(len(PartLabel), dtype=torch.uint8)) & 1
    part_loss = -((probabilities * is_allowed).sum(-1) + 1e-6).log()

    # Cloth taken for skin or background costs more than one layer taken for another.
    cloth = probabilities[..., min(GARMENT_PARTS) :].sum(-1)
    may_be_cloth = allowed >= bits(min(GARMENT_PARTS))
    may_be_other = allowed & bits(PartLabel.BACKGROUND, PartLabel.SKIN, PartLabel.HAIR) > 0
    cloth_loss = -(cloth * may_be_cloth + (1 - cloth) * may_be_other).clamp(min=1e-6).log()

    seam_loss = (
        functional.softplus(logits[..., SEAM] * (1 - 2 * seam)) * (seam >= 0) * (1 + 2 * seam)
    )
    weight = torch.where(allowed == bits(PartLabel.BACKGROUND), 0.7, 1.3)
    pixel_loss = (weight * (part_loss + cloth_loss) + 2 * seam_loss).mean()

    # Dice counts a top glimpsed under a coat as much as the coat.
    right = (probabilities.detach() + 1e-6) * is_allowed
    right = (right / right.sum(-1, keepdim=True))[..., min(GARMENT_PARTS) :]
    found = probabilities[..., min(GARMENT_PARTS) :]
    differing = (found - right).square().sum((1, 2))
    dice = differing / ((found.square() + right.square()).sum((1, 2)) + 0.01 * LABEL_SIDE**2)
    return pixel_loss + dice.mean()


def train_segmenter(
    datasets: Sequence[Sequence[Sample]], start: Path | None, loop: TrainingLoop
) -> SegmenterNetwork:
    """From the weights in `start`, or else from an encoder that knows only ImageNet."""
    torch.manual_seed(loop.seed)
    network = SegmenterNetwork(pretrained=start is None)
    if start:
        network.load_state_dict(load_file(start))
    network.to(loop.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if start:
        # The first layers know edges already, and are the dearest to train.
        stem = network.encoder.conv_stem, network.encoder.bn1, network.encoder.blocks[0]
        torch.nn.ModuleList(stem).requires_grad_(False).eval()
    encoder = list(network.encoder.parameters())
    decoder = [p for name, p in network.named_parameters() if not name.startswith("encoder")]
    rate = FURTHER_RATE if start else LEARNING_RATE
    groups = [{"params": encoder, "lr": 0.5 * rate}, {"params": decoder, "lr": rate}]

    def step_loss(pixels: Tensor, allowed: Tensor, seam: Tensor) -> Tensor:
        logits = network(pixels)
        with loop.device:
            return loss_of(logits, allowed, seam)

    worthwhile = loop.steps >= COMPILE_FROM and shutil.which("g++")
    compiled = torch.compile(step_loss, disable=not worthwhile)
    loop.run(network, groups, partial(batches, datasets, seed=loop.seed), compiled, method=Muon)
    return network.cpu().eval()
