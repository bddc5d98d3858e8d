"""Evenly spread samples of a garment's pixels."""

import numpy as np

# Steps of the golden ratio never fall in time with stripes or checks, as a fixed stride can.
_SHARES = np.arange(1, 2049) * 0.6180339887498949 % 1


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` indices below `count`, one from each equal stretch."""
    if count <= most:
        return np.arange(count)
    return ((np.arange(most) + _SHARES[:most]) * (count / most)).astype(np.intp)
