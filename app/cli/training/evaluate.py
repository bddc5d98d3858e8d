"""`hangtag evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.output import print_table
from hangtag.cli.training.options import FOLDER, Data, data_options, design_options, seed_option
from hangtag.shared.errors import HangtagError

if TYPE_CHECKING:
    from hangtag.training.trainers.crop_classifier import Design

MEASURES = ("precision", "recall", "f1")


def print_scores(found: dict[str, Any]) -> None:
    rows = [
        [level, way, *(f"{figures[measure]:.3f}" for measure in MEASURES)]
        for level in ("zone", "superclass", "subclass")
        for way, figures in found.get(level, {}).items()
    ]
    print_table(["Level", "Decided"], ["Precision", "Recall", "F1"], rows)
    rows = [[name, f"{value:g}"] for name, value in found.items() if isinstance(value, int | float)]
    for tone, some in found.get("mask_iou_by_skin", {}).items():
        rows.append([f"mask_iou, {tone} skin ({some['count']})", f"{some['iou']:g}"])
    for band in found.get("calibration", ()):
        name = f"right at confidence {band['confidence']:.2f} ({band['count']})"
        rows.append([name, f"{band['right']:g}"])
    print_table([""], [""], rows)


@click.command()
@data_options("dev")
@click.option("--out", type=FOLDER, help="Also write scores.json and pictures here.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["table", "json"]),
    help="[default: a table on a terminal, else json]",
)
@click.option(
    "--folds",
    type=click.IntRange(2),
    metavar="K",
    help="Cross-validate: train the classifier K times, and score each on the photos it left out.",
)
@click.option(
    "--steps", type=click.IntRange(0), default=0, help="With --folds: train the segmenter too."
)
@design_options
@seed_option
def evaluate(
    data: Data,
    out: Path | None,
    kind: str | None,
    folds: int | None,
    steps: int,
    design: Design | None,
    from_scratch: bool,
    seed: int,
) -> None:
    """Score the models on labelled photos."""
    import msgspec

    from hangtag.shared.storage.blobs import Folder
    from hangtag.training.evaluation import cross_validation
    from hangtag.training.evaluation.plots import draw
    from hangtag.training.evaluation.scores import scores

    if not folds and (design or steps or from_scratch):
        raise HangtagError("--backbone, --steps and --from-scratch say what to train; add --folds")
    if not (photos := [photo for photo in data.photos if photo.product or photo.marks is not None]):
        raise HangtagError("these photos have no labels to score against")
    if out:
        Folder(str(out)).check(write=True)
    if folds:
        plan = cross_validation.Plan(folds, steps, design, from_scratch, seed)
        each = list(cross_validation.cross_validate(photos, data.models, data.settings, plan))
    else:
        each = [cross_validation.outcomes_with(data.models, photos, data.settings)]
    taxonomy, outcomes = data.models.taxonomy, [outcome for some in each for outcome in some]
    found = scores(outcomes, taxonomy)
    if folds:
        found["folds"] = [scores(some, taxonomy) for some in each]
    written = msgspec.json.format(msgspec.json.encode(found)) + b"\n"
    if out:
        Folder(str(out)).put("scores.json", written)
        draw(outcomes, taxonomy, out)
    if (kind or ("table" if sys.stdout.isatty() else "json")) == "table":
        print_scores(found)
    else:
        sys.stdout.buffer.write(written)
