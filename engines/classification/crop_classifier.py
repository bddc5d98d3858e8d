"""A subclass engine of plain image classifiers, each shown one garment cut out on white."""

from collections.abc import Mapping, Sequence

import numpy as np

from hangtag.engines.backends.cpu import Network
from hangtag.engines.classification.classes import Classes, Prediction, prominence, softmax
from hangtag.engines.model_folder import Choice, Crops, choices_in
from hangtag.engines.segmentation.regions import Region, cut, padded


def cut_out(picture: np.ndarray, garment: Region, side: int) -> np.ndarray:
    box = padded(garment.box, 0.1, 0.1)
    return np.where(garment.within(box, side)[..., None] > 127, cut(picture, box, side), 255)


def classes_under(choice: Choice) -> list[str]:
    return [name for one in choices_in(choice) for name, under in one.options.items() if not under]


class CropClassifier:
    def __init__(self, networks: Mapping[str, Network], crops: Crops, classes: Classes) -> None:
        self.networks, self.crops, self.classes = networks, crops, classes
        known = np.isin(classes.names, classes_under(crops.root))
        self.share_of_superclass = known / np.maximum(classes.same_superclass @ known, 1)

    def descend(self, choice: Choice, crop: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        """Only the likeliest branch's network runs; the others share their probability out evenly.

        `given` are a detector's class probabilities. They decide wherever superclasses differ.
        """
        members = np.array(
            [
                np.isin(self.classes.names, classes_under(under) if under else name)
                for name, under in choice.options.items()
            ]
        )
        kinds = set(self.classes.superclasses[members.any(axis=0)])
        if given is not None and len(kinds) > 1 and any(choice.options.values()):
            probabilities = members @ given + 1e-6
        elif choice.network:
            probabilities = softmax(self.networks[choice.network](crop[None])[0])
        else:
            probabilities = np.ones(len(members))
        spread = members / members.sum(axis=1, keepdims=True)
        if under := list(choice.options.values())[probabilities.argmax()]:
            spread[probabilities.argmax()] = self.descend(under, crop, given)
        return np.asarray(probabilities @ spread / probabilities.sum())

    def name(self, picture: np.ndarray, garment: Region) -> Prediction:
        given = None
        if garment.superclasses:
            each = [garment.superclasses.get(name, 0) for name in self.classes.superclasses]
            given = each * self.share_of_superclass
        crop = cut_out(picture, garment, self.crops.side)
        return Prediction(garment, self.descend(self.crops.root, crop, given))

    def __call__(
        self, pictures: Sequence[np.ndarray], outfits: Sequence[Sequence[Region]]
    ) -> list[list[Prediction]]:
        outcomes = []
        for picture, garments in zip(pictures, outfits, strict=True):
            named = (self.name(picture, one) for one in sorted(garments, key=prominence)[::-1])
            outcomes.append([one for one in named if one.probabilities[-1] < 0.5])
        return outcomes
