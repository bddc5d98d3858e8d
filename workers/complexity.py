"""Design complexity: the mean local entropy of a garment's grey levels, in bits."""

import cv2
import numpy as np

RADIUS = 3
DISK = [
    (y, x)
    for y in range(2 * RADIUS + 1)
    for x in range(2 * RADIUS + 1)
    if (y - RADIUS) ** 2 + (x - RADIUS) ** 2 <= RADIUS**2
]
MAX_BITS = float(np.log2(len(DISK)))
OUTSIDE = -1


def local_entropy(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each pixel in `mask`. Those outside it count as no one's neighbour."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.int16)
    levels = np.pad(np.where(mask, grey, OUTSIDE), RADIUS, constant_values=OUTSIDE)
    width = levels.shape[1]
    rows, columns = np.nonzero(mask)
    offsets = np.array([[y * width + x] for y, x in DISK])
    neighbours = levels.ravel().take(offsets + (rows * width + columns))  # (disk, pixels)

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
    return max(0.0, float(local_entropy(pixels, mask).mean()))
