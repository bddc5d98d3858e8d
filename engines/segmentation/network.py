"""The segmenter in PyTorch: a MobileNetV4 encoder under a feature pyramid."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from hangtag.engines.segmentation.labels import SEAM

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


class Merge(nn.Module):
    """Doubles the resolution and mixes in the encoder's features of that size."""

    def __init__(self, coarse: int, fine: int, out: int) -> None:
        super().__init__()
        self.coarse = Conv2dNormActivation(coarse, out, 1, activation_layer=None)
        self.fine = Conv2dNormActivation(fine, out, 1, activation_layer=None)
        self.mix = Conv2dNormActivation(out, out, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        doubled = functional.interpolate(self.coarse(coarse), scale_factor=2, mode="bilinear")
        mixed: Tensor = self.mix(functional.relu(doubled + self.fine(fine)))
        return mixed


class SegmenterNetwork(nn.Module):
    """(batch, side, side, 3) RGB in 0-255 to (batch, parts + seam, side / 4, side / 4) logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = timm.create_model(BACKBONE, pretrained=pretrained, features_only=True)
        config = timm.data.resolve_model_data_config(self.encoder)
        self.register_buffer("mean", torch.tensor(config["mean"]).view(3, 1, 1) * 255)
        self.register_buffer("std", torch.tensor(config["std"]).view(3, 1, 1) * 255)
        self.local = Conv2dNormActivation(960, 160, 1)
        # Whether cloth is a dress or a top depends on the whole figure.
        self.whole = nn.Conv2d(960, 160, 1)
        self.context = Conv2dNormActivation(160, 160, 3)
        self.merges = nn.ModuleList([Merge(160, 96, 96), Merge(96, 64, 64), Merge(64, 32, 32)])
        self.head = nn.Conv2d(32, SEAM + 1, 3, padding=1)

    def forward(self, pixels: Tensor) -> Tensor:
        normalised = (pixels.float().permute(0, 3, 1, 2) - self.mean) / self.std
        _, *skips, deepest = self.encoder(normalised)
        whole = self.whole(deepest.mean((2, 3), keepdim=True))
        features = self.context(self.local(deepest) + whole)
        for merge, skip in zip(self.merges, reversed(skips), strict=True):
            features = merge(features, skip)
        logits: Tensor = self.head(features)
        return logits
