"""A detectron2 Mask R-CNN's layers, wired with fixed shapes and standard operators.

detectron2's own export takes one photo at a time, and needs plugins that TensorRT has deprecated.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hangtag.engines.shapes import DETECTIONS, DETECTOR_SIDE

CANDIDATES, PROPOSALS = 500, 200  # of each level, and of all; ample at 256 pixels
SUPPRESSION_ROUNDS = 6  # each settles one more link of a chain of overlapping boxes
SIDES = tuple(DETECTOR_SIDE // stride for stride in (4, 8, 16, 32))  # of the levels that are pooled
EARLIER = torch.ones(CANDIDATES, CANDIDATES).tril(-1)
LARGEST_GROWTH = math.log(1000 / 16)


def best(scores: Tensor, count: int, *tables: Tensor) -> list[Tensor]:
    """The rows of each (batch, rows, columns) table that have the highest scores, best first."""
    order = scores.topk(min(count, scores.shape[1]), dim=1).indices[..., None]
    return [
        table.gather(1, order + torch.zeros(table.shape[2], dtype=torch.int64)) for table in tables
    ]


def moved(boxes: Tensor, deltas: Tensor) -> Tensor:
    size = boxes[..., 2:] - boxes[..., :2]
    centre = boxes[..., :2] + size * (0.5 + deltas[..., :2])
    reach = size * deltas[..., 2:].clamp(-20.0, LARGEST_GROWTH).exp() / 2
    return torch.cat([centre - reach, centre + reach], -1).clamp(0.0, float(DETECTOR_SIDE))


def area(low: Tensor, high: Tensor) -> Tensor:
    size = (high - low).relu()
    return size[..., :1] * size[..., 1:]


def survivors(boxes: Tensor, threshold: float, rivals: Tensor | float = 1.0) -> Tensor:
    """Non-maximum suppression of boxes that are in order: (batch, boxes, 1), with 1 for kept."""
    one, other = boxes[:, :, None], boxes[:, None]
    low, high = one[..., :2].maximum(other[..., :2]), one[..., 2:].minimum(other[..., 2:])
    shared, sizes = area(low, high).squeeze(3), area(boxes[..., :2], boxes[..., 2:])
    close = (shared > threshold * (sizes + sizes.mT - shared)).float()
    yields_to = close * EARLIER[: close.shape[1], : close.shape[1]] * rivals
    kept = solid = (sizes > 0).float()
    for _ in range(SUPPRESSION_ROUNDS):
        kept = solid * (1 - yields_to @ kept).relu()
    return kept


def pooled(canvas: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """RoIAlign with two samples a cell each way, from the levels laid side by side on `canvas`."""
    size = area(boxes[..., :2], boxes[..., 2:])
    # The pyramid's rule: a box of 224 pixels belongs to the third level.
    above = [(size > (224 * 2.0**step) ** 2 - 1e-3).float() for step in (-1, 0, 1)]
    side = SIDES[0] - sum(one * SIDES[n + 1] for n, one in enumerate(above))
    start = sum(one * SIDES[n] for n, one in enumerate(above))
    steps = (torch.arange(2 * cells) + 0.5) / (2 * cells)

    def along(axis: int) -> Tensor:
        low, high = boxes[..., axis : axis + 1], boxes[..., axis + 2 : axis + 3]
        places = (low + steps * (high - low)) * side / DETECTOR_SIDE - 0.5
        return places.relu().minimum(torch.as_tensor(side) - 1)

    x = (2 * (along(0) + start) + 1) / sum(SIDES) - 1
    y = (2 * along(1) + 1) / SIDES[0] - 1
    grid = x[:, :, None, :, None] * torch.tensor([1.0, 0]) + y[..., None, None] * torch.tensor(
        [0, 1.0]
    )
    rows, channels = boxes.shape[1], canvas.shape[1]
    samples = functional.grid_sample(
        canvas, grid.reshape(-1, rows * 2 * cells, 2 * cells, 2), align_corners=False
    )
    means = functional.avg_pool2d(samples, 2).reshape(-1, channels, rows, cells * cells)
    return means.transpose(1, 2).reshape(-1, channels, cells, cells)


class FixedMaskRcnn(nn.Module):
    """Pixels to a row for each detection: its box in shares, class probabilities and mask."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.cpu().eval()
        rpn = model.proposal_generator
        blank = model.backbone(torch.zeros(1, 3, DETECTOR_SIDE, DETECTOR_SIDE))
        anchors = rpn.anchor_generator([blank[name] for name in rpn.in_features])
        self.anchors = [level.tensor for level in anchors]
        order = [2, 1, 0] if model.input_format == "BGR" else [0, 1, 2]
        self.channels = torch.eye(3)[:, order]

    def proposals(self, features: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        rpn, rows = self.model.proposal_generator, []
        levels = rpn.rpn_head([features[name] for name in rpn.in_features])
        for anchors, logits, deltas in zip(self.anchors, *levels, strict=True):
            logits = logits.permute(0, 2, 3, 1).reshape(-1, len(anchors), 1)
            boxes = moved(anchors, deltas.permute(0, 2, 3, 1).reshape(-1, len(anchors), 4))
            boxes, logits = best(logits.squeeze(2), CANDIDATES, boxes, logits)
            kept = survivors(boxes, rpn.nms_thresh)
            rows.append((boxes, kept, logits + 1000 * (kept - 1)))
        boxes, kept, logits = (torch.cat(column, 1) for column in zip(*rows, strict=True))
        boxes, kept = best(logits.squeeze(2), PROPOSALS, boxes, kept)
        return boxes, kept

    def forward(self, pixels: Tensor) -> Tensor:
        model, heads = self.model, self.model.roi_heads
        image = (pixels.float() @ self.channels).permute(0, 3, 1, 2)
        features = model.backbone((image - model.pixel_mean) / model.pixel_std)
        canvas = torch.cat(
            [
                torch.eye(SIDES[0], side) @ features[name]  # pads it to the first one's height
                for name, side in zip(heads.box_in_features, SIDES, strict=True)
            ],
            3,
        )
        boxes, kept = self.proposals(features)
        logits, deltas = heads.box_predictor(heads.box_head(pooled(canvas, boxes, 7)))
        classes = heads.num_classes
        probabilities = logits.softmax(1).reshape(-1, PROPOSALS, classes + 1)[..., :-1] * kept
        chosen = functional.embedding(probabilities.argmax(2), torch.eye(classes))
        deltas = (deltas.reshape(-1, PROPOSALS, classes, 4) * chosen[..., None]).sum(2)
        boxes = moved(boxes, deltas / torch.tensor(heads.box_predictor.box2box_transform.weights))

        boxes, probabilities, chosen = best(
            probabilities.amax(2), PROPOSALS, boxes, probabilities, chosen
        )
        probabilities = probabilities * survivors(
            boxes, heads.box_predictor.test_nms_thresh, chosen @ chosen.mT
        )
        boxes, probabilities, chosen = best(
            probabilities.amax(2), DETECTIONS, boxes, probabilities, chosen
        )
        masks = heads.mask_head.layers(pooled(canvas, boxes, 14))
        masks = masks.reshape(-1, DETECTIONS, classes, masks.shape[2] * masks.shape[3])
        masks = (masks * chosen[..., None]).sum(2).sigmoid()
        return torch.cat([boxes / DETECTOR_SIDE, probabilities, masks], 2)
