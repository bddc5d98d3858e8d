"""Fits a linear correction to the prompts, held near zero so that it carries to other shops."""

import random
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from hangtag.engines.classifier import CLASSES, GROUPS, SAME_GROUP
from hangtag.engines.loading import Engines
from hangtag.engines.regions import Region
from hangtag.shared.settings import usable_cores
from hangtag.shared.taxonomy import ZONE_OF
from hangtag.training.photos import Photo, read_legend, read_photos
from hangtag.training.samples import read_pixels

PHOTOS_PER_CLASS = 150
OUTFITS = 450
STIFFNESS = 0.003


def chosen_photos(folder: Path) -> list[Photo]:
    """As many of each superclass as there are, up to a limit."""
    photos = read_photos(folder)
    random.Random(0).shuffle(photos)
    if (folder / "legend.csv").exists():
        return [photo for photo in photos if photo.mask][:OUTFITS]
    seen: Counter[tuple[str, ...]] = Counter()
    chosen = []
    for photo in photos:
        seen[photo.superclasses] += 1
        if seen[photo.superclasses] <= PHOTOS_PER_CLASS:
            chosen.append(photo)
    return chosen


def answers(folder: Path, photo: Photo, garments: list[Region]) -> Iterator[tuple[int, np.ndarray]]:
    """The garments whose label is known, each with the classes that are right for it."""
    if photo.subclasses:
        yield 0, np.isin(CLASSES, photo.subclasses)
    elif photo.superclasses:
        yield 0, np.isin(GROUPS, photo.superclasses)
    elif photo.mask:
        legend, values = read_legend(folder), np.asarray(Image.open(photo.mask))
        for index, garment in enumerate(garments):
            mask = garment.mask(values.shape[1], values.shape[0]) > 0
            value = np.bincount(values[mask], minlength=1).argmax()
            truth, (_, meaning) = values == value, legend[int(value)]
            if meaning in ZONE_OF and (mask & truth).sum() > 0.5 * (mask | truth).sum():
                yield index, np.equal(GROUPS, meaning)


def fit(embeddings: np.ndarray, logits: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(embedding width, classes). Part of it is shared by the subclasses of a superclass."""
    features, prompted, wrong = map(torch.from_numpy, (embeddings, logits, ~right))
    groups = torch.from_numpy(np.unique(SAME_GROUP, axis=0))
    own = torch.zeros(features.shape[1], len(CLASSES), requires_grad=True)
    shared = torch.zeros(features.shape[1], len(groups), requires_grad=True)
    optimiser = torch.optim.LBFGS([own, shared], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = prompted + features @ (own + shared @ groups)
        surprise = scores.logsumexp(1) - scores.masked_fill(wrong, -1e4).logsumexp(1)
        total = surprise.mean() + STIFFNESS * (own.square().sum() + shared.square().sum())
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return (own + shared @ groups).detach().numpy()


def write_correction(engines: Engines, folders: list[Path], head: Path) -> None:
    def examples_in(folder: Path, photo: Photo) -> list[tuple[np.ndarray, ...]]:
        pixels = read_pixels(photo)
        (garments,) = engines.segmenter([pixels])
        (embeddings,) = engines.classifier.embed([pixels], [garments])
        logits = engines.classifier.prompted(embeddings, garments)
        known = answers(folder, photo, garments)
        return [(embeddings[index + 1], logits[index + 1], right) for index, right in known]

    examples = []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for folder in folders:
            found = pool.map(partial(examples_in, folder), photos := chosen_photos(folder))
            for some in tqdm(found, desc=folder.name, total=len(photos), unit="photo"):
                examples += some
    correction = fit(*(np.array(column) for column in zip(*examples, strict=True)))
    arrays = dict(np.load(head), correction=correction.astype(np.float16))
    np.savez(head, allow_pickle=False, **arrays)
