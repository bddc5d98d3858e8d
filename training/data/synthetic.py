"""Draws the segmenter's training pictures: single photos, mosaics, multipacks and non-garments."""

import string
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.training.data.augment import (
    Textures,
    any_of,
    augment,
    blend,
    expose,
    frame,
    restyle,
)
from hangtag.training.data.backdrops import backdrop
from hangtag.training.data.samples import UNSURE, Sample, bits

# Shares of the pictures. They are small, as most shop photos are none of these.
MOSAICS, MULTIPACKS, ACCESSORIES, PLACEHOLDERS, LETTERBOXES = 0.07, 0.06, 0.025, 0.01, 0.06
DONORS = 500  # of each dataset, kept in memory
SMALLEST_ACCESSORY = 1500  # pixels


def empty(pixels: np.ndarray) -> Sample:
    nothing = np.zeros(pixels.shape[:2], np.uint8)
    return Sample(pixels, nothing + bits(PartLabel.BACKGROUND), nothing, nothing.copy())


def rescaled(sample: Sample, width: int, height: int) -> Sample:
    labels = (sample.allowed, sample.garments, sample.subject)
    return Sample(
        cv2.resize(sample.pixels, (width, height), interpolation=cv2.INTER_AREA),
        *(
            cv2.resize(one, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            for one in labels
        ),
    )


def paste(scene: Sample, piece: Sample, x: int, y: int, cut_out: bool) -> None:
    """The piece's garments get numbers of their own, so that a seam parts them from the rest."""
    height, width = piece.subject.shape
    place = np.s_[y : y + height, x : x + width]
    where = piece.subject > 0 if cut_out else np.ones((height, width), bool)
    known = (piece.garments > 0) & (piece.garments < UNSURE)
    first = scene.garments[scene.garments < UNSURE].max(initial=0) + 1
    numbers = piece.garments.copy()
    numbers[known] = np.unique(numbers[known], return_inverse=True)[1] + first
    scene.pixels[place] = blend(scene.pixels[place], piece.pixels, where)
    scene.allowed[place][where] = piece.allowed[where]
    scene.garments[place][where] = numbers[where]
    scene.subject[place][where] = piece.subject[where]


def cropped(sample: Sample, margin: int = 0) -> Sample:
    x, y, width, height = cv2.boundingRect(sample.subject)
    place = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
    planes = (sample.pixels, sample.allowed, sample.garments, sample.subject)
    return Sample(*(plane[place] for plane in planes))


def accessory_of(outfit: Sample) -> Sample | None:
    """The largest thing carried or worn that is no garment: most often a bag."""
    others = ((outfit.allowed == bits(PartLabel.BACKGROUND)) & (outfit.subject > 0)).astype(
        np.uint8
    )
    count, labels, stats, _ = cv2.connectedComponentsWithStats(others)
    if count < 2 or (sizes := stats[1:, cv2.CC_STAT_AREA]).max() < SMALLEST_ACCESSORY:
        return None
    subject = (labels == sizes.argmax() + 1).astype(np.uint8)
    return cropped(replace(empty(outfit.pixels), subject=subject), margin=4)


def placeholder(side: int, rng: Generator) -> Sample:
    """Words and an icon, as shops show when they have no photo."""
    paper = backdrop(np.zeros((side, side), np.uint8), rng)
    pixels = np.clip(paper, 0, 255).astype(np.uint8)
    ink = rng.normal(rng.uniform(60, 210), 6, 3).tolist()
    centre, reach = rng.normal(side / 2, side / 20, 2).astype(int), int(rng.integers(15, side // 3))
    thickness = int(rng.choice([-1, 2, 5]))
    if rng.random() < 0.6:
        cv2.rectangle(pixels, (centre - reach).tolist(), (centre + reach).tolist(), ink, thickness)
        cv2.circle(pixels, centre.tolist(), reach // 2, pixels[0, 0].tolist(), 3, cv2.LINE_AA)
    for _ in range(rng.integers(0, 5)):
        words = "".join(rng.choice(list(string.ascii_letters + " " * 9), rng.integers(5, 18)))
        start = int(rng.integers(side // 3)), int(rng.integers(side))
        cv2.putText(pixels, words, start, 0, rng.uniform(0.4, 1.2), ink, 2, cv2.LINE_AA)
    return empty(pixels)


class SyntheticImages:
    """Draws on each dataset equally often."""

    def __init__(self, datasets: Sequence[Sequence[Sample]]) -> None:
        self.datasets = datasets
        self.textures = Textures.of(
            [
                dataset[index]
                for dataset in {id(dataset): dataset for dataset in datasets}.values()
                for index in range(0, len(dataset), len(dataset) // DONORS + 1)
            ]
        )
        self.accessories = list(filter(None, map(accessory_of, self.textures.outfits)))

    def photo(self, rng: Generator) -> Sample:
        return any_of(self.datasets[int(rng.integers(len(self.datasets)))], rng)

    def mosaic(self, side: int, rng: Generator) -> Sample:
        columns = int(rng.choice([2, 3, 4, 5], p=[0.35, 0.3, 0.25, 0.1]))
        rows = int(rng.integers(max(1, columns - 2), min(columns, 4) + 1))
        width, height = side // columns, side // rows
        scene = empty(np.full((side, side, 3), 255, np.float32))
        blanks = int(rng.integers(columns)) * (rng.random() < 0.6)  # the last row is often short
        for row, column in list(np.ndindex(rows, columns))[: rows * columns - blanks]:
            original = any_of(self.textures.flats, rng) if rng.random() < 0.4 else self.photo(rng)
            tile = augment(original, side // 2, rng, self.textures)
            paste(scene, rescaled(tile, width, height), column * width, row * height, cut_out=False)
        return replace(scene, pixels=np.clip(scene.pixels, 0, 255).astype(np.uint8))

    def letterbox(self, side: int, rng: Generator) -> Sample:
        """A photo padded to another shape. Without these, a blank band is taken for cloth."""
        shares = rng.permutation([rng.uniform(0.55, 0.95), float(rng.choice([1, 1, 0.85]))])
        width, height = (side * shares).astype(int).tolist()
        padding = 255 if rng.random() < 0.75 else rng.choice([0, 128, 240])
        scene = empty(np.full((side, side, 3), padding, np.float32))
        piece = rescaled(augment(self.photo(rng), side, rng, self.textures), width, height)
        place = rng.choice([0, 0.5, 0.5, 1])
        paste(scene, piece, int((side - width) * place), int((side - height) * place), False)
        return replace(scene, pixels=np.clip(scene.pixels, 0, 255).astype(np.uint8))

    def multipack(self, side: int, rng: Generator) -> Sample:
        """Two to four garments or figures in a row, most of them overlapping."""
        donors = self.textures.flats if rng.random() < 0.75 else self.textures.outfits
        count, original = int(rng.choice([2, 3, 4], p=[0.45, 0.4, 0.15])), any_of(donors, rng)
        stride = rng.uniform(0.7 if original.worn else 0.3, 1.05)
        span, tall = side * rng.uniform(0.8, 0.98), int(side * rng.uniform(0.5, 0.9))
        wide = int(span / (1 + stride * (count - 1)))
        tall = min(tall, int(wide * (3.5 if original.worn else 2)))
        drop = rng.uniform(0, 0.9) * (side - tall) / (count - 1) * (rng.random() < 0.5)
        left, top = (side - span) / 2, (side - tall - drop * (count - 1)) / 2
        scene = empty(backdrop(np.zeros((side, side), np.uint8), rng))
        for index in rng.permutation(count) if rng.random() < 0.3 else range(count):
            original = original if rng.random() < 0.6 else any_of(donors, rng)
            piece = restyle(
                rescaled(cropped(original), side, side), rng, self.textures, False, False
            )
            x, y = int(left + index * stride * wide), int(top + index * drop)
            paste(scene, rescaled(piece, wide, tall), x, y, cut_out=True)
        return replace(scene, pixels=expose(scene.pixels, rng))

    def draw(self, side: int, rng: Generator) -> Sample:
        kind = np.searchsorted(
            np.cumsum([MOSAICS, MULTIPACKS, ACCESSORIES, PLACEHOLDERS, LETTERBOXES]), rng.random()
        )
        if kind == 0:
            return self.mosaic(side, rng)
        if kind == 1:
            return self.multipack(side, rng)
        if kind == 2 and self.accessories:
            sample = frame(any_of(self.accessories, rng), side, rng, worn=False)
            sample = restyle(sample, rng, self.textures, worn=False, on_paper=True)
            return replace(sample, pixels=expose(sample.pixels, rng))
        if kind == 3:
            return placeholder(side, rng)
        if kind == 4:
            return self.letterbox(side, rng)
        return augment(self.photo(rng), side, rng, self.textures)
