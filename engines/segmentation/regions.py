"""A garment's place in a picture, which can be drawn at any size."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the picture
WHOLE_PICTURE: Box = (0, 0, 1, 1)
INTERPOLATED_UP_TO = 1.7  # times smaller; near 2, pixels are passed over and fine stripes alias


def bounds(mask: np.ndarray, window: Box = WHOLE_PICTURE) -> Box:
    """The box around `mask`, which covers `window`."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    left, top, right, bottom = window
    across, down = (right - left) / mask.shape[1], (bottom - top) / mask.shape[0]
    return left + x * across, top + y * down, left + (x + width) * across, top + (y + height) * down


def padded(box: Box, across: float, down: float) -> Box:
    left, top, right, bottom = box
    x, y = (right - left) * across, (bottom - top) * down
    return max(0, left - x), max(0, top - y), min(1, right + x), min(1, bottom + y)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """OpenCV averages areas quickly only when halving, so the rest of the way is interpolated."""
    if max(pixels.shape[1] / width, pixels.shape[0] / height) <= INTERPOLATED_UP_TO:
        return cv2.resize(pixels, (width, height))
    doubled = resized(pixels, 2 * width, 2 * height)
    return cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA)


def cut(pixels: np.ndarray, box: Box, side: int) -> np.ndarray:
    """`box` of a picture, stretched to a square."""
    height, width = pixels.shape[:2]
    left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    right, bottom = max(round(box[2] * width), left + 1), max(round(box[3] * height), top + 1)
    return resized(pixels[top:bottom, left:right], side, side)


@dataclass(frozen=True)
class Region:
    coverage: np.ndarray  # (side, side) uint8 over `window`; above 127 is inside
    window: Box
    parts: np.ndarray  # how likely each of GARMENT_PARTS is
    figure: int = 0  # the same for garments that are worn or lie together
    superclasses: dict[str, float] | None = None  # from a segmenter that names what it finds
    worn: bool = False  # skin or hair was seen with it

    @cached_property
    def box(self) -> Box:
        return bounds(self.coverage > 127, self.window)

    @cached_property
    def area(self) -> float:
        return np.count_nonzero(self.coverage > 127) / self.coverage.size * area(self.window)

    def within(self, box: Box, side: int) -> np.ndarray:
        """Coverage over `box`, as `cut` would frame it."""
        origin, extent = np.array(self.window[:2]), np.subtract(self.window[2:], self.window[:2])
        cells = len(self.coverage) / extent
        step = np.subtract(box[2:], box[:2]) / side * cells
        start = (box[:2] - origin) * cells + step / 2 - 0.5
        return cv2.warpAffine(
            self.coverage,
            np.column_stack([np.diag(step), start]),
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )

    def _corners(self, width: int, height: int) -> list[int]:
        return [
            round(share * side)
            for share, side in zip(self.window, (width, height) * 2, strict=True)
        ]

    def mask(self, width: int, height: int) -> np.ndarray:
        """(height, width) of 0 and 1 over the whole picture."""
        left, top, right, bottom = self._corners(width, height)
        mask = np.zeros((height, width), np.uint8)
        size = (right - left, bottom - top)
        if min(size) > 0:
            mask[top:bottom, left:right] = cv2.resize(self.coverage, size) > 127
        return mask

    def pixel_box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """x, y, width and height around `mask`, for far less than it costs to draw that."""
        left, top, right, bottom = self._corners(width, height)

        def extent(axis: int, length: int) -> tuple[int, int]:
            profile = cv2.resize(self.coverage.max(axis=axis)[None], (max(length, 1), 1))
            start, _, size, _ = cv2.boundingRect((profile > 127).view(np.uint8))
            return start, size

        (x, wide), (y, tall) = extent(0, right - left), extent(1, bottom - top)
        return left + x, top + y, wide, tall
