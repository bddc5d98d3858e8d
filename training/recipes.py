"""What each `hangtag train` command makes of a draft."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import torch
from msgspec.structs import replace
from safetensors.torch import save

from hangtag.engines.classifier import Classifier
from hangtag.engines.head import Head
from hangtag.engines.loading import Engines, load_engines
from hangtag.engines.parts import DETECTOR_SIDE, SEGMENTER_SIDE
from hangtag.engines.siglip import tower_weights
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.shared.taxonomy import Taxonomy
from hangtag.training import head as heads
from hangtag.training.crops import CropTrainer, Design
from hangtag.training.draft import Draft, exported
from hangtag.training.photos import Photo
from hangtag.training.prompts import head_for
from hangtag.training.samples import Samples
from hangtag.training.segmenter import train_segmenter
from hangtag.training.skin import train_skin
from hangtag.training.tower import MEASURED_VIEWS, figures_from, train_tower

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


def base_engines(draft: Draft, settings: Settings, tower: bool = False) -> closing[Engines]:
    if tower and draft.manifest.crops:
        raise HangtagError(f"{draft.base.folder} has a classifier of its own; name its --backbone")
    return closing(load_engines(replace(settings, models=str(draft.base.folder))))


def put_segmenter(draft: Draft, network: torch.nn.Module) -> None:
    # Halved, as they only start further training.
    state = network.state_dict().items()
    weights = {name: x.half() if x.ndim > 1 else x for name, x in state}
    draft.files["segmenter.safetensors"] = save({n: x.contiguous() for n, x in weights.items()})
    draft.files["segmenter.onnx"] = exported(network, SEGMENTER_SIDE)
    draft.change(detected=None)


def segmenter(draft: Draft, datasets: Datasets, steps: int, from_scratch: bool) -> None:
    start = None if from_scratch else draft.base.path("segmenter.safetensors")
    put_segmenter(
        draft, train_segmenter(outlined(datasets), start, draft.course("segmenter", steps))
    )


def detector(
    draft: Draft,
    datasets: Datasets,
    steps: int,
    skin_steps: int,
    from_scratch: bool,
    checkpoint: Path | None,
    superclasses: list[str] | None,
) -> None:
    try:
        from hangtag.training import mask_rcnn
    except ImportError as error:
        raise HangtagError(f"{error}; docs/training.md says how to install detectron2") from None
    from hangtag.training.mask_rcnn_graph import FixedMaskRcnn

    samples = outlined(datasets)
    with_skin = [one for one in samples if one.photos[0].body_marked]
    photos = [photo for one in samples for photo in one.photos if not photo.product]
    if not with_skin:
        raise HangtagError(
            "the U-Net needs a dataset with skin outlined; `hangtag label` makes one"
        )
    torch.manual_seed(draft.seed)
    superclasses = superclasses or list(draft.taxonomy.zone_of)
    model = mask_rcnn.build(len(superclasses), checkpoint, from_scratch, as_it_is=not steps)
    mask_rcnn.train(model, photos, superclasses, draft.course("detector", steps))
    skin = train_skin(with_skin, draft.course("skin", skin_steps))
    draft.files["detector.onnx"] = exported(FixedMaskRcnn(model), DETECTOR_SIDE)
    draft.files["skin.onnx"] = exported(skin, DETECTOR_SIDE)
    draft.change(detected=superclasses)


def labelled(datasets: Datasets) -> list[Photo]:
    photos = [photo for photo in chain(*datasets) if photo.product or photo.garments]
    if not photos:
        raise HangtagError("these photos have no labels; `hangtag label` makes some")
    return photos


def classifier(
    draft: Draft, datasets: Datasets, settings: Settings, design: Design | None, from_scratch: bool
) -> None:
    photos = labelled(datasets)
    with base_engines(draft, settings, tower=not design) as engines:
        if design:
            draft.change(crops=CropTrainer(photos, engines.segmenter, design, draft).train())
            return
        head = draft.base.arrays("head.npz")
        head = heads.uncorrected(head) if from_scratch else head
        before = Classifier(engines.networks["classifier"], Head(head, engines.classes))
        evidence = heads.gather(photos, engines.segmenter, before, draft.seed, draft.kept("rows"))
    draft.put_arrays("head.npz", heads.corrected(head, evidence, engines.classes, draft.seed))


def tower(draft: Draft, datasets: Datasets, settings: Settings, views: int, steps: int) -> None:
    with base_engines(draft, settings, tower=True) as engines:
        figures = figures_from(datasets, engines.segmenter, views, draft.seed)
    if len(figures) < MEASURED_VIEWS:
        raise HangtagError(
            f"the tower needs {MEASURED_VIEWS} views or more, to be rounded to 8 bits"
        )
    head, weights = draft.base.arrays("head.npz"), tower_weights(settings.cache_folder)
    prompts = head["prompts"][["=" not in label for label in head["labels"]]].astype("float32")
    course = draft.course("tower", steps)
    draft.put_arrays(
        "tower.npz", train_tower(weights, figures, prompts, course, draft.kept("teacher"))
    )


def taxonomy(draft: Draft, new: Taxonomy, settings: Settings) -> None:
    if draft.manifest.other_networks:
        raise HangtagError(
            f"the networks in {draft.base.folder} learned their classes from photos; "
            "change the taxonomy of the shipped models, and train from that folder"
        )
    draft.taxonomy = new
    draft.put_arrays(
        "head.npz", head_for(new, draft.base.arrays("head.npz"), settings.cache_folder)
    )
