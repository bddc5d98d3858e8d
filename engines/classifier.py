"""The subclass engine: names each garment of an outfit by SigLIP's likeness to text prompts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hangtag.engines import models
from hangtag.engines.cpu import Network
from hangtag.engines.parts import GARMENT_PARTS, TOWER_GRID, TOWER_REGIONS, TOWER_SIDE, WORN_AS
from hangtag.engines.regions import WHOLE_PICTURE, Box, Region, cut, padded
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF

OTHER = "none"  # not a garment; always the last class
CLASSES = [*SUPERCLASS_OF, OTHER]
GROUPS = np.array([*SUPERCLASS_OF.values(), OTHER])  # each class's superclass
SAME_GROUP = (GROUPS[:, None] == GROUPS).astype(np.float32)
ZONES = np.array([ZONE_OF.get(group, OTHER) for group in GROUPS])
SAME_ZONE = (ZONES[:, None] == ZONES).astype(np.float32)
FITS_PART = np.array(
    [[part in WORN_AS.get(group, ()) for group in GROUPS] for part in GARMENT_PARTS], np.float32
)

LOGIT_SCALE = 117.3  # SigLIP's own
SEGMENTER_SAY = 0.7  # the weight of how a garment is worn, beside how it looks
TEMPERATURE = 1.0


@dataclass(frozen=True)
class Named:
    region: Region
    probabilities: np.ndarray  # over CLASSES


def ranked(probabilities: np.ndarray) -> list[tuple[str, float]]:
    """The likeliest subclass of the likeliest superclass, then the rest, likeliest first."""
    odds = probabilities[:-1]
    group = SAME_GROUP[(probabilities @ SAME_GROUP)[:-1].argmax(), :-1]
    best = (odds * group).argmax()
    order = [best, *(index for index in np.argsort(-odds, kind="stable") if index != best)]
    return [(CLASSES[index], float(odds[index])) for index in order]


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: np.ndarray = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities


def view_of(picture: np.ndarray, garments: Sequence[Region]) -> Box:
    """Close around the garments, but near enough to square that stretching keeps their cut."""
    boxes = np.array([garment.box for garment in garments])
    box = padded((*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)), 0.08, 0.08)
    aspect = (box[2] - box[0]) * picture.shape[1] / ((box[3] - box[1]) * picture.shape[0])
    return padded(box, max(0, (0.7 / aspect - 1) / 2), max(0, (aspect / 1.4 - 1) / 2))


def prominence(garment: Region) -> float:
    """Shops show all of what they sell, and let the frame cut through the rest of the outfit."""
    rows = np.count_nonzero(garment.within(WHOLE_PICTURE, 64) > 127, axis=1)
    cut_off = max(rows[1], rows[-2]) / max(rows.max(), 1)
    return garment.area * float(1 - 0.65 * cut_off)


class Classifier:
    def __init__(self, tower: Network) -> None:
        self.tower = tower
        head = np.load(models.PROMPT_HEAD)
        self.prompts = head["embeddings"].astype(np.float32).T
        self.correction = head["correction"].astype(np.float32)
        labels = head["labels"].tolist()
        self.first_prompts = [labels.index(name) for name in CLASSES]

    def embed(
        self, pictures: Sequence[np.ndarray], outfits: Sequence[Sequence[Region]]
    ) -> list[np.ndarray]:
        """For each picture, the embedding of the whole outfit and then one for each garment."""
        views = []
        attention = np.zeros((len(pictures), TOWER_REGIONS, TOWER_GRID**2), np.float32)
        for picture, garments, rows in zip(pictures, outfits, attention, strict=True):
            view = view_of(picture, garments)
            views.append(cut(picture, view, TOWER_SIDE))
            for row, garment in zip(rows[1:], garments, strict=False):
                patches = cut(garment.within(view, 4 * TOWER_GRID), WHOLE_PICTURE, TOWER_GRID)
                row[:] = np.log(patches.ravel() / 255 + 0.02)
        embeddings = []
        for vectors, garments in zip(self.tower(np.stack(views), attention), outfits, strict=True):
            vectors = vectors[: len(garments) + 1]
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            # The more of the outfit a garment is, the more the whole view says about it.
            areas = np.array([[garment.area] for garment in garments], np.float32)
            vectors[1:] += (vectors[0] - vectors[1:]) * areas / areas.sum() / 2
            embeddings.append(vectors)
        return embeddings

    def prompted(self, embeddings: np.ndarray, garments: Sequence[Region]) -> np.ndarray:
        """Logits over CLASSES, before the fitted correction."""
        likeness = LOGIT_SCALE * embeddings @ self.prompts
        logits: np.ndarray = np.maximum.reduceat(likeness, self.first_prompts, axis=1)
        fit = np.log(np.array([garment.parts for garment in garments]) @ FITS_PART + 0.02)
        fit[:, -1] = fit.max(axis=1)  # the segmenter cannot tell a bag from a garment
        logits[1:] += SEGMENTER_SAY * fit
        return logits

    def name(self, embeddings: np.ndarray, garments: Sequence[Region]) -> list[Named]:
        """The garment for sale first; empty if the photo shows something else."""
        logits = self.prompted(embeddings, garments) + embeddings @ self.correction
        whole, *each = softmax(logits / TEMPERATURE)
        named = [Named(*pair) for pair in zip(garments, each, strict=True)]
        if whole[-1] > 0.5 and named[0].probabilities[-1] > 0.5:
            return []
        named = [one for one in named if one.probabilities[-1] < 0.9] or named[:1]

        def for_sale(one: Named) -> float:
            support = whole @ SAME_ZONE @ one.probabilities
            return prominence(one.region) * float((support + 0.01) ** 0.2)

        return sorted(named, key=for_sale, reverse=True)

    def __call__(
        self, pictures: Sequence[np.ndarray], outfits: Sequence[Sequence[Region]]
    ) -> list[list[Named]]:
        embeddings = self.embed(pictures, outfits)
        return [self.name(*pair) for pair in zip(embeddings, outfits, strict=True)]
