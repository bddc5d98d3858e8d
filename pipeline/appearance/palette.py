"""Finds the nearest colour name."""

from collections.abc import Mapping

import numpy as np

from hangtag.shared.palette import PALETTE

HINT_REACH, CLEAR_MARGIN = 8, 3  # as distances between colours
# From linear sRGB, as shares of the white of D65.
_TO_XYZ = np.array(
    [[0.43395, 0.21267, 0.01776], [0.37622, 0.71516, 0.10948], [0.18983, 0.07217, 0.87276]]
)
_TO_LAB = np.array([[0, 500, 0], [116, -500, 200], [0, 0, -200]], float)

_ENTRIES = [
    ((name, family), list(bytes.fromhex(value)))
    for family, names in PALETTE.items()
    for name, values in names.items()
    for value in values.split()
]


def cielab(rgb: np.ndarray) -> np.ndarray:
    """Of (n, 3) sRGB colours. OpenCV would first fill tables, which is 6% of a short run."""
    shares = rgb / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    xyz = linear @ _TO_XYZ
    bent = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.asarray(bent @ _TO_LAB - (16, 0, 0))


def perceptual(rgb: np.ndarray) -> np.ndarray:
    """CIELAB with chroma compressed: a faint tint changes a name, and more of it does not."""
    lab = cielab(rgb)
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
