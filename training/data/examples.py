"""Finds each labelled garment of a photo as the pipeline would, for a classifier to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hangtag.engines.classification.classes import Classes, prominence
from hangtag.engines.classification.preprocessing import by_figure
from hangtag.engines.loading import Finder
from hangtag.engines.segmentation.labels import GARMENT_PARTS
from hangtag.engines.segmentation.regions import Region
from hangtag.engines.segmentation.segmenter import EVERYTHING, MAP_SIDE
from hangtag.training.data.labels import Label
from hangtag.training.data.photos import Photo

MATCH_ABOVE = 0.5  # the usual IoU for a match


@dataclass(frozen=True)
class Example:
    figure: Sequence[Region]
    index: int  # which of the figure's garments it is
    label: Label


def right_classes(label: Label, classes: Classes) -> np.ndarray:
    if label.subclasses:
        return np.isin(classes.names, label.subclasses)
    return np.isin(classes.superclasses, label.superclasses)


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    return int(np.sum(one & other)) / max(int(np.sum(one | other)), 1)


def examples_in(photo: Photo, pixels: np.ndarray, finder: Finder) -> Iterator[Example]:
    (regions,) = finder([pixels])
    found = [(figure, index) for figure in by_figure(regions) for index in range(len(figure))]
    if label := photo.product:
        worn = np.isin(GARMENT_PARTS, label.parts)
        fits = [prominence(region) * (0.2 + region.parts @ worn) for region in regions]
        yield Example(*found[np.argmax(fits)], label)
        return
    masks = [region.mask(MAP_SIDE, MAP_SIDE) > 0 for region in regions]
    for mark in photo.garments:
        truth = mark.mask(masks[0].shape)
        if not (mark.label.superclasses and truth.any()):
            continue
        overlaps = [overlap(truth, mask) for mask in masks]
        if max(overlaps) > MATCH_ABOVE:
            yield Example(*found[np.argmax(overlaps)], mark.label)
        elif mark.boxed:
            yield Example([replace(EVERYTHING, coverage=truth * np.uint8(255))], 0, mark.label)


def folds_of(photos: Sequence[Photo], count: int, seed: int) -> np.ndarray:
    """A fold for each photo. Photos of one group, such as a product's views, share theirs."""
    groups = [photo.group or str(photo.image) for photo in photos]
    names, numbers = np.unique(groups, return_inverse=True)
    return np.asarray(np.random.default_rng(seed).permutation(len(names))[numbers] % count)
