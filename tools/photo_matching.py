"""Refits the compact embedding: `python -m tools.photo_matching DATA`. See docs/compare.md."""

import csv
import pickle
import random
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from scipy.stats import norm, qmc
from sklearn.linear_model import LogisticRegression

from hangtag.engines.loading import Engines, load_engines
from hangtag.engines.segmentation.regions import Region
from hangtag.market.rivals.photos import comparable
from hangtag.pipeline import embedding
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.garments import Appearance
from hangtag.shared.embeddings import COLOR_SIZE, VISUAL_SIZE
from hangtag.shared.images import decode
from hangtag.shared.records import Color, Options
from hangtag.shared.settings import Settings
from hangtag.shared.storage.files import cached_bytes
from tools.title_matching import save

PHOTOS = {"studio": 1000, "boutique": 1200, "home": 800, "street": 300}
# These two were chosen by cross-validation over the products of `studio`.
SHRINKAGE = 3  # toward treating all directions alike
NEAR_COLORS = 10, 4, 4  # in CIELAB; lightness changes the most from photo to photo
MATRICES = Path(__file__).parent.parent / "pipeline/embedding.npz"


class Features(NamedTuple):
    embedding: np.ndarray
    colors: list[Color]


class Photo(NamedTuple):
    product: str
    features: Features
    cut_out: Features | None  # a worn garment alone on white, standing in for its packshot


def features_of(
    engines: Engines, pixels: np.ndarray
) -> tuple[Features, Region] | tuple[None, None]:
    (found,) = engines.classifier([pixels], engines.segmenter([pixels]))
    if not found or (first := found[0]).embedding is None:
        return None, None
    crop = GarmentCrop.of(pixels, first.region, first.color_hints)
    return Features(first.embedding, Appearance.of(crop, Options()).colors), first.region


def cut_out(pixels: np.ndarray, region: Region) -> np.ndarray:
    mask = region.mask(*pixels.shape[1::-1]) > 0
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    alone = np.where(mask[..., None], pixels, 255)[y : y + height, x : x + width]
    margin = max(width, height) // 8
    return np.pad(alone, ((margin, margin), (margin, margin), (0, 0)), constant_values=255)


def photos_in(data: Path) -> list[Photo]:
    engines, photos = load_engines(Settings.load()), []
    for name, most in PHOTOS.items():
        with open((folder := data / "photos" / name) / "labels.csv", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
        for row in random.Random(0).sample(rows, most) if len(rows) > most else rows:
            with open(folder / row["image"], "rb") as image:
                features, region = features_of(engines, pixels := decode(image).pixels)
            if features and region:
                worn = region.worn and region.area > 0.02
                product = f"{row['group']} {row['color']}" if name == "studio" else row["image"]
                alone = features_of(engines, cut_out(pixels, region))[0] if worn else None
                photos.append(Photo(product, features, alone))
    return photos


def projection(photos: list[Photo], views: list[list[Features]]) -> dict[str, np.ndarray]:
    """Whitens how photos of one product differ, then keeps where all photos differ most."""

    def spread(pairs: list[tuple[Features, Features]]) -> np.ndarray:
        gaps = np.array([one.embedding - other.embedding for one, other in pairs], float)
        return np.asarray(gaps.T @ gaps / np.square(gaps).sum() * gaps.shape[1])

    within = spread([(photo.features, photo.cut_out) for photo in photos if photo.cut_out])
    within += spread([pair for several in views for pair in combinations(several, 2)])
    values, vectors = np.linalg.eigh(within)
    whitening = vectors / np.sqrt(values + SHRINKAGE)
    mean = (everything := np.array([photo.features.embedding for photo in photos], float)).mean(
        axis=0
    )
    directions = np.linalg.svd((everything - mean) @ whitening, full_matrices=False)[2]
    return {"mean": mean, "projection": whitening @ directions[:VISUAL_SIZE].T}


def frequencies() -> np.ndarray:
    normal = norm.ppf(qmc.Sobol(3, rng=0).random(COLOR_SIZE // 2))
    return np.asarray(normal / NEAR_COLORS).T


def fit_probability(views: list[list[Features]]) -> None:
    """On each product's first photo against every product's last, of which the ten nearest."""

    def vectors(features: list[Features]) -> np.ndarray:
        packed = (
            embedding.projected(s.embedding) + embedding.color_features(s.colors) for s in features
        )
        return comparable(np.array([np.frombuffer(one, np.int8) for one in packed]))

    likeness = vectors([one[0] for one in views]) @ vectors([one[-1] for one in views]).T
    nearest = np.argsort(-likeness)[:, :10]
    right = nearest == np.arange(len(views))[:, None]
    inputs = np.take_along_axis(likeness, nearest, 1).reshape(-1, 1)
    fitted = LogisticRegression(alpha=0.01).fit(inputs, right.ravel())
    save("by_photo", [fitted.coef_.T], [fitted.intercept_])


@click.command()
@click.argument("data", type=Path)
@click.option("--keep", type=Path, default="features.pickle", help="Caches the embeddings.")
def main(data: Path, keep: Path) -> None:
    photos = pickle.loads(cached_bytes(keep, lambda: pickle.dumps(photos_in(data))))
    by_product = defaultdict(list)
    for photo in photos:
        by_product[photo.product].append(photo.features)
    views = [several for several in by_product.values() if len(several) > 1]
    matrices = projection(photos, views) | {"frequencies": frequencies()}
    np.savez(MATRICES, **{name: one.astype(np.float16) for name, one in matrices.items()})
    embedding.MATRICES = MATRICES  # the installed copy may be older
    fit_probability(views)


if __name__ == "__main__":
    main()
