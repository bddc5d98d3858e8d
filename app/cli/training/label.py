"""`hangtag label`."""

import logging
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from hangtag.cli.training.options import FOLDER, Data, data_options
from hangtag.shared.errors import HangtagError

log = logging.getLogger(__name__)


@click.command()
@data_options("train")
@click.option("--out", type=FOLDER, required=True, help="A new folder for the dataset.")
@click.option(
    "--format", "form", type=click.Choice(["coco", "yolo"]), default="coco", show_default=True
)
@click.option(
    "--confidence",
    type=click.FloatRange(0, 1),
    default=0.85,
    show_default=True,
    help="Photos below this go to review.",
)
@click.option(
    "--teacher",
    type=click.Choice(["own", "sam"]),
    default="own",
    show_default=True,
    help="sam is slower, and for photos of one unworn garment whose class is known.",
)
def label(data: Data, out: Path, form: str, confidence: float, teacher: str) -> None:
    """Outline and name the garments in photos that have no outlines.

    DATA is a folder of photos, or a dataset whose classes or tags guide the labels.
    """
    from hangtag.engines.loading import load_engines
    from hangtag.training.labelling.pseudo_labels import label_photos, propose

    photos = [photo.unboxed() for photo in data.photos if not photo.outlined]
    if not photos:
        raise HangtagError("every photo has outlines already")
    if teacher == "sam":
        from hangtag.training.labelling.sam import load_teacher, propose_outline

        sam = partial(propose_outline, teacher=load_teacher())
        counts = label_photos(photos, sam, out, form, confidence)
    else:
        with closing(load_engines(data.settings)) as engines:
            own = partial(propose, engines=engines, vocabulary=data.vocabulary)
            counts = label_photos(photos, own, out, form, confidence)
    log.info(
        "%d photos are model-labelled in %s; %d are listed in its review.csv",
        counts[0],
        out,
        counts[1],
    )
