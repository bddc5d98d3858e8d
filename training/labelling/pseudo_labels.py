"""Pseudo-labels photos with our own models, using whatever is already known of each."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hangtag.engines.loading import Engines
from hangtag.engines.segmentation.labels import GARMENT_PARTS, PartLabel
from hangtag.engines.segmentation.regions import Region
from hangtag.engines.segmentation.segmenter import EVERYTHING, FigureLogits, Segmenter, outfits_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.spreadsheets import as_text
from hangtag.training.data.datasets import write_dataset
from hangtag.training.data.labels import Label, Vocabulary
from hangtag.training.data.photos import Mark, Photo
from hangtag.training.parallel import on_all_cores

RULED_OUT = -30.0  # a logit
SURE_SUBCLASS = 0.9  # a wrong subclass teaches worse than a right superclass


@dataclass(frozen=True)
class Proposal:
    photo: Photo  # with its marks
    confidence: float
    doubt: str = ""  # why a person should look, whatever the confidence


def part_of(region: Region) -> PartLabel:
    return GARMENT_PARTS[int(region.parts.argmax())]


def is_worn(figures: Sequence[FigureLogits]) -> bool:
    parts = np.array([figure.maps().parts.argmax(axis=0) for figure in figures])
    return bool(
        np.isin(parts, (PartLabel.SKIN, PartLabel.HAIR)).sum() > 0.01 * np.count_nonzero(parts)
    )


def parts_beside(product: Label) -> set[PartLabel]:
    """What a model may wear in a product's photo: a dress alone, and separates with any others."""
    whole = {PartLabel.WHOLE}
    return whole if set(product.parts) == whole else set(GARMENT_PARTS) - whole | {*product.parts}


def restrict(figure: FigureLogits, parts: set[PartLabel]) -> None:
    """Cloth stays cloth, but is worn only in these ways."""
    allowed = sorted(parts)
    before = np.logaddexp.reduce(figure.logits[list(GARMENT_PARTS)])
    kept = figure.logits[allowed] + before - np.logaddexp.reduce(figure.logits[allowed])
    figure.logits[list(GARMENT_PARTS)] = RULED_OUT
    figure.logits[allowed] = kept


def sureness(figure: FigureLogits) -> float:
    """The share of the figure that is likely to have the right part."""
    parts = figure.maps().parts
    foreground = parts[PartLabel.BACKGROUND] < 0.9
    return float(parts.max(axis=0)[foreground].mean()) if foreground.any() else 0.0


def body_marks(
    figures: Sequence[FigureLogits], size: tuple[int, int], vocabulary: Vocabulary
) -> list[Mark]:
    marks = []
    for figure in figures:
        maps = figure.maps()
        body = (maps.cloth <= 0.5) & (maps.parts[PartLabel.BACKGROUND] < 0.5)
        hair = maps.parts[PartLabel.HAIR] > maps.parts[PartLabel.SKIN]
        for name, inside in (("skin", body & ~hair), ("hair", body & hair)):
            region = replace(
                EVERYTHING, coverage=inside.astype(np.uint8) * 255, window=figure.window
            )
            if (mask := region.mask(*size)).any():
                marks.append(Mark.of(vocabulary.labels([name], name)[0], mask))
    return marks


def names_of(
    pixels: np.ndarray, regions: Sequence[Region], engines: Engines
) -> Iterator[tuple[Region, str, float]]:
    """Each garment's subclass if that is sure, else its superclass, and how sure that one is."""
    classes = engines.classes
    for one in engines.classifier([pixels], [regions])[0]:
        ((name, probability),) = classes.ranked(one.probabilities)
        if probability < SURE_SUBCLASS:
            name = classes.taxonomy.superclass_of[name]
            probability = float(one.probabilities[classes.superclasses == name].sum())
        yield one.region, name, probability


def propose(photo: Photo, engines: Engines, vocabulary: Vocabulary) -> Proposal:
    if not isinstance(segmenter := engines.segmenter, Segmenter):
        raise HangtagError("labelling needs hangtag's own segmenter, not a Mask R-CNN")
    picture = photo.picture()
    if photo.product and not photo.product.is_garment:
        return Proposal(replace(photo, marks=()), 1)
    figures = segmenter.figure_logits([picture.pixels], mirror_above=-1)
    worn = bool(photo.tags) or (bool(figures) and is_worn(figures))
    known = photo.tags or ((photo.product,) if photo.product else ())
    if known:
        parts = {part for label in known for part in label.parts}
        for figure in figures:
            restrict(figure, parts_beside(known[0]) if worn and not photo.tags else parts)
    (regions,) = outfits_of(figures, 1)
    if regions[0] is EVERYTHING:
        return Proposal(replace(photo, marks=()), 0, "no garment was found")

    confidence = min(map(sureness, figures))
    fitting = [[label for label in known if part_of(one) in label.parts] for one in regions]
    named = [(one, labels[0]) for one, labels in zip(regions, fitting, strict=True) if labels]
    if len(named) < len(regions):
        named = []
        for region, name, probability in names_of(picture.pixels, regions, engines):
            same = (label for label in known if part_of(region) in label.parts)
            label = next(same, None) or vocabulary.labels([name], name)[0]
            named.append((region, label))
            confidence = confidence if label in known else min(confidence, probability)

    doubt = "" if named else "it may not be a garment"
    if unseen := [label for label in known if label not in [label for _, label in named]]:
        doubt = f"the {unseen[0].name or 'garment'} of its label was not found"
    elif not all(label.name for _, label in named):
        doubt = "its label names no class"
    elif known and len(figures) > 1:
        doubt = "several figures were found"
    marks = [Mark.of(label, region.mask(*picture.size)) for region, label in named]
    marks += body_marks(figures, picture.size, vocabulary) if worn else []
    return Proposal(replace(photo, product=None, marks=tuple(marks)), confidence, doubt)


def label_photos(
    photos: Sequence[Photo],
    teacher: Callable[[Photo], Proposal],
    out: Path,
    form: str,
    least: float,
) -> tuple[int, int]:
    """Writes the confident ones to `out`, and the rest to `out`/review. Gives both counts."""
    if out.exists() and any(out.iterdir()):
        raise HangtagError(f"{out} is not empty; labels there may have been corrected by hand")
    proposals = list(on_all_cores(teacher, photos, "labelling"))
    kept = [one.photo for one in proposals if not one.doubt and one.confidence >= least]
    doubtful = [one for one in proposals if one.doubt or one.confidence < least]
    doubtful.sort(key=lambda one: one.confidence)
    write_dataset(kept, out, form)
    write_dataset([one.photo for one in doubtful], out / "review", form)
    with open(out / "review.csv", "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "confidence", "reason", "proposed"])
        for one in doubtful:
            proposed = " ".join(mark.label.name for mark in one.photo.garments)
            row = str(one.photo.image), round(one.confidence, 3), one.doubt or "unsure", proposed
            writer.writerow(map(as_text, row))
    return len(kept), len(doubtful)
