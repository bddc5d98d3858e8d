"""Turns the tower's embeddings into classes and attributes, by their likeness to text prompts."""

from collections.abc import Mapping, Sequence

import numpy as np

from hangtag.engines.classification.classes import Classes, outfit_shares, softmax
from hangtag.engines.segmentation.regions import Region

LOGIT_SCALE = 117.3  # SigLIP's own
# These were set on training photos, and the shipped head.npz was fitted under them.
SEGMENTER_SAY = 0.7  # the weight of how a garment is worn, beside how it looks
SAY_IN_OUTFITS = 1.5  # added as its share of an outfit falls, for the tower sees less of it
# A superclass sums its subclasses, which favours dresses with their 19. Logits give this much back.
CROWDING = 0.3
NEARNESS = 21  # how quickly an anchor's pull fades with distance
STRANGE, FAMILIAR = 0.86, 0.9  # cosines with the nearest anchor
CLOSE_UP = "=close-up"  # among the prompts' labels; those of attributes read NAME=VALUE
COLOR = "color"
HINTED_WITHIN = 5  # logits of the likeliest colour
UNSURE_BELOW = 0.7  # an attribute is better left out than guessed


def classes_in(head: Mapping[str, np.ndarray]) -> list[str]:
    """The classes that a head was made for, in the order of its correction."""
    return [name for name in dict.fromkeys(head["labels"].tolist()) if "=" not in name]


def features(embeddings: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Each embedding's nearness to each anchor.

    Anchors stand for the training photos. Far from all of them, the prompts alone decide: a
    correction that acted everywhere would talk other shops out of garments that those photos lack.
    """
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = unit @ anchors.T
    familiar = (cosines.max(axis=1, keepdims=True, initial=0) - STRANGE) / (FAMILIAR - STRANGE)
    return np.asarray(np.exp(NEARNESS * (cosines - 1)) * familiar.clip(0, 1))


class Head:
    def __init__(self, arrays: Mapping[str, np.ndarray], classes: Classes) -> None:
        self.classes = classes
        self.prompts, self.anchors, self.correction = (
            arrays[name].astype(np.float32) for name in ("prompts", "anchors", "correction")
        )
        self.prior = -CROWDING * np.log(classes.same_superclass.sum(axis=1))
        self.temperature = float(arrays["temperature"])
        labels = arrays["labels"].tolist()
        names = list(dict.fromkeys(labels))
        self.first_prompts = [labels.index(name) for name in names]
        self.columns = [names.index(name) for name in classes.names]
        self.close_up = names.index(CLOSE_UP)
        self.attributes: dict[str, dict[str, int]] = {}
        for column, name in enumerate(names):
            attribute, _, value = name.partition("=")
            if attribute and value:
                self.attributes.setdefault(attribute, {})[value] = column
        self.families = self.attributes.pop(COLOR)

    def likeness(self, embeddings: np.ndarray) -> np.ndarray:
        """For each label, that of its nearest prompt."""
        each = LOGIT_SCALE * embeddings @ self.prompts.T
        return np.maximum.reduceat(each, self.first_prompts, axis=1)

    def logits(
        self, embeddings: np.ndarray, likeness: np.ndarray, garments: Sequence[Region]
    ) -> np.ndarray:
        """Over the classes, for a figure and then its garments."""
        logits: np.ndarray = likeness[:, self.columns] + self.prior
        logits += features(embeddings, self.anchors) @ self.correction
        fit = np.log(np.array([one.parts for one in garments]) @ self.classes.fits_part + 0.02)
        fit[:, -1] = fit.max(axis=1)  # the segmenter may take a bag for a garment
        logits[1:] += (SEGMENTER_SAY + SAY_IN_OUTFITS * (1 - outfit_shares(garments))) * fit
        return logits

    def probabilities(
        self, embeddings: np.ndarray, likeness: np.ndarray, garments: Sequence[Region]
    ) -> np.ndarray:
        logits = self.logits(embeddings, likeness, garments)
        probabilities = softmax(logits / self.temperature)
        # Fabric that fills the frame could be from any garment, but is from one.
        lead = likeness[0, self.close_up] - likeness[0, self.columns].max()
        filled = sum(garment.area for garment in garments)
        close_up = 1 / (1 + np.exp(-(lead + 12 * (filled - 0.8))))
        vague = softmax(logits[:, :-1] / 6)
        return np.asarray(
            (1 - close_up) * probabilities + close_up * np.pad(vague, ((0, 0), (0, 1)))
        )

    def hints(self, likeness: np.ndarray) -> dict[str, float]:
        """The colour families that it looks like, from 0 for hardly to 1 for the most."""
        each = likeness[list(self.families.values())]
        strengths = (1 + (each - each.max()) / HINTED_WITHIN).tolist()
        return {
            name: round(one, 2)
            for name, one in zip(self.families, strengths, strict=True)
            if one > 0
        }

    def described(self, likeness: np.ndarray) -> dict[str, tuple[str, float]]:
        """Each attribute's likeliest value and its confidence, where that is high enough."""
        found = {}
        for attribute, columns in self.attributes.items():
            probabilities = softmax(likeness[list(columns.values())])
            if (best := float(probabilities.max())) >= UNSURE_BELOW:
                found[attribute] = list(columns)[probabilities.argmax()], round(best, 3)
        return found
