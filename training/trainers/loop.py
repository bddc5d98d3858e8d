"""The loop that every network is trained by: seeded, resumable, and with progress."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.files import atomic_write

CHECKPOINT_SECONDS = 60  # an interruption costs no more than that
WARM_UP_STEPS = 150  # Adam's first estimates are too noisy for the full rate
PATIENCE = 3  # reviews without a new lowest loss


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@dataclass(frozen=True)
class TrainingLoop:
    checkpoint: Path
    steps: int
    seed: int = 0
    recipe: str = ""  # the data and options; a checkpoint of another recipe is never resumed

    @property
    def device(self) -> torch.device:
        return best_device()

    def rate_at(self, step: int) -> float:
        warm_up = min(WARM_UP_STEPS, self.steps / 10)
        return min(1, step / warm_up, (1 + math.cos(math.pi * (step - 1) / self.steps)) / 2)

    def run(
        self,
        network: nn.Module,
        groups: list[dict[str, Any]],
        batches: Callable[[Sequence[int]], Iterable[Sequence[Any]]],
        loss_of: Callable[..., Tensor],
        review: tuple[int, Callable[[], float]] | None = None,
        method: type[torch.optim.AdamW] = torch.optim.AdamW,
    ) -> None:
        """`groups` are parameters with their peak `lr`; `batches` gives one for each step.

        `review` is a number of steps, and a held-out loss to take that often and to stop early by.
        """
        optimiser = method(groups, weight_decay=0.05, fused=True)
        peaks = [group["lr"] for group in optimiser.param_groups]
        identity, done = f"{self.steps} {self.seed} {self.recipe}", 0
        held_out: list[float] = []
        if self.checkpoint.exists():
            state = torch.load(self.checkpoint, map_location=self.device)
            if state["identity"] != identity:
                raise HangtagError(
                    f"{self.checkpoint} is from other data or options; delete it to start anew"
                )
            network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
            done, held_out = state["step"], state["held_out"]

        remaining = batches(range(done, self.steps))
        progress = tqdm(remaining, self.checkpoint.stem, self.steps, initial=done, mininterval=1)
        average, saved = 0.0, time.monotonic()
        for step, batch in enumerate(progress, done + 1):
            torch.manual_seed(self.seed * self.steps + step)
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * self.rate_at(step)
            with mixed_precision(self.device):
                loss = loss_of(*(part.to(self.device) for part in batch))
            if not loss.isfinite():
                raise HangtagError(f"training diverged at step {step}")
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            optimiser.zero_grad()
            average += (loss.item() - average) / min(step - done, 100)
            progress.set_postfix(loss=f"{average:.3f}", refresh=False)
            if review and step % review[0] == 0:
                held_out.append(review[1]())
            stale = len(held_out) > PATIENCE and min(held_out) < min(held_out[-PATIENCE:])
            if stale or step == self.steps or time.monotonic() - saved > CHECKPOINT_SECONDS:
                state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
                state |= {"step": self.steps if stale else step, "held_out": held_out}
                with atomic_write(self.checkpoint) as file:
                    torch.save(state | {"identity": identity}, file)
                saved = time.monotonic()
            if stale:
                return
