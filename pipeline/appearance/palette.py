"""Finds the nearest colour name."""

from collections.abc import Mapping

import cv2
import numpy as np

from hangtag.shared.palette import PALETTE

HINT_REACH, CLEAR_MARGIN = 8, 3  # as distances between colours


_ENTRIES = [
    ((name, family), list(bytes.fromhex(value)))
    for family, names in PALETTE.items()
    for name, values in names.items()
    for value in values.split()
]


def perceptual(rgb: np.ndarray) -> np.ndarray:
    """CIELAB with chroma compressed: a faint tint changes a name, and more of it does not."""
    lab = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    chroma = np.hypot(lab[:, 1:2], lab[:, 2:]) + 1e-6
    return np.hstack([0.7 * lab[:, :1], lab[:, 1:] * np.log1p(0.045 * chroma) / (0.03 * chroma)])


_POINTS = perceptual(np.array([rgb for _, rgb in _ENTRIES]))
_FAMILIES = np.array([family for (_, family), _ in _ENTRIES])


def distances(rgb: np.ndarray) -> np.ndarray:
    """From each of (n, 3) colours to each entry."""
    return np.asarray(np.linalg.norm(perceptual(rgb)[:, None] - _POINTS, axis=2))


def nearest(rgb: np.ndarray, hints: Mapping[str, float] = {}) -> list[tuple[str, str]]:
    """The name and family of each of (n, 3) colours.

    Pixels cannot tell white in shadow from grey, or dark denim from black. `hints` settle that.
    """
    pull = sum(
        HINT_REACH * strength * np.equal(_FAMILIES, name) for name, strength in hints.items()
    )
    return [_ENTRIES[index][0] for index in (distances(rgb) - pull).argmin(axis=1)]


def clear_share(rgb: np.ndarray, shares: np.ndarray) -> float:
    """The largest share of the colours that is plainly of one family."""
    each = distances(rgb)
    families = _FAMILIES[each.argmin(axis=1)]
    other = np.where(families[:, None] == _FAMILIES, np.inf, each).min(axis=1)
    clear = shares * (other - each.min(axis=1) > CLEAR_MARGIN)
    return float(((families[:, None] == families) @ clear).max())
