"""A garment's colours: K-means over its pixels, each centre named after the nearest colour."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from hangtag.pipeline.appearance.palette import nearest
from hangtag.pipeline.appearance.sampling import spread
from hangtag.shared.records import Color

# Centres that move by less than half a level no longer change a colour's name or hex.
STOP = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.5)
SAMPLE = 600  # pixels; finds the centres of all of them to within a level, as a rule


@dataclass
class Shade:
    name: str
    family: str
    rgb: np.ndarray
    share: float

    def absorb(self, other: Shade) -> None:
        total = self.share + other.share
        self.rgb = (self.rgb * self.share + other.rgb * other.share) / total
        self.share = total


def kmeans(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres of (n, 3) points and each one's share. The same points give the same answer."""
    if len(points) <= k:
        return points.astype(np.float32), np.full(len(points), 1 / len(points))
    cv2.setRNGSeed(0)  # each thread has a generator of its own
    points = points.astype(np.float32)
    sample = points.take(spread(len(points), SAMPLE), axis=0)
    _, _, centres = cv2.kmeans(sample, k, np.empty(0), STOP, 1, cv2.KMEANS_PP_CENTERS)
    # One last step over every point, so that shares and centres are of the whole garment.
    nearness = centres @ points.T - (centres**2).sum(axis=1, keepdims=True) / 2
    members = (nearness == nearness.max(axis=0)).astype(np.float32)
    members /= members.sum(axis=0)  # equal centres share their points
    counts = members.sum(axis=1)
    return members @ points / np.maximum(counts, 1e-6)[:, None], counts / len(points)


def by_share(shades: list[Shade]) -> list[Shade]:
    """Largest first, with the leading family's shades merged as far as it takes to lead."""
    shades = sorted(shades, key=lambda shade: -shade.share)
    leader = max(shades, key=lambda one: sum(s.share for s in shades if s.family == one.family))
    kin = [shade for shade in shades if shade.family == leader.family and shade is not leader]
    while kin and leader.share < shades[0].share:
        # It keeps its own name and value: the mean of navy and sky blue is not on the garment.
        leader.share += kin[0].share
        kin.pop(0).share = 0
    return [leader, *(shade for shade in shades if shade is not leader and shade.share > 0)]


def colors(
    pixels: np.ndarray, mask: np.ndarray, k: int, hints: Mapping[str, float] = {}
) -> list[Color]:
    centres, shares = kmeans(pixels.reshape(-1, 3).take(np.flatnonzero(mask), axis=0), k)
    shades: dict[str, Shade] = {}
    for (name, family), rgb, share in zip(nearest(centres, hints), centres, shares, strict=True):
        shade = Shade(name, family, rgb, float(share))
        if name in shades:
            shades[name].absorb(shade)
        elif share > 0:
            shades[name] = shade
    return [
        Color(s.name, s.family, f"#{np.rint(s.rgb).astype(np.uint8).tobytes().hex()}", share)
        for s in by_share(list(shades.values()))
        if (share := round(s.share, 3))
    ]
