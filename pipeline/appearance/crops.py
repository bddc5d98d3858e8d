"""The small crop of a garment that its colours and complexity are measured on."""

from typing import NamedTuple

import cv2
import numpy as np

from hangtag.engines.segmentation.regions import Region, cut

CROP_SIDE = 88  # the paper's


class GarmentCrop(NamedTuple):
    pixels: np.ndarray  # (CROP_SIDE, CROP_SIDE, 3) of the garment's box
    cloth: np.ndarray  # which of them are the garment
    hints: dict[str, float]  # the colour families that the classifier takes it for

    @classmethod
    def of(cls, picture: np.ndarray, region: Region, hints: dict[str, float]) -> GarmentCrop:
        coverage = region.within(region.box, CROP_SIDE)
        # Pixels on the outline are part background or skin, and would add a colour of their own.
        inner = cv2.erode(coverage, np.ones((3, 3), np.uint8)) > 160
        cloth = inner if np.count_nonzero(inner) >= 100 else coverage >= coverage.max() // 2
        return cls(cut(picture, region.box, CROP_SIDE), cloth, hints)
