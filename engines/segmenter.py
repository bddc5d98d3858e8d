"""The segmentation and skin engine: pictures in, one region for each garment out."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hangtag.engines.cpu import Network
from hangtag.engines.outfits import Maps, garments_of
from hangtag.engines.parts import GARMENT_PARTS, SEGMENTER_SIDE, TOWER_REGIONS, Part
from hangtag.engines.regions import WHOLE_PICTURE, Box, Region, area, bounds, cut, padded

MAP_SIDE = SEGMENTER_SIDE // 2
MAX_FIGURES = 24
MAX_GARMENTS = TOWER_REGIONS - 1  # of one figure
ZOOM_BELOW = 0.7  # a figure with less of the photo than this gets a second, closer look
MIRROR_ABOVE = 0.32  # with more doubt than this, the mirror image is looked at too
SMALL_FIGURE_DOUBT = 4  # such a figure is often a layered outfit, which gains the most from that
ANY_PART = np.full(len(GARMENT_PARTS), 1 / len(GARMENT_PARTS))
# With no cloth in sight, the whole picture is left to the classifier.
EVERYTHING = Region(np.full((MAP_SIDE, MAP_SIDE), 255, np.uint8), WHOLE_PICTURE, ANY_PART)


@dataclass
class Look:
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
        """The mask of this look's figure."""
        figures = maps.figures()
        if self.footprint:
            first = self.footprint.within(self.window, MAP_SIDE) > 127
            near = cv2.dilate(first.view(np.uint8), np.ones((15, 15), np.uint8)) > 0
            figures = [near & one for one in figures if first[one].mean() > 0.4] or [first]
        return np.asarray(np.any(figures, axis=0))


def looks_at(picture: int, logits: np.ndarray) -> list[Look]:
    figures = Maps.of(logits).figures()[:MAX_FIGURES]
    looks = []
    for figure in figures:
        window = padded(bounds(figure), 0.16, 0.06)
        if len(figures) == 1:
            return [Look(picture, WHOLE_PICTURE if area(window) > ZOOM_BELOW else window, logits)]
        footprint = Region(figure.astype(np.uint8) * 255, WHOLE_PICTURE, ANY_PART)
        looks.append(Look(picture, window, logits, footprint))
    return looks


def outfits_of(looks: Sequence[Look], pictures: int) -> list[list[Region]]:
    """Each picture's garments, figure by figure."""
    outfits: list[list[Region]] = [[] for _ in range(pictures)]
    for number, look in enumerate(looks):
        maps = look.maps()
        found = garments_of(maps, look.own(maps), look.window, number)
        outfits[look.picture] += found[:MAX_GARMENTS]
    return [garments or [EVERYTHING] for garments in outfits]


class Segmenter:
    def __init__(self, network: Network) -> None:
        self.network = network

    def look(
        self, pictures: Sequence[np.ndarray], mirror_above: float = MIRROR_ABOVE
    ) -> list[Look]:
        def views(looks: list[Look]) -> np.ndarray:
            return np.stack(
                [cut(pictures[one.picture], one.window, SEGMENTER_SIDE) for one in looks]
            )

        whole = np.stack([cut(picture, WHOLE_PICTURE, SEGMENTER_SIDE) for picture in pictures])
        looks = [look for pair in enumerate(self.network(whole)) for look in looks_at(*pair)]
        if closer := [look for look in looks if look.window != WHOLE_PICTURE]:
            for look, logits in zip(closer, self.network(views(closer)), strict=True):
                look.logits = logits
        if doubtful := [look for look in looks if look.doubt() > mirror_above]:
            mirrored = self.network(np.ascontiguousarray(views(doubtful)[:, :, ::-1]))
            for look, logits in zip(doubtful, mirrored, strict=True):
                look.logits = (look.logits + logits[..., ::-1]) / 2
        return looks

    def body(self, picture: np.ndarray) -> list[np.ndarray]:
        """Maps of skin and of hair over the whole picture."""
        logits = self.network(cut(picture, WHOLE_PICTURE, SEGMENTER_SIDE)[None])[0]
        return list(Look(0, WHOLE_PICTURE, logits).maps().parts[[Part.SKIN, Part.HAIR]])

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[list[Region]]:
        return outfits_of(self.look(pictures), len(pictures))
