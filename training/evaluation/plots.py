"""Draws an evaluation's confusion matrices and worst cases."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from pycocotools import mask as run_lengths
from sklearn.metrics import ConfusionMatrixDisplay

from hangtag.shared.taxonomy import Taxonomy
from hangtag.training.evaluation.matching import Case, Outcome, encoded
from hangtag.training.evaluation.scores import LEVELS, accepted, pairs, said

WORST, COLUMNS = 24, 6  # one screen of pictures
LONGEST_NAME = 28  # fits under a picture


def draw_confusion(truth_and_given: list[tuple[str, str]], path: Path) -> None:
    truth, given = zip(*truth_and_given, strict=True)
    names = sorted({*truth, *given})
    figure = Figure((4 + 0.35 * len(names),) * 2, layout="constrained")
    ConfusionMatrixDisplay.from_predictions(
        truth,
        given,
        labels=names,
        display_labels=[name[:LONGEST_NAME] for name in names],
        ax=figure.subplots(),
        xticks_rotation="vertical",
        cmap="Blues",
        colorbar=False,
    )
    figure.savefig(path)


def badness(case: Case, taxonomy: Taxonomy) -> float:
    """A wrong answer is the worse the higher its level and its confidence; then come bad masks."""
    wrong = sum(
        said(case, level, taxonomy) not in names
        for level in LEVELS
        if (names := accepted(case, level, taxonomy))
    )
    sureness = (case.garment and case.garment.confidence) or 0.5
    return wrong * sureness + (0 if case.overlap is None else 1 - case.overlap)


def draw_worst(cases: Sequence[Case], taxonomy: Taxonomy, path: Path) -> None:
    worst = sorted(cases, key=lambda case: -badness(case, taxonomy))[:WORST]
    rows = len(worst) // COLUMNS + bool(len(worst) % COLUMNS)
    figure = Figure((2.6 * COLUMNS, 3.4 * rows), layout="constrained")
    for number, case in enumerate(worst, 1):
        axes, pixels = figure.add_subplot(rows, COLUMNS, number), case.photo.picture().pixels
        axes.imshow(pixels)
        axes.set_axis_off()
        answer = case.flat
        if case.garment:
            answer = f"{case.garment.subclass} {case.garment.confidence:.0%}"
            mask = np.ascontiguousarray(run_lengths.decode(encoded(case.garment)))
            axes.contour(
                cv2.resize(mask, pixels.shape[1::-1]), [0.5], colors="magenta", linewidths=1
            )
        overlap = "" if case.overlap is None else f", IoU {case.overlap:.2f}"
        name, label = case.photo.image.name[-LONGEST_NAME:], case.label.name[:LONGEST_NAME]
        axes.set_title(f"{name}\nis {label}\nsaid {answer}{overlap}", size=9, parse_math=False)
    figure.savefig(path)


def draw(outcomes: Sequence[Outcome], taxonomy: Taxonomy, folder: Path) -> None:
    cases = [case for outcome in outcomes for case in outcome.cases]
    for level in LEVELS:
        if found := pairs(cases, level, taxonomy):
            draw_confusion(found, folder / f"confusion-{level}.png")
    if cases:
        draw_worst(cases, taxonomy, folder / "worst.png")
