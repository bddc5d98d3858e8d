"""The segmentation and skin engine: pictures in, one region for each garment out."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hangtag.engines.cpu import Network
from hangtag.engines.parts import GARMENT_PARTS, SEAM, SEGMENTER_SIDE, TOWER_REGIONS, Part
from hangtag.engines.regions import WHOLE_PICTURE, Box, Region, area, bounds, cut, padded

CLOTH = slice(min(GARMENT_PARTS), max(GARMENT_PARTS) + 1)
MAP_SIDE = SEGMENTER_SIDE // 2
MAX_GARMENTS = TOWER_REGIONS - 1
ZOOM_BELOW = 0.45  # a subject with less of the photo than this gets a second, closer look
SEAM_ABOVE = 0.3  # pieces whose shared edge is less of a seam than this are one garment
SMALLEST_SHARE = 0.07  # of the largest garment; less is a collar or cuff peeping out
SPECK_SHARE = 0.03  # of a garment's largest piece
HEM_ABOVE = 0.4  # the mean seam along a row
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Maps:
    parts: np.ndarray  # (parts, side, side) probabilities
    seam: np.ndarray  # (side, side) probability

    @classmethod
    def of(cls, logits: np.ndarray, side: int) -> "Maps":
        planes = np.stack([cv2.resize(plane, (side, side)) for plane in logits])
        odds = np.exp(planes[:SEAM] - planes[:SEAM].max(axis=0))
        return cls(odds / odds.sum(axis=0), 0.5 + 0.5 * np.tanh(planes[SEAM] / 2))

    def figures(self) -> np.ndarray:
        """Numbers each person or lone garment from 1; specks and the background are 0."""
        solid = (self.parts[Part.BACKGROUND] < 0.5).astype(np.uint8)
        # Belts and straps count as background, and must not cut a figure in two.
        gaps = np.ones((len(solid) // 14 | 1, 3), np.uint8)
        _, labels = cv2.connectedComponents(cv2.morphologyEx(solid, cv2.MORPH_CLOSE, gaps))
        sizes = np.bincount(labels.ravel())
        sizes[0] = 0
        return np.where(sizes.take(labels.astype(np.intp)) > 0.1 * sizes.max(), labels, 0)


def pieces_of(maps: Maps, cloth: np.ndarray) -> np.ndarray:
    """Numbers from 1 each connected patch of cloth that has one likeliest part."""
    likeliest = maps.parts[CLOTH].argmax(axis=0)
    pieces = np.zeros(cloth.shape, np.int32)
    for part in np.flatnonzero(np.bincount(likeliest[cloth])):
        patch = cloth & (likeliest == part)
        _, labels = cv2.connectedComponents(patch.astype(np.uint8), connectivity=4)
        pieces[patch] = labels[patch] + pieces.max()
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


def without_strays(inside: np.ndarray, seam: np.ndarray, part: Part) -> np.ndarray:
    """Drops specks, and the hem of a top that the frame cuts off above trousers or a skirt."""
    widths = inside.sum(axis=1)
    if part in (Part.BOTTOM, Part.SKIRT) and widths[:3].any():
        upper = slice(0, np.flatnonzero(widths)[-1] // 3 + 1)
        crossing = (seam * inside)[upper].sum(axis=1) / np.maximum(widths[upper], widths.max() / 3)
        if crossing.max() > HEM_ABOVE:
            inside = inside & (np.arange(len(inside)) >= crossing.argmax())[:, None]
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inside.astype(np.uint8))
    sizes = stats[:, cv2.CC_STAT_AREA]
    return np.asarray(inside & (sizes >= SPECK_SHARE * sizes[1:].max()).take(labels))


def garments_of(maps: Maps, window: Box) -> list[Region]:
    """Largest first. With no cloth in sight, the whole picture is left to the classifier."""
    figures = maps.figures()
    cloth_odds = maps.parts[CLOTH].sum(axis=0)
    cloth = (cloth_odds > 0.5) & (figures > 0)
    if not cloth.any():
        any_part = np.full(len(GARMENT_PARTS), 1 / len(GARMENT_PARTS))
        return [Region(np.full(cloth.shape, 255, np.uint8), WHOLE_PICTURE, any_part)]
    pieces = join_seamless(pieces_of(maps, cloth), maps.seam)

    # A jacket's two fronts are separate pieces, but one figure wears one garment of each part.
    numbers, odds = pieces[cloth], maps.parts[CLOTH][:, cloth]
    part_of = np.argmax([np.bincount(numbers, plane) for plane in odds], axis=0)
    garment = np.where(cloth, figures * len(GARMENT_PARTS) + part_of[pieces], 0)
    sizes = np.bincount(garment[cloth])

    regions = []
    for number in np.argsort(-sizes, kind="stable")[:MAX_GARMENTS]:
        if sizes[number] < SMALLEST_SHARE * sizes.max():
            break
        part = GARMENT_PARTS[number % len(GARMENT_PARTS)]
        inside = without_strays(garment == number, maps.seam, part)
        # The fringe keeps its probability, so that the outline stays smooth when enlarged.
        fringe = (cv2.dilate(inside.astype(np.uint8), SQUARE) > 0) & (cloth_odds <= 0.5)
        coverage = np.rint(cloth_odds * (inside | fringe) * 255).astype(np.uint8)
        parts = maps.parts[CLOTH][:, inside].sum(axis=1)
        regions.append(Region(coverage, window, parts / parts.sum()))
    return regions


def closer_window(logits: np.ndarray) -> Box:
    figures = Maps.of(logits, logits.shape[-1]).figures()
    if not figures.any() or area(box := padded(bounds(figures > 0), 0.2, 0.08)) > ZOOM_BELOW:
        return WHOLE_PICTURE
    return box


class Segmenter:
    def __init__(self, network: Network) -> None:
        self.network = network

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[list[Region]]:
        def look(views: list[tuple[np.ndarray, Box]]) -> np.ndarray:
            return self.network(np.stack([cut(*view, SEGMENTER_SIDE) for view in views]))

        logits = look([(picture, WHOLE_PICTURE) for picture in pictures])
        windows = [closer_window(planes) for planes in logits]
        if small := [index for index, window in enumerate(windows) if window != WHOLE_PICTURE]:
            logits[small] = look([(pictures[index], windows[index]) for index in small])
        return [
            garments_of(Maps.of(planes, MAP_SIDE), window)
            for planes, window in zip(logits, windows, strict=True)
        ]
