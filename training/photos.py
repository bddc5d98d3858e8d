"""Reads a folder of labelled photos: `labels.csv`, with images and masks named relative to it."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


@dataclass(frozen=True)
class Photo:
    image: Path
    mask: Path | None
    superclasses: tuple[str, ...]  # any of them is right; ("none",) is not a garment
    subclasses: tuple[str, ...]


def read_legend(folder: Path) -> dict[int, tuple[str, str]]:
    """For each mask value, the source's name and its meaning: a superclass, skin, hair or blank."""
    with open(folder / "legend.csv", newline="", encoding="utf-8") as file:
        return {int(row["value"]): (row["name"], row["meaning"]) for row in csv.DictReader(file)}


def read_photos(folder: Path) -> list[Photo]:
    """The training split alone, so that nothing here can be fitted on a measuring split."""
    with open(folder / "labels.csv", newline="", encoding="utf-8") as file:
        return [
            Photo(
                image=folder / row["image"],
                mask=folder / row["mask"] if row.get("mask") else None,
                superclasses=tuple(filter(None, row.get("superclass", "").split("|"))),
                subclasses=tuple(filter(None, row.get("subclass", "").split("|"))),
            )
            for row in csv.DictReader(file)
            if row["split"] == "train"
        ]
