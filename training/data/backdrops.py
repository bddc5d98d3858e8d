"""What a cut-out garment is put in front of: lit paper with shadows, or another photo's room."""

import cv2
import numpy as np
from numpy.random import Generator

from hangtag.training.data.samples import Sample

NARROWEST_ROOM = 24  # pixels of a photo beside its subject; less would tile into stripes


def paper_colour(rng: Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.55:
        return rng.normal(rng.uniform(205, 252), 3, 3)
    if choice < 0.75:
        return rng.normal(rng.uniform(120, 205), 3, 3)
    if choice < 0.9:  # the beiges of boutiques, which are near to skin
        return np.asarray(rng.uniform(190, 245) - np.array([0, 14, 28]) * rng.uniform(0.3, 2))
    return rng.uniform(20, 245, 3)


def lighting(side: int, rng: Generator) -> np.ndarray:
    """Uneven light, and at times a gradient, a vignette, or a wall that meets the floor."""
    patches = rng.normal(1, rng.uniform(0, 0.06), (3, 3)).astype(np.float32)
    light: np.ndarray = cv2.resize(patches, (side, side), interpolation=cv2.INTER_CUBIC)
    x, y = (axis := np.linspace(-1, 1, side, dtype=np.float32))[None], axis[:, None]
    if rng.random() < 0.35:
        light += rng.normal(0, 0.06) * x + rng.normal(0, 0.12) * y
    if rng.random() < 0.25:
        light -= rng.uniform(0, 0.22) * (x**2 + (y - rng.uniform(-0.4, 0.2)) ** 2)
    if rng.random() < 0.2:
        light += rng.normal(0, 0.05) * np.tanh((y - rng.uniform(0.3, 0.9)) * rng.uniform(5, 80))
    return light


def shadow(subject: np.ndarray, rng: Generator) -> np.ndarray:
    """Close around the subject, or cast some way to its side."""
    reach = len(subject) * np.array([rng.choice([0.03, 0.12]), 0.04])
    shift = np.column_stack([np.eye(2), rng.uniform(-1, 1, 2) * reach])
    cast = cv2.warpAffine(subject.astype(np.float32), shift, subject.shape)
    softness = (int(rng.integers(3, 25)),) * 2
    return np.asarray(cv2.blur(cv2.blur(cast, softness), softness) * max(0, rng.uniform(-0.2, 0.4)))


def backdrop(subject: np.ndarray, rng: Generator, colour: np.ndarray | None = None) -> np.ndarray:
    if colour is None and rng.random() < 0.3:
        return np.full((*subject.shape, 3), 255, np.float32)
    lit = lighting(len(subject), rng) * (1 - shadow(subject, rng))
    colour = paper_colour(rng) if colour is None else colour
    return np.asarray(lit[..., None] * colour.astype(np.float32), np.float32)


def room(donor: Sample, side: int, rng: Generator) -> np.ndarray | None:
    """What is to the left and right of the donor's subject, put side by side."""
    x, _, width, _ = cv2.boundingRect(donor.subject)
    rest = np.hstack([donor.pixels[:, : max(x - 2, 0)], donor.pixels[:, x + width + 2 :]])
    if not donor.whole_subject or rest.shape[1] < NARROWEST_ROOM:
        return None
    tall = int(len(rest) * rng.uniform(0.5, 1))
    rest = rest[(top := int(rng.integers(len(rest) - tall + 1))) : top + tall]
    rest = cv2.copyMakeBorder(rest, 0, 0, 0, max(0, tall // 2 - rest.shape[1]), cv2.BORDER_REFLECT)
    return cv2.resize(rest, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
