"""The papers' small networks, and classifiers by their timm or torchvision names."""

from itertools import pairwise
from typing import cast

import timm
import torch
import torchvision
from torch import Tensor, nn

from hangtag.shared.errors import HangtagError
from hangtag.training.data.photos import IMAGENET_MEAN, IMAGENET_STD


class OnPixels(nn.Module):
    """Takes (batch, side, side, 3) RGB in 0-255, as every graph in a model folder does."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        config = getattr(network, "pretrained_cfg", {})
        for name, usual in (("mean", IMAGENET_MEAN), ("std", IMAGENET_STD)):
            values = torch.tensor(config[name]) * 255 if name in config else torch.tensor(usual)
            self.register_buffer(name, values.view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        # Contiguous, or global pooling is exported as arithmetic on strides.
        image = pixels.float().permute(0, 3, 1, 2).contiguous()
        logits: Tensor = self.network((image - self.mean) / self.std)
        return logits


def convolutions(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.ReLU(),
    )


class LightUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(convolutions, (3, 16, 32, 64), (16, 32, 64, 128)))
        self.up = nn.ModuleList(map(convolutions, (192, 96, 48), (64, 32, 16)))
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        logits: Tensor = self.head(x)
        return logits


def stacked(widths: tuple[int, ...], hidden: tuple[int, ...], side: int, outputs: int) -> nn.Module:
    """Convolutions that each halve the picture, and then dense layers."""
    layers: list[nn.Module] = []
    for before, after in pairwise((3, *widths)):
        layers += [nn.Conv2d(before, after, 3), nn.ReLU(), nn.MaxPool2d(2)]
        side = (side - 2) // 2
    layers.append(nn.Flatten())
    for before, after in pairwise((widths[-1] * side**2, *hidden)):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(hidden[-1], outputs))


SMALL = {"lenet5": ((6, 16), (120, 84)), "cnn": ((32,), (64,))}


def from_torchvision(name: str, pretrained: bool, outputs: int) -> nn.Module:
    if not pretrained:
        return cast(nn.Module, torchvision.models.get_model(name, num_classes=outputs))
    network: nn.Module = torchvision.models.get_model(name, weights="DEFAULT")
    path, last = [pair for pair in network.named_modules() if isinstance(pair[1], nn.Linear)][-1]
    network.set_submodule(path, nn.Linear(last.in_features, outputs))
    return network


def backbone_named(name: str, pretrained: bool, side: int, outputs: int) -> OnPixels:
    if name in SMALL:
        return OnPixels(stacked(*SMALL[name], side, outputs))
    try:
        if name.startswith("torchvision/"):
            return OnPixels(from_torchvision(name.partition("/")[2], pretrained, outputs))
        config = timm.get_pretrained_cfg(name)
        sized = {"img_size": side} if config and config.fixed_input_size else {}
        return OnPixels(timm.create_model(name, pretrained, num_classes=outputs, **sized))
    except Exception as error:  # unknown names, and the errors of whatever fetches the weights
        raise HangtagError(
            f"cannot make the backbone {name} ({str(error)[:200]}); give a timm name, "
            f"torchvision/NAME, or one of {', '.join(SMALL)}"
        ) from error
