"""Muon (Jordan et al., 2024), which its authors found to need fewer steps than AdamW."""

import torch
from timm.optim.muon import zeropower_via_newtonschulz

MOMENTUM = 0.95
ADAMW_RMS = 0.2  # of AdamW's usual update, so that one learning rate serves both
QUINTIC = (3.4445, -4.775, 2.0315)  # the authors' coefficients, for five iterations


class Muon(torch.optim.AdamW):
    """Dense kernels get orthogonalised updates; depthwise ones, norms and biases get AdamW's.

    timm's and PyTorch's own work in bfloat16, which is slow on a CPU that only emulates it.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or weight.shape[1] == 1:
                    continue
                state, gradient, weight.grad = self.state[weight], weight.grad.flatten(1), None
                state.setdefault("step", torch.zeros(()))  # AdamW looks for it in a checkpoint
                momentum = state.setdefault("momentum", torch.zeros_like(gradient))
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                update = zeropower_via_newtonschulz(ahead, 5, [QUINTIC], dtype=torch.float32)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                size = group["lr"] * ADAMW_RMS * max(update.shape) ** 0.5
                weight.sub_(update.reshape(weight.shape), alpha=size)
        super().step()
