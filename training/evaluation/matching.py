"""Runs the models on labelled photos, and holds each answer against its label."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from hangtag.engines.classification.classes import Classes
from hangtag.engines.loading import Engines
from hangtag.pipeline.garments import VisionOptions, find_garments
from hangtag.pipeline.record import describe
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.records import Garment, Options
from hangtag.shared.taxonomy import OTHER
from hangtag.training.data.examples import MATCH_ABOVE
from hangtag.training.data.labels import Label
from hangtag.training.data.photos import Mark, Photo
from hangtag.training.parallel import on_all_cores

MISSED = "missed"  # no answer overlaps the labelled garment
SMALLEST_GARMENT = 0.02  # of the photo
DARKER_BELOW = 28  # degrees of the individual typology angle, where "tan" begins
OPTIONS = Options(masks=True)


@dataclass(frozen=True)
class Case:
    """One labelled garment, or a photo labelled as none."""

    photo: Photo
    label: Label
    garment: Garment | None
    flat: str  # the likeliest subclass of all, whatever its superclass; or OTHER, or MISSED
    overlap: float | None = None
    skin: str | None = None


@dataclass
class Outcome:
    photo: Photo
    garments: list[Garment]
    cases: list[Case] = field(default_factory=list)
    # For each garment found, where every garment is labelled:
    real: list[bool] = field(default_factory=list)
    on_body: list[float] = field(default_factory=list)


def skin_tone(pixels: np.ndarray, engines: Engines) -> str | None:
    """As the models see it, so it is model-labelled."""
    skin = (
        cv2.resize(engines.segmenter.body(pixels)[0].astype(np.float32), pixels.shape[1::-1]) > 0.8
    )
    if skin.mean() < 0.005:
        return None
    lab = cv2.cvtColor(pixels[skin][None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    light, _, yellow = np.median(lab, axis=0)
    return "darker" if np.degrees(np.arctan2(light - 50, yellow)) < DARKER_BELOW else "lighter"


def overlaps_of(garments: Sequence[Garment], mark: Mark, size: tuple[int, int]) -> np.ndarray:
    if not garments:
        return np.zeros(0)
    truth = Mark.of(mark.label, mark.mask(size[::-1])).encoded
    if mark.boxed:
        boxes = np.array([garment.box for garment in garments], float)
        return np.asarray(run_lengths.iou(boxes, run_lengths.toBbox([truth]), [0])[:, 0])
    return np.asarray(run_lengths.iou(list(map(encoded, garments)), [truth], [0])[:, 0])


def encoded(garment: Garment) -> dict[str, object]:
    assert garment.mask
    return {"size": list(garment.mask.size), "counts": garment.mask.counts}


def flat_name(probabilities: np.ndarray, classes: Classes) -> str:
    return classes.names[int(probabilities[:-1].argmax())]


def outcome_of(photo: Photo, engines: Engines) -> Outcome:
    picture = photo.picture()
    (result,) = find_garments(engines, [picture], [VisionOptions(OPTIONS)])
    if isinstance(result, ProductError):
        raise HangtagError(f"{photo.image}: {result}")
    garments = [describe(detection, engines.classes, OPTIONS) for detection in result.garments]
    flats = [flat_name(detection.probabilities, engines.classes) for detection in result.garments]
    outcome = Outcome(photo, garments)
    tone = skin_tone(picture.pixels, engines) if photo.garments else None
    overlaps = [overlaps_of(garments, mark, picture.size) for mark in photo.garments]

    if photo.product:
        overlap = float(overlaps[0][:1].sum()) if overlaps else None
        first, flat = (garments[0], flats[0]) if garments else (None, OTHER)
        outcome.cases.append(Case(photo, photo.product, first, flat, overlap, tone))
        return outcome
    for mark, each in zip(photo.garments, overlaps, strict=True):
        if mark.label.superclasses and mark.mask().mean() >= SMALLEST_GARMENT:
            best = float(each.max(initial=0))
            index = each.argmax() if best >= MATCH_ABOVE else None
            found, flat = (None, MISSED) if index is None else (garments[index], flats[index])
            overlap = None if mark.boxed else best
            outcome.cases.append(Case(photo, mark.label, found, flat, overlap, tone))
    outcome.real = list(np.max([*overlaps, np.zeros(len(garments))], axis=0) >= MATCH_ABOVE)
    if photo.body_marked:
        body = np.zeros(picture.size[::-1], bool)
        for mark in photo.marks or ():
            if mark.label.name in ("skin", "hair"):
                body |= mark.mask(body.shape)
        masks = (run_lengths.decode(encoded(garment)) > 0 for garment in garments)
        outcome.on_body = [float(body[mask].mean()) for mask in masks if mask.any()]
    return outcome


def evaluate(photos: Sequence[Photo], engines: Engines) -> list[Outcome]:
    return list(on_all_cores(lambda photo: outcome_of(photo, engines), photos, "evaluating"))
