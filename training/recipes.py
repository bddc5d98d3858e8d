"""What each `hangtag train` command puts into the new model folder."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import torch
from msgspec.structs import replace
from safetensors.torch import save

from hangtag.engines.classification.classifier import Classifier
from hangtag.engines.classification.head import Head
from hangtag.engines.classification.siglip import tower_weights
from hangtag.engines.loading import Engines, load_engines
from hangtag.engines.shapes import DETECTOR_SIDE, SEGMENTER_SIDE
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.shared.taxonomy import Taxonomy
from hangtag.training.data.photos import Photo
from hangtag.training.data.samples import Samples
from hangtag.training.model_writer import ModelWriter, exported
from hangtag.training.trainers import head as heads
from hangtag.training.trainers.crop_classifier import CropTrainer, Design
from hangtag.training.trainers.prompts import head_for
from hangtag.training.trainers.segmenter import train_segmenter
from hangtag.training.trainers.skin import train_skin
from hangtag.training.trainers.tower import MEASURED_VIEWS, figures_from, train_tower

Datasets = Sequence[Sequence[Photo]]


def outlined(datasets: Datasets) -> list[Samples]:
    """A dataset that is given twice is read once."""
    samples = {id(photos): Samples(photos) for photos in datasets}
    if not all(any(photo.garments for photo in one.photos) for one in samples.values()):
        raise HangtagError(
            "a segmenter learns from outlines, and a dataset here has only boxes or classes; "
            "`hangtag label` draws outlines for it"
        )
    return [samples[id(photos)] for photos in datasets]


def base_engines(writer: ModelWriter, settings: Settings, tower: bool = False) -> closing[Engines]:
    if tower and writer.manifest.crops:
        raise HangtagError(f"{writer.base.folder} has a classifier of its own; name its --backbone")
    return closing(load_engines(replace(settings, models=str(writer.base.folder))))


def put_segmenter(writer: ModelWriter, network: torch.nn.Module) -> None:
    # Halved, as they only start further training.
    state = network.state_dict().items()
    weights = {name: x.half() if x.ndim > 1 else x for name, x in state}
    writer.files["segmenter.safetensors"] = save({n: x.contiguous() for n, x in weights.items()})
    writer.files["segmenter.onnx"] = exported(network, SEGMENTER_SIDE)
    writer.change(detected=None)


def segmenter(writer: ModelWriter, datasets: Datasets, steps: int, from_scratch: bool) -> None:
    start = None if from_scratch else writer.base.path("segmenter.safetensors")
    put_segmenter(
        writer, train_segmenter(outlined(datasets), start, writer.loop("segmenter", steps))
    )


def detector(
    writer: ModelWriter,
    datasets: Datasets,
    steps: int,
    skin_steps: int,
    from_scratch: bool,
    checkpoint: Path | None,
    superclasses: list[str] | None,
) -> None:
    try:
        from hangtag.training.trainers import mask_rcnn
    except ImportError as error:
        raise HangtagError(f"{error}; docs/training.md says how to install detectron2") from None
    from hangtag.training.trainers.mask_rcnn_graph import FixedMaskRcnn

    samples = outlined(datasets)
    with_skin = [one for one in samples if one.photos[0].body_marked]
    photos = [photo for one in samples for photo in one.photos if not photo.product]
    if not with_skin:
        raise HangtagError(
            "the U-Net needs a dataset with skin outlined; `hangtag label` makes one"
        )
    torch.manual_seed(writer.seed)
    superclasses = superclasses or list(writer.taxonomy.zone_of)
    model = mask_rcnn.build(len(superclasses), checkpoint, from_scratch, as_it_is=not steps)
    mask_rcnn.train(model, photos, superclasses, writer.loop("detector", steps))
    skin = train_skin(with_skin, writer.loop("skin", skin_steps))
    writer.files["detector.onnx"] = exported(FixedMaskRcnn(model), DETECTOR_SIDE)
    writer.files["skin.onnx"] = exported(skin, DETECTOR_SIDE)
    writer.change(detected=superclasses)


def labelled(datasets: Datasets) -> list[Photo]:
    photos = [photo for photo in chain(*datasets) if photo.product or photo.garments]
    if not photos:
        raise HangtagError("these photos have no labels; `hangtag label` makes some")
    return photos


def classifier(
    writer: ModelWriter,
    datasets: Datasets,
    settings: Settings,
    design: Design | None,
    from_scratch: bool,
) -> list[heads.HeldOut]:
    """How it does on reviewed photos, if there are any."""
    photos = labelled(datasets)
    with base_engines(writer, settings, tower=not design) as engines:
        if design:
            writer.change(crops=CropTrainer(photos, engines.segmenter, design, writer).train())
            return []
        head = writer.base.arrays("head.npz")
        head = heads.uncorrected(head) if from_scratch else head
        before = Classifier(engines.networks["classifier"], Head(head, engines.classes))
        embeddings = heads.gather(
            photos, engines.segmenter, before, writer.seed, writer.kept("rows")
        )
    head, held_out = heads.corrected(head, embeddings, engines.classes, writer.seed)
    writer.put_arrays("head.npz", head)
    return held_out


def tower(
    writer: ModelWriter, datasets: Datasets, settings: Settings, views: int, steps: int
) -> None:
    with base_engines(writer, settings, tower=True) as engines:
        figures = figures_from(datasets, engines.segmenter, views, writer.seed)
    if len(figures) < MEASURED_VIEWS:
        raise HangtagError(
            f"the tower needs {MEASURED_VIEWS} views or more, to be rounded to 8 bits"
        )
    head, weights = writer.base.arrays("head.npz"), tower_weights(settings.cache_folder)
    prompts = head["prompts"][["=" not in label for label in head["labels"]]].astype("float32")
    loop = writer.loop("tower", steps)
    writer.put_arrays(
        "tower.npz", train_tower(weights, figures, prompts, loop, writer.kept("teacher"))
    )


def taxonomy(writer: ModelWriter, new: Taxonomy, settings: Settings) -> None:
    if writer.manifest.other_networks:
        raise HangtagError(
            f"the networks in {writer.base.folder} learned their classes from photos; "
            "change the taxonomy of the shipped models, and train from that folder"
        )
    writer.taxonomy = new
    writer.put_arrays(
        "head.npz", head_for(new, writer.base.arrays("head.npz"), settings.cache_folder)
    )
