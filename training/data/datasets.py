"""Finds out which format a dataset is in, and reads or writes it through `supervision`."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import supervision as sv
import yaml

from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import IMAGE_SUFFIXES
from hangtag.training.data.labels import Label, Vocabulary
from hangtag.training.data.photos import Mark, Photo
from hangtag.training.data.table import read_table
from hangtag.training.parallel import on_all_cores

# What other tools call each split's folder, the likeliest first.
SPLITS = {"train": ("train",), "dev": ("dev", "val", "valid", "validation", "test")}


def images_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(path for path in found if not path.name.startswith("."))


def split_of(folder: Path, split: str) -> Path:
    """The split's own folder, if the dataset has such folders."""
    for name in SPLITS.get(split, (split,)):
        if (folder / name).is_dir():
            return folder / name
    if (folder / "train").is_dir():
        raise HangtagError(f"{folder} has a train folder, but none for the split {split!r}")
    return folder


def marked(dataset: sv.DetectionDataset, vocabulary: Vocabulary, source: Path) -> Iterator[Photo]:
    used = sorted({int(n) for found in dataset.annotations.values() for n in class_ids(found)})
    names = [dataset.classes[number] for number in used]
    labels = dict(zip(used, vocabulary.labels(names, source), strict=True))
    body_marked = any(vocabulary.find(n) == vocabulary.find("skin") for n in dataset.classes)
    for path in dataset.image_paths:
        found, photo = dataset.annotations.pop(path), Photo(Path(path), body_marked=body_marked)
        masks = found.mask
        if masks is None and len(found):
            masks = sv.xyxy_to_mask(found.xyxy, photo.picture().size)
        marks = (
            Mark.of(labels[number], np.asarray(masks[index]), boxed=found.mask is None)
            for index, number in enumerate(class_ids(found))
            if masks is not None
        )
        yield replace(photo, marks=tuple(marks))


def class_ids(found: sv.Detections) -> list[int]:
    return [] if found.class_id is None else list(found.class_id)


def read_coco(file: Path, split: str) -> sv.DetectionDataset:
    """Its images are beside it, or where COCO's own layout has them."""
    root = file.parent.parent if file.parent.name == "annotations" else file.parent
    own = file.stem.rpartition("_")[2]
    places = (root / "images" / own, root / own, root / "images" / split, root / "images", root)
    images = next(filter(Path.is_dir, places))
    return sv.DetectionDataset.from_coco(str(images), str(file), mask_rasterizer="supervision")


def read_yolo(file: Path, split: str) -> sv.DetectionDataset:
    root = split_of(file.parent, split)
    images = split_of(root / "images", split)
    labels = root / "labels" / images.relative_to(root / "images")
    return sv.DetectionDataset.from_yolo(str(images), str(labels), str(file), compact_masks=True)


def read_outlined(path: Path, split: str) -> sv.DetectionDataset | None:
    if path.is_file():
        return read_coco(path, split) if path.suffix.lower() == ".json" else read_yolo(path, split)
    if settings := sorted(path.glob("*.y*ml")):
        return read_yolo(settings[0], split)
    folder = split_of(path, split)
    files = sorted([*folder.glob("*.json"), *path.glob("annotations/*.json")])
    if not files:
        return None
    if b'"shapes"' in files[0].read_bytes():
        return sv.DetectionDataset.from_labelme(str(folder), str(folder))
    if len(files) > 1:
        raise HangtagError(f"{path} has several COCO files; name one, such as {files[0]}")
    return read_coco(files[0], split)


def read_folders(folder: Path, vocabulary: Vocabulary) -> list[Photo]:
    dataset = sv.ClassificationDataset.from_folder_structure(str(folder))
    names = [dataset.classes[dataset.annotations[path].class_id[0]] for path in dataset.image_paths]
    labels = vocabulary.labels(names, folder)
    return [
        Photo(Path(path), label) for path, label in zip(dataset.image_paths, labels, strict=True)
    ]


def read_dataset(path: Path, vocabulary: Vocabulary, split: str = "train") -> list[Photo]:
    """Of a dataset that has splits, one alone, so that nothing is fitted on a measuring split."""
    try:
        if (path / "labels.csv").is_file():
            photos = read_table(path, vocabulary, split)
        elif (outlined := read_outlined(path, split)) is not None:
            photos = list(marked(outlined, vocabulary, path))
        else:
            folder = split_of(path, split)
            loose = any(file.suffix.lower() in IMAGE_SUFFIXES for file in folder.iterdir())
            photos = (
                list(map(Photo, images_in(folder))) if loose else read_folders(folder, vocabulary)
            )
    except (ValueError, KeyError, TypeError, IndexError, yaml.YAMLError) as error:
        raise HangtagError(f"cannot read the dataset {path}: {error!r}") from None
    # Now, and not hours into a run.
    readable = list(compress(photos, on_all_cores(Photo.is_readable, photos, path.name)))
    if not readable:
        raise HangtagError(f"{path} has no readable photos in the split {split!r}")
    return readable


def write_dataset(photos: Sequence[Photo], folder: Path, form: str) -> None:
    """As COCO or YOLO, with copies of the photos."""
    labels: list[Label] = [mark.label for photo in photos for mark in photo.marks or ()]
    classes = sorted({label.name for label in labels} | {"skin", "hair"})
    (folder / "images").mkdir(parents=True, exist_ok=True)
    annotations = {}
    for number, photo in enumerate(photos):
        # Numbered, since photos from several folders may share a name.
        copy = shutil.copyfile(photo.image, folder / "images" / f"{number:06}-{photo.image.name}")
        found = sv.Detections.empty()
        if photo.marks:
            masks = np.stack([mark.mask() for mark in photo.marks])
            boxes = sv.mask_to_xyxy(masks)
            found = sv.Detections(
                boxes.astype(np.float32),
                sv.CompactMask.from_dense(masks, boxes, masks.shape[1:]),
                class_id=np.array([classes.index(mark.label.name) for mark in photo.marks]),
            )
            if form == "coco":
                found.data["iscrowd"] = np.zeros(len(masks), int)
        annotations[str(copy)] = found
    dataset = sv.DetectionDataset(classes, list(annotations), annotations)
    if form == "coco":
        dataset.as_coco(annotations_path=str(folder / "annotations.json"))
    else:
        dataset.as_yolo(None, str(folder / "labels"), str(folder / "data.yaml"))
