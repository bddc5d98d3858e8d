"""The paper's segmentation: Mask R-CNN finds and names garments, and a U-Net takes the skin out."""

from collections.abc import Sequence

import numpy as np

from hangtag.engines.backends.cpu import Network
from hangtag.engines.classification.classes import Classes
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, Region, cut
from hangtag.engines.segmentation.segmenter import ANY_PART, EVERYTHING
from hangtag.engines.shapes import DETECTOR_SIDE, MASK_SIDE

FOUND_ABOVE = 0.5  # more likely than not


class Detector:
    def __init__(
        self, network: Network, skin: Network, superclasses: list[str], classes: Classes
    ) -> None:
        self.network, self.skin, self.superclasses = network, skin, superclasses
        kin = np.equal(classes.superclasses[:, None], superclasses)
        self.parts = classes.fits_part @ (kin / np.maximum(kin.sum(axis=0), 1)) + 1e-3

    def body(self, picture: np.ndarray) -> list[np.ndarray]:
        return [self.skin(cut(picture, WHOLE_PICTURE, DETECTOR_SIDE)[None])[0, 0] > 0]

    def garments(self, found: np.ndarray, skin: np.ndarray) -> list[Region]:
        """Each row of `found` is a box, superclass probabilities, and a mask over the box."""
        regions = []
        for number, row in enumerate(found):
            box, probabilities, mask = np.split(row, [4, 4 + len(self.superclasses)])
            if probabilities.max() < FOUND_ABOVE or (box[2:] - box[:2]).min() < 1 / DETECTOR_SIDE:
                continue
            mask = np.rint(mask.reshape(MASK_SIDE, MASK_SIDE) * 255).astype(np.uint8)
            coverage = Region(mask, tuple(box), ANY_PART).within(WHOLE_PICTURE, DETECTOR_SIDE)
            coverage[skin > 0] = 0
            if np.count_nonzero(coverage > 127) > 20:
                parts, named = (
                    self.parts @ probabilities,
                    zip(self.superclasses, probabilities.tolist(), strict=True),
                )
                regions.append(
                    Region(coverage, WHOLE_PICTURE, parts / parts.sum(), number, dict(named))
                )
        return regions or [EVERYTHING]

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[list[Region]]:
        pixels = np.stack([cut(picture, WHOLE_PICTURE, DETECTOR_SIDE) for picture in pictures])
        return list(map(self.garments, self.network(pixels), self.skin(pixels)[:, 0]))
