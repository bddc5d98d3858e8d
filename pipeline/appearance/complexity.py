"""Design complexity: the mean local entropy of a garment's grey levels, in bits."""

import cv2
import numpy as np

from hangtag.pipeline.appearance.sampling import spread

RADIUS = 3  # in an 88-pixel crop, that spans a stripe or a motif and not a whole panel
DISK = [
    (y, x)
    for y in range(2 * RADIUS + 1)
    for x in range(2 * RADIUS + 1)
    if (y - RADIUS) ** 2 + (x - RADIUS) ** 2 <= RADIUS**2
]
MAX_BITS = float(np.log2(len(DISK)))
OUTSIDE = -1
SAMPLE = 1000  # pixels; their mean is within 0.03 bits of that of all


def local_entropy(pixels: np.ndarray, mask: np.ndarray, most: int | None = None) -> np.ndarray:
    """For each pixel in `mask`, or a sample of `most`. Those outside are no one's neighbour."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.int16)
    width = mask.shape[1] + 2 * RADIUS
    levels = np.full((len(mask) + 2 * RADIUS, width), OUTSIDE, np.int16)
    np.copyto(levels[RADIUS:-RADIUS, RADIUS:-RADIUS], grey, where=mask)
    corners = np.flatnonzero(levels != OUTSIDE) - RADIUS * (width + 1)
    corners = corners[spread(len(corners), most)] if most else corners
    offsets = np.array([[y * width + x] for y, x in DISK])
    neighbours = levels.ravel().take(offsets + corners)  # (disk, pixels)

    # With n neighbours, of which c share each one's level, entropy is log n - mean(log c).
    # Counting equal pairs is far quicker than a histogram for every pixel.
    alike = np.ones(neighbours.shape, np.uint8)
    for shift in range(1, len(DISK)):
        same = (neighbours[shift:] == neighbours[:-shift]).view(np.uint8)
        alike[shift:] += same
        alike[:-shift] += same
    outside = neighbours == OUTSIDE
    alike[outside] = 1
    count = len(DISK) - outside.sum(axis=0)
    entropy = np.log2(count) - np.log2(alike.prod(axis=0, dtype=np.float64)) / count
    return np.asarray(entropy)


def complexity(pixels: np.ndarray, mask: np.ndarray) -> float:
    return max(0.0, float(local_entropy(pixels, mask, SAMPLE).mean()))
