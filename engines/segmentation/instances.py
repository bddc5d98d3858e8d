"""Turns the segmenter's maps into figures, and each figure into its garments."""

from dataclasses import dataclass

import cv2
import numpy as np

from hangtag.engines.segmentation.labels import GARMENT_PARTS, SEAM, PartLabel
from hangtag.engines.segmentation.regions import Box, Region

CLOTH = slice(min(GARMENT_PARTS), max(GARMENT_PARTS) + 1)
# Belts and straps count as background, but never surely, and must not cut a figure in two.
SURE_BACKGROUND = 0.85
NARROWEST_BELT = 0.08  # of the map; narrower doubt is a bridge between two figures of a mosaic
# The rest trade a split garment against a merged one, and were set on the training photos' errors.
SMALLEST_FIGURE = 0.15  # of the largest one's cloth
SEAM_ABOVE = 0.4  # pieces whose shared edge is less of a seam than this are one garment
CUT_ABOVE = 0.3  # a seam that may part two garments of one kind
RIVAL_SHARE = 0.15  # of the largest, for a garment that touches another of its kind
SMALLEST_SHARE = 0.1  # of the largest garment; less is a collar or cuff peeping out
WORN_ABOVE = 0.01  # the share of a figure that is skin or hair
SPECK_SHARE = 0.03  # of a garment's largest piece
HEM_ABOVE = 0.4  # the mean seam along a row
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Maps:
    parts: np.ndarray  # (parts, side, side) probabilities
    seam: np.ndarray  # (side, side) probability
    cloth: np.ndarray  # (side, side) probability

    @classmethod
    def of(cls, logits: np.ndarray) -> Maps:
        probabilities = np.exp(logits[:SEAM] - logits[:SEAM].max(axis=0))
        probabilities /= probabilities.sum(axis=0)
        return cls(
            probabilities, 0.5 + 0.5 * np.tanh(logits[SEAM] / 2), probabilities[CLOTH].sum(axis=0)
        )

    def figures(self) -> list[np.ndarray]:
        """The mask of each person or lone garment, largest first."""
        background = self.parts[PartLabel.BACKGROUND]
        belt = np.ones((1, int(NARROWEST_BELT * len(background)) | 1), np.uint8)
        doubtful = (background < SURE_BACKGROUND).view(np.uint8)
        solid = cv2.morphologyEx(doubtful, cv2.MORPH_OPEN, belt) | (background < 0.5)
        _, labels = cv2.connectedComponents(solid, connectivity=4)
        sizes = np.bincount(labels[self.cloth > 0.5], minlength=1)
        large = np.count_nonzero(sizes > SMALLEST_FIGURE * sizes.max())
        return [labels == label for label in np.argsort(-sizes, kind="stable")[:large]]

    def doubt(self) -> float:
        """The share of the cloth that is likely to be given the wrong part."""
        return float(1 - self.parts[CLOTH].max(axis=0).sum() / (self.cloth.sum() + 1e-6))


def pieces_of(likeliest: np.ndarray, cloth: np.ndarray) -> np.ndarray:
    """Numbers from 1 each connected patch of cloth that has one likeliest part."""
    pieces, count = np.zeros(cloth.shape, np.int32), 0
    for part in np.flatnonzero(np.bincount(likeliest[cloth])):
        patch = cloth & (likeliest == part)
        found, labels = cv2.connectedComponents(patch.view(np.uint8), connectivity=4)
        pieces[patch] = labels[patch] + count
        count += found - 1
    return pieces


def join_seamless(pieces: np.ndarray, seam: np.ndarray) -> np.ndarray:
    """Mends garments that the network split because it could not decide how they are worn."""
    edges: dict[tuple[int, int], np.ndarray] = {}  # summed seam, and length
    for labels, strength in ((pieces, seam), (pieces.T, seam.T)):
        upper, lower = labels[:-1], labels[1:]
        meet = (upper != lower) & (upper > 0) & (lower > 0)
        pairs = np.sort([upper[meet], lower[meet]], axis=0).T.tolist()
        for (low, high), value in zip(pairs, strength[1:][meet].tolist(), strict=True):
            edges[low, high] = edges.get((low, high), 0) + np.array([value, 1])
    owner = np.arange(pieces.max() + 1)
    while edges:
        kept, gone = min(edges, key=lambda pair: edges[pair][0] / edges[pair][1])
        total, length = edges.pop((kept, gone))
        if total / length > SEAM_ABOVE:
            break
        owner[owner == gone] = kept
        for pair in [pair for pair in edges if gone in pair]:
            low, high = sorted((kept, sum(pair) - gone))
            edges[low, high] = edges.get((low, high), 0) + edges.pop(pair)
    joined: np.ndarray = owner[pieces]
    return joined


def without_strays(inside: np.ndarray, seam: np.ndarray, part: PartLabel) -> np.ndarray:
    """Drops specks, and the hem of a top that the frame cuts off above trousers or a skirt."""
    widths = inside.sum(axis=1)
    if part in (PartLabel.BOTTOM, PartLabel.SKIRT) and widths[:3].any():
        upper = slice(0, np.flatnonzero(widths)[-1] // 3 + 1)
        crossing = (seam * inside)[upper].sum(axis=1) / np.maximum(widths[upper], widths.max() / 3)
        if crossing.max() > HEM_ABOVE:
            inside = inside & (np.arange(len(inside)) >= crossing.argmax())[:, None]
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inside.astype(np.uint8))
    sizes = stats[:, cv2.CC_STAT_AREA]
    return np.asarray(inside & (sizes >= SPECK_SHARE * sizes[1:].max()).take(np.asarray(labels)))


def rivals_in(inside: np.ndarray, cloth: np.ndarray, seam: np.ndarray) -> list[np.ndarray]:
    """Cuts garments of one kind apart where they touch, as in a multipack."""
    # Near other cloth the seam is with that, and says nothing of this garment's own pieces.
    near_other = cv2.dilate((cloth & ~inside).view(np.uint8), SQUARE, iterations=3) > 0
    cuts = inside & (seam > CUT_ABOVE) & ~near_other
    if np.count_nonzero(cuts) < len(cuts) / 2:
        return [inside]
    between = cv2.dilate(cuts.view(np.uint8), SQUARE, iterations=3) > 0
    cores = inside & ~(between & (seam > CUT_ABOVE / 2))
    _, labels, _, centres = cv2.connectedComponentsWithStats(cores.view(np.uint8), connectivity=4)
    sizes = np.bincount(labels[cores], minlength=1)
    large = np.flatnonzero(sizes > RIVAL_SHARE * sizes.max())
    if len(large) < 2 or len(large) <= whole_pieces(inside):
        return [inside]
    across, down = np.ptp(centres[large], axis=0)
    if across < 0.4 * down:  # one above the other: a hem, a waistband or a block of colour
        return [inside]
    distances = [cv2.distanceTransform((labels != n).view(np.uint8), cv2.DIST_L2, 3) for n in large]
    nearest = np.argmin(distances, axis=0)
    return [inside & (nearest == index) for index in range(len(large))]


def whole_pieces(inside: np.ndarray) -> int:
    sizes = cv2.connectedComponentsWithStats(inside.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int(np.count_nonzero(sizes > RIVAL_SHARE * sizes.max()))


def heads_in(maps: Maps, body: np.ndarray) -> int:
    _, labels = cv2.connectedComponents(body.view(np.uint8))
    hair = body & (maps.parts[PartLabel.HAIR] > maps.parts[PartLabel.SKIN])
    sizes = np.bincount(labels[hair], minlength=1)
    return int(np.count_nonzero(sizes > 0.4 * sizes.max()))


def garments_of(maps: Maps, figure: np.ndarray, window: Box, number: int = 0) -> list[Region]:
    """Largest first."""
    cloth = (maps.cloth > 0.5) & figure
    if not cloth.any():
        return []
    probabilities = maps.parts[CLOTH][:, cloth]
    likeliest = np.zeros(cloth.shape, np.uint8)
    likeliest[cloth] = probabilities.argmax(axis=0)
    pieces = pieces_of(likeliest, cloth)
    if pieces.max() > 1:
        pieces = join_seamless(pieces, maps.seam)

    # A jacket's two fronts are separate pieces, but one figure wears one garment of each part.
    numbers = pieces[cloth]
    part_of = np.argmax([np.bincount(numbers, plane) for plane in probabilities], axis=0).take(
        pieces
    )
    sizes = np.bincount(part_of[cloth])
    unclaimed = maps.cloth <= 0.5
    body = figure & (maps.parts[PartLabel.SKIN] + maps.parts[PartLabel.HAIR] > 0.5)
    worn = bool(np.count_nonzero(body) > WORN_ABOVE * np.count_nonzero(figure))
    regions = []
    for index in np.flatnonzero(sizes >= SMALLEST_SHARE * sizes.max()):
        alike = cloth & (part_of == index)
        rivals = rivals_in(alike, cloth, maps.seam)
        # Seams within one person's garment are lapels, pockets and legs that cross.
        for found in [alike] if rivals[1:] and worn and heads_in(maps, body) < 2 else rivals:
            inside = without_strays(found, maps.seam, GARMENT_PARTS[index])
            # The fringe keeps its probability, so that the outline stays smooth when enlarged.
            fringe = (cv2.dilate(inside.view(np.uint8), SQUARE) > 0) & unclaimed
            coverage = cv2.convertScaleAbs(maps.cloth * (inside | fringe), alpha=255)
            parts = probabilities @ inside[cloth].astype(np.float32)
            regions.append(Region(coverage, window, parts / parts.sum(), number, worn=worn))
    return sorted(regions, key=lambda region: -region.area)
