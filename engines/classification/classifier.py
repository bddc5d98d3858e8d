"""The subclass engine: names each garment of an outfit with one pass of SigLIP's image tower."""

from collections.abc import Sequence

import numpy as np

from hangtag.engines.backends.cpu import Network
from hangtag.engines.classification.classes import Prediction, outfit_shares, prominence
from hangtag.engines.classification.head import Head
from hangtag.engines.classification.preprocessing import by_figure, tower_inputs
from hangtag.engines.segmentation.regions import Region

Figure = tuple[np.ndarray, Sequence[Region]]  # a picture, and garments that are together in it
# Shops put what they sell at mid-height. Fitted on outfits where the label says which is for sale.
CENTRING = 5


class Classifier:
    def __init__(self, tower: Network, head: Head) -> None:
        self.tower, self.head = tower, head

    def embed(self, figures: Sequence[Figure]) -> list[np.ndarray]:
        """For each figure, the embedding of the whole and then one for each garment."""
        inputs = map(np.stack, zip(*(tower_inputs(*figure) for figure in figures), strict=True))
        embeddings, not_fixed = [], np.zeros((len(figures), 1, 1), np.float32)
        for vectors, (_, garments) in zip(self.tower(*inputs, not_fixed), figures, strict=True):
            vectors = vectors[: len(garments) + 1]
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            # The more of the outfit a garment is, the more the whole view says about it.
            vectors[1:] += (vectors[0] - vectors[1:]) * outfit_shares(garments) / 2
            embeddings.append(vectors)
        return embeddings

    def name(
        self, embeddings: np.ndarray, garments: Sequence[Region]
    ) -> list[tuple[float, Prediction]]:
        """Each with how likely it is to be the one for sale; empty if the figure is no garment."""
        likeness = self.head.likeness(embeddings)
        whole, *each = self.head.probabilities(embeddings, likeness, garments)
        if whole[-1] > 0.5 and all(probabilities[-1] > 0.5 for probabilities in each):
            return []
        predictions = [
            Prediction(
                garment,
                probabilities,
                vector / np.linalg.norm(vector),
                self.head.described(like),
                self.head.hints(like),
            )
            for garment, probabilities, vector, like in zip(
                garments, each, embeddings[1:], likeness[1:], strict=True
            )
        ]

        def for_sale(one: Prediction) -> float:
            support = whole @ self.head.classes.same_zone @ one.probabilities
            _, top, _, bottom = one.region.box
            centred = np.exp(-CENTRING * abs((top + bottom) / 2 - 0.5))
            return prominence(one.region) * float((support + 0.01) * centred)

        predictions = [one for one in predictions if one.probabilities[-1] < 0.9] or predictions[:1]
        return [(for_sale(one), one) for one in predictions]

    def __call__(
        self, pictures: Sequence[np.ndarray], outfits: Sequence[Sequence[Region]]
    ) -> list[list[Prediction]]:
        """Each picture's garments, the one for sale first."""
        figures = [
            (index, garments)
            for index, found in enumerate(outfits)
            for garments in by_figure(found)
        ]
        embeddings = self.embed([(pictures[index], garments) for index, garments in figures])
        predictions: list[list[tuple[float, Prediction]]] = [[] for _ in pictures]
        for (index, garments), vectors in zip(figures, embeddings, strict=True):
            predictions[index] += self.name(vectors, garments)
        return [
            [one for _, one in sorted(found, key=lambda pair: -pair[0])] for found in predictions
        ]
