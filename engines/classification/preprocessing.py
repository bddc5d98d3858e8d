"""What the image tower is shown of a figure, and where each of its garments is in that."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hangtag.engines.segmentation.regions import WHOLE_PICTURE, Box, Region, cut, padded
from hangtag.engines.shapes import TOWER_GRID, TOWER_PATCH, TOWER_REGIONS


def by_figure(garments: Sequence[Region]) -> list[list[Region]]:
    return [list(group) for _, group in groupby(garments, lambda garment: garment.figure)]


def view_of(picture: np.ndarray, garments: Sequence[Region]) -> Box:
    """Close around the garments, but near enough to square that stretching keeps their cut."""
    boxes = np.array([garment.box for garment in garments])
    box = padded((*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)), 0.08, 0.08)
    aspect = (box[2] - box[0]) * picture.shape[1] / ((box[3] - box[1]) * picture.shape[0])
    return padded(box, max(0, (0.7 / aspect - 1) / 2), max(0, (aspect / 1.4 - 1) / 2))


def tower_inputs(
    picture: np.ndarray, garments: Sequence[Region], grid: int = TOWER_GRID
) -> tuple[np.ndarray, np.ndarray]:
    """One figure's pixels, and the attention of the whole view and then of each garment."""
    view = view_of(picture, garments)
    attention = np.zeros((TOWER_REGIONS, grid**2), np.float32)
    for row, garment in zip(attention[1:], garments, strict=False):
        patches = cut(garment.within(view, 4 * grid), WHOLE_PICTURE, grid)
        row[:] = np.log(patches.ravel() / 255 + 0.02)
    return cut(picture, view, grid * TOWER_PATCH), attention
