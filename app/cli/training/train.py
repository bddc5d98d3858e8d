"""`hangtag train`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hangtag.cli.options import models_option
from hangtag.cli.output import print_table
from hangtag.cli.training.options import (
    FOLDER,
    Data,
    data_options,
    design_options,
    require_extra,
    seed_option,
)
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.training.model_writer import ModelWriter
    from hangtag.training.trainers.crop_classifier import Design

log = logging.getLogger(__name__)

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
out_option = click.option("--out", type=FOLDER, required=True, help="The new model folder.")


@click.group()
def train() -> None:
    """Make a model folder for --models. An interrupted command resumes when run again.

    DATA is a COCO, YOLO or labelme dataset, a folder for each class, or one with a labels.csv.
    It may also be a results location, for the categories that were corrected there.
    """


def save(writer: ModelWriter) -> None:
    log.info("Use the new models with --models %s", writer.save().folder)


@contextmanager
def writing_models(data: Data, out: Path, seed: int, *choices: object) -> Iterator[ModelWriter]:
    from hangtag.training.model_writer import ModelWriter

    recipe = [[photo.fingerprint() for photo in photos] for photos in data.sets], repr(choices)
    yield (writer := ModelWriter(data.models, out, seed, recipe))
    save(writer)


@train.command()
@data_options("train")
@out_option
@click.option("--steps", type=click.IntRange(1), default=2000, show_default=True)
@click.option(
    "--from-scratch", is_flag=True, help="Start from an encoder that knows only ImageNet."
)
@seed_option
def segmenter(data: Data, out: Path, steps: int, from_scratch: bool, seed: int) -> None:
    """Teach the segmenter from outlined garments. Each DATA is drawn on equally often."""
    from hangtag.training import recipes

    with writing_models(data, out, seed, from_scratch) as writer:
        recipes.segmenter(writer, data.sets, steps, from_scratch)


@train.command("mask-rcnn")
@data_options("train")
@out_option
@click.option("--steps", type=click.IntRange(0), default=30000, show_default=True)
@click.option("--skin-steps", type=click.IntRange(1), default=3000, show_default=True)
@click.option(
    "--checkpoint", type=FILE, help="detectron2 weights; with --steps 0, used as they are."
)
@click.option("--classes", metavar="A,B,...", help="The checkpoint's classes, in its order.")
@click.option("--from-scratch", is_flag=True, help="Start from random weights, not COCO's.")
@seed_option
def mask_rcnn(
    data: Data,
    out: Path,
    steps: int,
    skin_steps: int,
    checkpoint: Path | None,
    classes: str | None,
    from_scratch: bool,
    seed: int,
) -> None:
    """Train or import the paper's Mask R-CNN, and train its U-Net for skin."""
    from hangtag.training import recipes

    if (checkpoint and from_scratch) or not (steps or (checkpoint and classes)):
        raise HangtagError("give --checkpoint or --from-scratch, and to import, also --classes")
    labels = data.vocabulary.labels(classes.split(","), "--classes") if classes else []
    superclasses = [label.superclasses[0] for label in labels]
    with writing_models(data, out, seed, checkpoint, classes, from_scratch) as writer:
        recipes.detector(
            writer, data.sets, steps, skin_steps, from_scratch, checkpoint, superclasses
        )


@train.command()
@data_options("train")
@out_option
@design_options
@seed_option
def classifier(data: Data, out: Path, design: Design | None, from_scratch: bool, seed: int) -> None:
    """Teach the classifier from named garments, and calibrate its confidence.

    With a results location as DATA, it learns the corrected categories, and prints how many of
    them it gets right before and after, on ones that it did not learn from.
    """
    from hangtag.training import recipes

    with writing_models(data, out, seed, design, from_scratch) as writer:
        held_out = recipes.classifier(writer, data.sets, data.settings, design, from_scratch)
        rows = [[name, *(f"{count:,}" for count in counts)] for name, *counts in held_out]
        if rows:
            print_table(
                ["Held-out reviewed photos"], ["Photos", "Right before", "Right after"], rows
            )


@train.command()
@data_options("train")
@out_option
@click.option("--views", type=click.IntRange(1), default=2400, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=360, show_default=True)
@seed_option
def tower(data: Data, out: Path, views: int, steps: int, seed: int) -> None:
    """Distil SigLIP's image tower into the quicker one that hangtag runs. Needs no labels."""
    from hangtag.training import recipes

    with writing_models(data, out, seed, views) as writer:
        recipes.tower(writer, data.sets, data.settings, views, steps)


@train.command()
@click.argument("file", type=FILE, required=False)
@click.option("--out", type=FOLDER, help="The new model folder.")
@models_option
def taxonomy(file: Path | None, out: Path | None, models: str | None) -> None:
    """Make models for your own taxonomy, with no photos. Without FILE, print one to edit."""
    from hangtag.engines.model_folder import open_models
    from hangtag.shared.taxonomy import Taxonomy

    base = open_models(settings := Settings.load(models=models))
    if file is None and out is None:
        click.echo(base.taxonomy.written(), nl=False)
        return
    if file is None or out is None:
        raise HangtagError("give both FILE and --out, or neither")
    new = Taxonomy.parse(file.read_bytes(), file)
    require_extra()
    from hangtag.training import recipes
    from hangtag.training.model_writer import ModelWriter

    recipes.taxonomy(writer := ModelWriter(base, out), new, settings)
    save(writer)
