"""Makes the training photos look like those of shops that we have no photos of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.training.data.backdrops import backdrop, room
from hangtag.training.data.samples import UNSURE, Sample, bits

SKIN_LIKE = [(232, 196, 176), (222, 184, 150), (240, 214, 205), (196, 150, 116), (150, 104, 76)]


@dataclass(frozen=True)
class Textures:
    """The photos that lend prints and fabrics to others."""

    outfits: Sequence[Sample]
    flats: Sequence[Sample]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Textures:
        clothed = [sample for sample in samples if sample.garments.any()] or samples
        return cls(
            [sample for sample in clothed if sample.worn] or clothed,
            [sample for sample in clothed if not sample.worn] or clothed,
        )


def any_of(samples: Sequence[Sample], rng: Generator) -> Sample:
    return samples[int(rng.integers(len(samples)))]


def frame(sample: Sample, side: int, rng: Generator, worn: bool) -> Sample:
    """Crops as a shop might: the whole photo, the figure, half of it, or a close-up."""
    height, width = sample.subject.shape
    x, y, box_width, box_height = cv2.boundingRect(sample.subject)
    if not box_width:
        box_width, box_height = width, height
    centre_x, centre_y = x + box_width / 2, y + box_height / 2
    full_length = worn and box_height > 2.2 * box_width
    choice = rng.random()
    if choice < 0.2:
        centre_x, centre_y, tall = width / 2, height / 2, height * rng.uniform(0.9, 1.15)
        wide = tall * width / height * rng.uniform(0.9, 1.25)
    elif full_length and choice < 0.62:
        tall = box_height * rng.uniform(0.45, 0.72)
        from_top = rng.uniform(-0.05, 0.13) if choice < 0.5 else rng.uniform(0.3, 0.48)
        centre_y = y + from_top * box_height + tall / 2
        wide = tall * rng.uniform(0.62, 1.05)
    elif choice > 0.95:
        tall = box_height * rng.uniform(0.25, 0.6)
        centre_y += rng.uniform(-0.25, 0.2) * box_height
        wide = tall * rng.uniform(0.7, 1)
    else:
        tall = box_height * rng.uniform(0.85 if worn else 1, 1.25 if worn else 1.6)
        wide = max(box_width * rng.uniform(1.05, 1.6), tall * rng.uniform(0.4, 0.9))
    centre = np.array([centre_x, centre_y]) + rng.normal(0, 0.03, 2) * (wide, tall)

    angle = np.radians(rng.uniform(-20, 20) if rng.random() < 0.15 else rng.normal(0, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = np.diag([side / wide * rng.choice([-1, 1]), side / tall]) @ turn
    matrix = np.column_stack([linear, side / 2 - linear @ centre])

    def warp(plane: np.ndarray, method: int) -> np.ndarray:
        return cv2.warpAffine(
            plane, matrix, (side, side), flags=method, borderMode=cv2.BORDER_REPLICATE
        )

    pixels = cv2.GaussianBlur(sample.pixels, (3, 3), 0.6) if tall > 1.5 * side else sample.pixels
    labels = (sample.allowed, sample.garments, sample.subject)
    return Sample(
        warp(pixels, cv2.INTER_LINEAR), *(warp(plane, cv2.INTER_NEAREST) for plane in labels)
    )


def blend(under: np.ndarray, over: np.ndarray, where: np.ndarray) -> np.ndarray:
    weight = cv2.GaussianBlur(where.astype(np.float32), (3, 3), 0.6)
    return cv2.blendLinear(over.astype(np.float32), under, weight, 1 - weight)


def cloth_colour(rng: Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.25:
        return rng.normal(rng.uniform(225, 250), 3, 3)
    if choice < 0.5:
        return rng.normal(rng.choice(SKIN_LIKE), 8, 3)
    if choice < 0.62:
        return rng.normal(rng.uniform(15, 60), 5, 3)
    return rng.uniform(20, 245, 3)


def fabric(flats: Sequence[Sample], side: int, rng: Generator) -> np.ndarray:
    """The middle of a real garment, tiled, which brings checks, stripes and prints."""
    donor = any_of(flats, rng)
    depth = cv2.distanceTransform((donor.garments > 0).astype(np.uint8), cv2.DIST_C, 3)
    _, reach, _, (x, y) = cv2.minMaxLoc(depth)
    half = max(2, min(int(reach) - 2, 80))
    tile = int(rng.integers(side // 5, side // 2))
    patch = cv2.getRectSubPix(donor.pixels, (2 * half, 2 * half), (x, y))
    patch = cv2.resize(patch, (tile, tile), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(patch, 0, side - tile, 0, side - tile, cv2.BORDER_REFLECT)


def redress(
    pixels: np.ndarray, sample: Sample, flats: Sequence[Sample], rng: Generator
) -> np.ndarray:
    """Gives garments other colours and fabrics while keeping their folds."""
    side = len(pixels)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) + 40
    for number in np.flatnonzero(np.bincount(sample.garments.ravel())[1:UNSURE]) + 1:
        region, choice = sample.garments == number, rng.random()
        if choice < 0.45:
            folds = 1 + (grey / grey[region].mean() - 1) * rng.uniform(0.25, 0.9)
            cloth = cloth_colour(rng) if choice < 0.3 else fabric(flats, side, rng)
            pixels = blend(pixels, folds[..., None] * cloth.astype(np.float32), region)
    return pixels


def add_print(pixels: np.ndarray, sample: Sample, picture: Sample, rng: Generator) -> np.ndarray:
    """Prints a picture on the chest: a printed face is not skin."""
    top = (sample.allowed == bits(PartLabel.TOP)).astype(np.uint8)
    _, reach, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.pad(top, 1), cv2.DIST_C, 3))
    half = int(reach * rng.uniform(0.5, 0.9)) - 1
    if half > 5:
        upper = picture.pixels[: int(len(picture.pixels) * rng.uniform(0.4, 1))]
        pixels[y - half : y + half, x - half : x + half] = cv2.resize(
            upper, (2 * half, 2 * half), interpolation=cv2.INTER_AREA
        )
    return pixels


def equalised(pixels: np.ndarray, limit: float) -> np.ndarray:
    """CLAHE on the lightness alone, so that colours keep their hue."""
    light, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    light = cv2.createCLAHE(limit, (4, 4)).apply(light)
    return cv2.cvtColor(cv2.merge([light, *chroma]), cv2.COLOR_YCrCb2RGB)


def expose(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Varies brightness, contrast and white balance, and adds a camera's blur or JPEG's blocks."""
    gain = rng.uniform(0.6, 1.4) if rng.random() < 0.4 else rng.uniform(0.95, 1.1)
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.2))
    curve = np.clip(levels * 255 * gain * rng.normal(1, 0.025, 3), 0, 255).astype(np.uint8)
    exposed = cv2.LUT(np.clip(pixels, 0, 255).astype(np.uint8), curve[:, None])
    if rng.random() < 0.08:
        exposed = equalised(exposed, rng.uniform(1, 3))
    if rng.random() < 0.15:
        exposed = cv2.GaussianBlur(exposed, (5, 5), rng.uniform(0.4, 1.1))
    if rng.random() < 0.1:  # a thumbnail, enlarged
        small = cv2.resize(exposed, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
        exposed = cv2.resize(small, exposed.shape[1::-1])
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        exposed = np.asarray(cv2.imdecode(cv2.imencode(".jpg", exposed, quality)[1], 1))
    return np.asarray(exposed)


def new_ground(
    pixels: np.ndarray, sample: Sample, textures: Textures, rng: Generator
) -> np.ndarray:
    """Another photo's surroundings, paper of nearly the garment's own colour, or any paper."""
    choice, cloth = rng.random(), sample.garments > 0
    if choice < 0.2:
        donor = any_of(textures.outfits if rng.random() < 0.7 else textures.flats, rng)
        if (scene := room(donor, len(pixels), rng)) is not None:
            return scene
    if choice > 0.85 and cloth.any():
        return backdrop(sample.subject, rng, np.median(pixels[cloth], axis=0) + rng.normal(8, 10))
    return backdrop(sample.subject, rng)


def restyle(
    sample: Sample, rng: Generator, textures: Textures, worn: bool, on_paper: bool
) -> Sample:
    pixels = redress(sample.pixels.astype(np.float32), sample, textures.flats, rng)
    if rng.random() < 0.15:
        pixels = add_print(pixels, sample, any_of(textures.outfits, rng), rng)
    if worn and rng.random() < 0.4:
        tone = rng.uniform(0.35, 1.2) ** np.array([0.9, 1.0, 1.05], np.float32)
        skin = (sample.allowed & bits(PartLabel.SKIN) > 0) & (sample.garments == 0)
        pixels = blend(pixels, pixels * tone, skin & (sample.subject > 0))
    if on_paper:
        # Masks are a little loose, and a rim of the old scene would give the edge away.
        inner = cv2.erode(
            sample.subject, np.ones((2, 2), np.uint8), anchor=rng.integers(0, 2, 2).tolist()
        )
        pixels = blend(new_ground(pixels, sample, textures, rng), pixels, inner)
    return replace(sample, pixels=np.clip(pixels, 0, 255).astype(np.uint8))


def augment(original: Sample, side: int, rng: Generator, textures: Textures) -> Sample:
    """A new square view of `original`."""
    sample = frame(original, side, rng, original.worn)
    on_paper = original.whole_subject and rng.random() < 0.55
    sample = restyle(sample, rng, textures, original.worn, on_paper)
    return replace(sample, pixels=expose(sample.pixels, rng))
