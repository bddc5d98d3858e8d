"""Makes SigLIP's tower cheaper, and teaches it to answer as the published one does. No labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hangtag.engines.backends.cpu import CpuNetwork, onnx_runtime
from hangtag.engines.backends.torch_graph import TorchGraph
from hangtag.engines.classification.classifier import Figure
from hangtag.engines.classification.head import LOGIT_SCALE
from hangtag.engines.classification.preprocessing import by_figure, tower_inputs
from hangtag.engines.classification.siglip_graph import PUBLISHED_GRID, TowerWriter, Weights
from hangtag.engines.loading import Finder
from hangtag.engines.shapes import TOWER_GRID, TOWER_REGIONS, TOWER_WIDTH
from hangtag.shared.images import WORKING_SIDE
from hangtag.shared.storage.files import cached_bytes
from hangtag.training.data.photos import Photo
from hangtag.training.data.samples import Samples
from hangtag.training.data.synthetic import SyntheticImages
from hangtag.training.parallel import on_all_cores
from hangtag.training.trainers.loop import TrainingLoop

# The first layers work out the picture's layout, and suffer most from merging.
TOKENS = np.array([100, 100, 100, 80, 60, 48, 36, 28, 24, 20, 16, 16])
# Of what is learned. All of it would make the tower forget garments that the photos lack.
KEPT_SHARE = 0.7
RANK = 8  # low, so that a few thousand views cannot overwrite what it knows
BATCH = 8  # small, so that a CPU takes many steps
LEARNING_RATE = 6e-4  # low-rank changes start at zero, and bear more than whole weights
MEASURED_VIEWS = 96  # enough to meet each channel's range, in about a minute
MADE_UP = 0.3125  # of the views

Changes = dict[str, np.ndarray]


@dataclass(frozen=True)
class TeacherExample:
    pixels: np.ndarray
    attention: np.ndarray
    answer: np.ndarray  # the published tower's embeddings at its own, larger size
    rows: int  # how many of them count


class LoraWriter(TowerWriter):
    """Writes the tower with a low-rank change beside each linear layer, for PyTorch to fit."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, {"tokens": TOKENS})
        self.free: dict[str, str] = {}  # each change's constant

    def fitted(self, kind: str, x: str, start: np.ndarray, change: str) -> str:
        output = self.op(kind, x, start.astype(np.float32))
        self.free[change] = f"{output}_1"
        return output

    def embed(self, pixels: str) -> str:
        start = np.zeros((TOWER_GRID**2, TOWER_WIDTH))
        return self.fitted("Add", super().embed(pixels), start, "positions")

    def linear(self, x: str, *names: str) -> list[str]:
        outputs = []
        for name, output in zip(names, super().linear(x, *names), strict=True):
            wide, narrow = self.layer(name)[0].shape
            down = np.random.default_rng(len(self.free)).normal(
                0, 0.3 / narrow**0.5, (narrow, RANK)
            )
            change = self.fitted("MatMul", x, down, f"down/{name}")
            change = self.fitted("MatMul", change, np.zeros((RANK, wide)), f"up/{name}")
            change = self.fitted("Add", change, np.zeros(wide), f"bias/{name}")
            outputs.append(self.op("Add", output, change))
        return outputs


def ranges(writer: TowerWriter, figures: Sequence[Figure]) -> Changes:
    """How low and high each channel goes on real photos, for rounding to 8 bits."""
    model = writer.write()
    # The pooling head is small, and stays in floating point.
    watched = {name: x for name, x in writer.linear_inputs.items() if name.startswith("encoder")}
    for value in watched.values():
        model.graph.output.add().name = value
    network = CpuNetwork(model.SerializeToString(), threads=1, exact=True)
    extremes: dict[str, list[np.ndarray]] = {name: [] for name in watched}
    for figure in figures:
        _, *activations = network.outputs(*(x[None] for x in tower_inputs(*figure, writer.grid)))
        for name, (tokens,) in zip(watched, activations, strict=True):
            extremes[name] += [tokens.min(axis=0), tokens.max(axis=0)]
    return {
        f"range/{name}": np.array([np.min(seen, axis=0), np.max(seen, axis=0)], np.float16)
        for name, seen in extremes.items()
    }


def teacher_examples(
    weights: Weights, figures: Sequence[Figure], kept: Path
) -> list[TeacherExample]:
    """The teacher takes longer than the training does, so its answers outlast an interruption."""

    def teach() -> bytes:
        measured = ranges(TowerWriter(weights, {}, PUBLISHED_GRID), figures[: MEASURED_VIEWS // 3])
        graph = TowerWriter(weights, measured, PUBLISHED_GRID).write().SerializeToString()
        teacher = onnx_runtime(graph)

        def answer(figure: Figure) -> np.ndarray:
            return teacher(*(x[None] for x in tower_inputs(*figure, PUBLISHED_GRID)))

        return np.concatenate(list(on_all_cores(answer, figures, "teacher"))).tobytes()

    answers = np.frombuffer(cached_bytes(kept, teach), np.float32)
    return [
        TeacherExample(*tower_inputs(*figure), answer, 1 + len(figure[1]))
        for figure, answer in zip(
            figures, np.split(answers.reshape(-1, TOWER_WIDTH), len(figures)), strict=True
        )
    ]


def distilled(
    weights: Weights, examples: Sequence[TeacherExample], prompts: Tensor, loop: TrainingLoop
) -> Changes:
    lora = LoraWriter(weights)
    graph = TorchGraph(lora.write().SerializeToString(), str(loop.device))
    free = {change: nn.Parameter(graph.constants[name]) for change, name in lora.free.items()}
    graph.constants |= {name: free[change] for change, name in lora.free.items()}

    def batches(steps: Sequence[int]) -> Iterator[Sequence[Tensor]]:
        for step in steps:
            epoch, start = divmod(step * BATCH, max(BATCH, len(examples) // BATCH * BATCH))
            order = np.random.default_rng([loop.seed, epoch]).permutation(len(examples))
            chosen = [vars(examples[index]).values() for index in order[start : start + BATCH]]
            yield [torch.from_numpy(np.array(column)) for column in zip(*chosen, strict=True)]

    def loss_of(pixels: Tensor, attention: Tensor, answer: Tensor, rows: Tensor) -> Tensor:
        ours, theirs = (functional.normalize(x, dim=2) for x in (graph(pixels, attention), answer))
        log_probabilities = [(LOGIT_SCALE / 2 * x @ prompts).log_softmax(2) for x in (ours, theirs)]
        naming = functional.kl_div(
            log_probabilities[0], log_probabilities[1], reduction="none", log_target=True
        ).sum(2)
        counts = torch.arange(TOWER_REGIONS, device=rows.device) < rows[:, None]
        each = 1 - (ours * theirs).sum(2) + naming
        return ((each * counts).sum(1) / rows).mean()

    parameters = nn.ParameterList(free.values())
    loop.run(parameters, [{"params": parameters, "lr": LEARNING_RATE}], batches, loss_of)
    return {"tokens": TOKENS} | {
        name: (1 if name.startswith("down/") else KEPT_SHARE) * value.detach().cpu().half().numpy()
        for name, value in free.items()
    }


def figures_from(
    datasets: Sequence[Sequence[Photo]], finder: Finder, count: int, seed: int
) -> list[Figure]:
    """Photos from each dataset alike, and synthetic images from the first that has outlines."""
    rng = np.random.default_rng(seed)
    outlined = next(filter(None, map(Samples, datasets)), None)
    made_up = int(count * MADE_UP) if outlined else 0
    each = -(-(count - made_up) // len(datasets))
    pictures = [
        photos[index].picture().pixels
        for photos in datasets
        for index in rng.permutation(len(photos))[:each]
    ]
    if outlined:
        synthetic = SyntheticImages([outlined])
        pictures += [synthetic.draw(WORKING_SIDE, rng).pixels for _ in range(made_up)]
    pictures = [pictures[index] for index in rng.permutation(len(pictures))]
    found = on_all_cores(lambda one: by_figure(finder([one])[0])[0], pictures, "segmenting")
    return list(zip(pictures, found, strict=True))


def train_tower(
    weights: Weights, figures: Sequence[Figure], prompts: np.ndarray, loop: TrainingLoop, kept: Path
) -> Changes:
    torch.manual_seed(loop.seed)
    centred = (prompts - prompts.mean(axis=0)).T
    directions = torch.tensor(centred, dtype=torch.float32, device=loop.device)
    changes = distilled(weights, teacher_examples(weights, figures, kept), directions, loop)
    return changes | ranges(TowerWriter(weights, changes), figures[:MEASURED_VIEWS])
