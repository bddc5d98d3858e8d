"""Trains the segmenter and exports it to ONNX."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from hangtag.engines.parts import GARMENT_PARTS, SEAM, SEGMENTER_SIDE, Part
from hangtag.engines.segmenter_network import SegmenterNetwork
from hangtag.training.augment import augment
from hangtag.training.precision import mixed_precision
from hangtag.training.samples import (
    UNSURE,
    Sample,
    bits,
    flat_samples,
    outfit_samples,
    studio_samples,
)

BATCH = 16
LEARNING_RATE = 2e-3
CHECKPOINT_STEPS = 250
LABEL_SIDE = SEGMENTER_SIDE // 2  # the loss is taken at half size, which is four times cheaper


def seams(garments: np.ndarray) -> np.ndarray:
    """1 where two garments meet, 0 inside one, -1 where it is unknown or does not matter."""
    reach = np.ones((7, 7), np.uint8)
    highest = cv2.dilate(garments, reach)
    lowest = cv2.erode(np.where(garments > 0, garments, UNSURE).astype(np.uint8), reach)
    return np.where((garments > 0) & (highest != UNSURE), highest != lowest, -1).astype(np.int8)


def batches(photos: Path, outlines: Path, steps: Sequence[int]) -> Iterator[tuple[Tensor, ...]]:
    """Each step's batch depends on its number alone, so a resumed run sees the same data."""
    outfits = outfit_samples(photos / "street")
    flats = flat_samples(photos / "home", outlines)
    sources = [outfits, flats, studio_samples(photos / "studio")]

    def shrunk(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, (LABEL_SIDE, LABEL_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)

    for step in steps:
        rng = np.random.default_rng(step)
        samples: list[Sample] = []
        for index in rng.choice(len(sources), BATCH, p=[0.56, 0.27, 0.17]):
            original = sources[index][rng.integers(len(sources[index]))]
            samples.append(augment(original, SEGMENTER_SIDE, rng, outfits, flats))
        yield (
            torch.from_numpy(np.stack([sample.pixels for sample in samples])),
            torch.from_numpy(np.stack([shrunk(sample.allowed) for sample in samples])),
            torch.from_numpy(np.stack([shrunk(seams(sample.garments)) for sample in samples])),
        )


def loss_of(logits: Tensor, allowed: Tensor, seam: Tensor) -> Tensor:
    """Rewards probability on any allowed part, the right outline, and the seams."""
    logits = functional.interpolate(logits.float(), LABEL_SIDE, mode="bilinear").permute(0, 2, 3, 1)
    probabilities = logits[..., :SEAM].softmax(-1)
    is_allowed = (allowed[..., None] >> torch.arange(len(Part), dtype=torch.uint8)) & 1
    part_loss = -((probabilities * is_allowed).sum(-1) + 1e-6).log()

    # Cloth taken for skin or background costs more than one layer taken for another.
    cloth = probabilities[..., min(GARMENT_PARTS) :].sum(-1)
    may_be_cloth = allowed >= bits(min(GARMENT_PARTS))
    may_be_other = allowed & bits(Part.BACKGROUND, Part.SKIN, Part.HAIR) > 0
    cloth_loss = -(cloth * may_be_cloth + (1 - cloth) * may_be_other).clamp(min=1e-6).log()

    seam_loss = (
        functional.softplus(logits[..., SEAM] * (1 - 2 * seam)) * (seam >= 0) * (1 + 2 * seam)
    )
    weight = torch.where(allowed == bits(Part.BACKGROUND), 0.7, 1.3)
    return (weight * (part_loss + cloth_loss) + 2 * seam_loss).mean()


def train_segmenter(photos: Path, outlines: Path, checkpoint: Path, steps: int) -> None:
    """Trains to `steps`, going on from `checkpoint` if it exists."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = SegmenterNetwork(pretrained=True).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    encoder = list(network.encoder.parameters())
    decoder = [p for name, p in network.named_parameters() if not name.startswith("encoder")]
    groups = [{"params": encoder, "scale": 0.35}, {"params": decoder, "scale": 1.0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    done = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        done = state["step"]

    @torch.compile
    def step_loss(pixels: Tensor, allowed: Tensor, seam: Tensor) -> Tensor:
        logits = network(pixels)
        with device:
            return loss_of(logits, allowed, seam)

    progress = tqdm(batches(photos, outlines, range(done, steps)), initial=done, total=steps)
    average = 0.0
    for step, batch in enumerate(progress, done + 1):
        rate = LEARNING_RATE * min(step / 150, (1 + math.cos(math.pi * step / steps)) / 2)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["scale"]
        with mixed_precision(device):
            loss = step_loss(*(tensor.to(device) for tensor in batch))
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        optimiser.zero_grad()
        average += (loss.item() - average) / min(step - done, 100)
        progress.set_postfix(loss=f"{average:.3f}", refresh=False)
        if step % CHECKPOINT_STEPS == 0 or step == steps:
            partial = checkpoint.with_suffix(".partial")
            weights = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(weights | {"step": step}, partial)
            partial.replace(checkpoint)


def export_segmenter(checkpoint: Path, out: Path) -> None:
    network = SegmenterNetwork().eval()
    network.load_state_dict(torch.load(checkpoint, map_location="cpu")["network"])
    program = torch.onnx.export(
        network,
        (torch.zeros(2, SEGMENTER_SIDE, SEGMENTER_SIDE, 3, dtype=torch.uint8),),
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # The exporter notes source paths on everything it writes.
    graph = model.graph
    for item in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        item.ClearField("metadata_props")
    out.write_bytes(model.SerializeToString())
