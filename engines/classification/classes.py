"""A taxonomy as arrays, for sums over a classifier's probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hangtag.engines.segmentation.labels import ALSO_WORN_AS, GARMENT_PARTS, worn_as
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, Region
from hangtag.shared.taxonomy import OTHER, Taxonomy


@dataclass(frozen=True)
class Prediction:
    region: Region
    probabilities: np.ndarray  # over the classes
    embedding: np.ndarray | None = None
    attributes: dict[str, tuple[str, float]] = field(default_factory=dict)
    color_hints: dict[str, float] = field(default_factory=dict)


class Classes:
    """The subclasses, and last of all "not a garment"."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy, self.names = taxonomy, taxonomy.classes
        self.superclasses = np.array([*taxonomy.superclass_of.values(), OTHER])
        self.zones = np.array([taxonomy.zone_of.get(name, OTHER) for name in self.superclasses])
        self.same_superclass = (self.superclasses[:, None] == self.superclasses).astype(np.float32)
        self.same_zone = (self.zones[:, None] == self.zones).astype(np.float32)
        ways = [
            (*worn_as(superclass, taxonomy.zone_of[superclass]), ALSO_WORN_AS.get(name))
            for name, superclass in taxonomy.superclass_of.items()
        ]
        fits = [[part in worn for worn in [*ways, ()]] for part in GARMENT_PARTS]
        self.fits_part = np.array(fits, np.float32)

    def ranked(self, probabilities: np.ndarray, count: int = 1) -> list[tuple[str, float]]:
        """The likeliest subclass of the likeliest superclass, then the rest, likeliest first."""
        scores = probabilities[:-1]
        kin = self.same_superclass[(probabilities @ self.same_superclass)[:-1].argmax(), :-1]
        best = int((scores * kin).argmax())
        likeliest = np.argsort(-scores, kind="stable")[:count].tolist()
        order = [best, *(index for index in likeliest if index != best)][:count]
        return [(self.names[index], float(scores[index])) for index in order]


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: np.ndarray = powers / powers.sum(axis=-1, keepdims=True)
    return probabilities


def outfit_shares(garments: Sequence[Region]) -> np.ndarray:
    """A column: how much of a figure's cloth each garment is."""
    areas = np.array([[garment.area] for garment in garments], np.float32)
    return np.asarray(areas / areas.sum())


def prominence(garment: Region) -> float:
    """Shops show all of what they sell, and let the frame cut through the rest of the outfit."""
    rows = np.count_nonzero(garment.within(WHOLE_PICTURE, 64) > 127, axis=1)
    cut_off = max(rows[1], rows[-2]) / max(rows.max(), 1)
    return garment.area * float(1 - 0.65 * cut_off)
