"""The segmentation and skin engine: pictures in, one region for each garment out."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hangtag.engines.backends.cpu import Network
from hangtag.engines.segmentation.instances import Maps, garments_of
from hangtag.engines.segmentation.labels import GARMENT_PARTS, PartLabel
from hangtag.engines.segmentation.regions import (
    WHOLE_PICTURE,
    Box,
    Region,
    area,
    bounds,
    cut,
    padded,
)
from hangtag.engines.shapes import SEGMENTER_SIDE, TOWER_REGIONS

MAP_SIDE = SEGMENTER_SIDE // 2
MAX_FIGURES = 24  # above any shop's mosaic; each costs a pass of both networks
MAX_GARMENTS = TOWER_REGIONS - 1  # of one figure
ZOOM_BELOW = 0.7  # a figure with less of the photo than this gets a second, closer pass
MIRROR_ABOVE = 0.32  # with more doubt than this, the mirror image is averaged in
SMALL_FIGURE_DOUBT = 4  # such a figure is often a layered outfit, which gains the most from that
ANY_PART = np.full(len(GARMENT_PARTS), 1 / len(GARMENT_PARTS))
# With no cloth in sight, the whole picture is left to the classifier.
EVERYTHING = Region(np.full((MAP_SIDE, MAP_SIDE), 255, np.uint8), WHOLE_PICTURE, ANY_PART)


@dataclass
class FigureLogits:
    """What the network made of one figure."""

    picture: int
    window: Box
    logits: np.ndarray
    # Where the figure was first seen, when it is one of several and neighbours may be in view.
    footprint: Region | None = None

    def maps(self) -> Maps:
        return Maps.of(np.stack([cv2.resize(plane, (MAP_SIDE, MAP_SIDE)) for plane in self.logits]))

    def doubt(self) -> float:
        closer = self.window != WHOLE_PICTURE
        return Maps.of(self.logits).doubt() * (SMALL_FIGURE_DOUBT if closer else 1)

    def own(self, maps: Maps) -> np.ndarray:
        """The mask of this figure."""
        masks = maps.figures()
        if self.footprint:
            first = self.footprint.within(self.window, MAP_SIDE) > 127
            near = cv2.dilate(first.view(np.uint8), np.ones((15, 15), np.uint8)) > 0
            masks = [near & one for one in masks if first[one].mean() > 0.4] or [first]
        return np.asarray(np.any(masks, axis=0))


def figures_in(picture: int, logits: np.ndarray) -> list[FigureLogits]:
    masks = Maps.of(logits).figures()[:MAX_FIGURES]
    figures = []
    for mask in masks:
        window = padded(bounds(mask), 0.16, 0.06)
        if len(masks) == 1:
            return [
                FigureLogits(
                    picture, WHOLE_PICTURE if area(window) > ZOOM_BELOW else window, logits
                )
            ]
        footprint = Region(mask.astype(np.uint8) * 255, WHOLE_PICTURE, ANY_PART)
        figures.append(FigureLogits(picture, window, logits, footprint))
    return figures


def outfits_of(figures: Sequence[FigureLogits], pictures: int) -> list[list[Region]]:
    """Each picture's garments, figure by figure."""
    outfits: list[list[Region]] = [[] for _ in range(pictures)]
    for number, figure in enumerate(figures):
        maps = figure.maps()
        found = garments_of(maps, figure.own(maps), figure.window, number)
        outfits[figure.picture] += found[:MAX_GARMENTS]
    return [garments or [EVERYTHING] for garments in outfits]


class Segmenter:
    def __init__(self, network: Network) -> None:
        self.network = network

    def figure_logits(
        self, pictures: Sequence[np.ndarray], mirror_above: float = MIRROR_ABOVE
    ) -> list[FigureLogits]:
        def views(figures: list[FigureLogits]) -> np.ndarray:
            return np.stack(
                [cut(pictures[one.picture], one.window, SEGMENTER_SIDE) for one in figures]
            )

        whole = np.stack([cut(picture, WHOLE_PICTURE, SEGMENTER_SIDE) for picture in pictures])
        figures = [
            figure for pair in enumerate(self.network(whole)) for figure in figures_in(*pair)
        ]
        if closer := [figure for figure in figures if figure.window != WHOLE_PICTURE]:
            for figure, logits in zip(closer, self.network(views(closer)), strict=True):
                figure.logits = logits
        if doubtful := [figure for figure in figures if figure.doubt() > mirror_above]:
            mirrored = self.network(np.ascontiguousarray(views(doubtful)[:, :, ::-1]))
            for figure, logits in zip(doubtful, mirrored, strict=True):
                figure.logits = (figure.logits + logits[..., ::-1]) / 2
        return figures

    def body(self, picture: np.ndarray) -> list[np.ndarray]:
        """Maps of skin and of hair over the whole picture."""
        logits = self.network(cut(picture, WHOLE_PICTURE, SEGMENTER_SIDE)[None])[0]
        return list(
            FigureLogits(0, WHOLE_PICTURE, logits).maps().parts[[PartLabel.SKIN, PartLabel.HAIR]]
        )

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[list[Region]]:
        return outfits_of(self.figure_logits(pictures), len(pictures))
