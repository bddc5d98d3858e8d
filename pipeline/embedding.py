"""Makes the compact embedding from the tower's, and from the garment's colours."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from hangtag.pipeline.appearance.palette import cielab
from hangtag.shared.records import Color

MATRICES = files(__package__).joinpath("embedding.npz")  # made by tools/photo_matching.py


@cache
def matrices() -> dict[str, np.ndarray]:
    with MATRICES.open("rb") as file, np.load(file) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


def as_int8(vector: np.ndarray) -> bytes:
    return bytes(np.rint(vector * 127 / np.abs(vector).max(initial=1e-9)).astype(np.int8))


def projected(embedding: np.ndarray) -> bytes:
    """Without the directions in which two photos of one product differ."""
    return as_int8((embedding - matrices()["mean"]) @ matrices()["projection"])


def color_features(colors: Sequence[Color]) -> bytes:
    """Fourier features: the dot product of two is how near their colours are in CIELAB."""
    rgb = np.array([list(bytes.fromhex(color.hex[1:])) for color in colors])
    angles = cielab(rgb) @ matrices()["frequencies"]
    return as_int8([color.share for color in colors] @ np.hstack([np.cos(angles), np.sin(angles)]))
