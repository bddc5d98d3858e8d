"""Reads a folder with a `labels.csv`, whose images and masks are named relative to it."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.shared.errors import HangtagError
from hangtag.shared.taxonomy import OTHER
from hangtag.training.data.labels import EXCEPTIONS, Label, Vocabulary
from hangtag.training.data.photos import Mark, Photo

SHEER = ("tights", "stockings")  # neither cloth nor plainly skin
UNSPECIFIED = Label((), (), (PartLabel.TOP, PartLabel.OUTER))


def read_rows(path: Path, *needed: str) -> list[dict[str, str]]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise HangtagError(f"{path} is not UTF-8; save it as CSV UTF-8") from None
    header = text.partition("\n")[0]
    reader = csv.DictReader(text.splitlines(), delimiter=max(",;\t", key=header.count), restval="")
    reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
    if missing := [name for name in needed if name not in reader.fieldnames]:
        raise HangtagError(f"{path} has no column {missing[0]!r} in its first row")
    rows = ({name: row[name].strip() for name in reader.fieldnames} for row in reader)
    return [row for row in rows if row[needed[0]]]


def read_legend(path: Path, vocabulary: Vocabulary) -> dict[int, tuple[str, Label]]:
    """Each mask value's name and label; 0 is the scene."""
    legend = {}
    for row in read_rows(path, "value", "name", "meaning"):
        name, meaning = row["name"], row["meaning"] or OTHER
        if not row["value"].isdecimal():
            raise HangtagError(f"{path}: the value {row['value']!r} is not a whole number")
        label = UNSPECIFIED if meaning == "unsure" else vocabulary.find(meaning, broad=True)
        label = label or vocabulary.labels([meaning], path)[0]
        if name in SHEER:
            label = replace(label, parts=(PartLabel.BACKGROUND, PartLabel.SKIN))
        elif name in EXCEPTIONS:
            label = vocabulary.find(name) or label
        legend[int(row["value"])] = name, label
    return legend


def read_table(folder: Path, vocabulary: Vocabulary, split: str) -> list[Photo]:
    """With a `legend.csv`, masks give every garment; without, the one for sale."""
    table = folder / "labels.csv"
    rows = read_rows(table, "image")
    rows = [row for row in rows if row.get("split", split).lower() == split]
    vocabulary.labels(
        {row[level] for row in rows for level in ("superclass", "subclass") if row.get(level)},
        table,
    )
    legend = read_legend(path, vocabulary) if (path := folder / "legend.csv").exists() else {}
    by_name = dict(legend.values())

    def photo_of(row: dict[str, str]) -> Photo:
        product = vocabulary.find(row.get("superclass", ""), broad=True)
        if narrow := vocabulary.find(row.get("subclass", "")):
            # A source's broad label is the better judge of the superclass.
            product = replace(product or narrow, subclasses=narrow.subclasses)
        marks = None
        if row.get("mask"):
            with Image.open(folder / row["mask"]) as image:
                values = np.asarray(image if legend else image.convert("L"))
            if legend:
                present = [value for value in np.unique(values) if value and value in legend]
                marks = tuple(Mark.of(legend[n][1], values == n) for n in present) or None
            elif product:
                marks = (Mark.of(product, values > 0),)
        tags = (by_name[word] for word in row.get("title", "").split() if word in by_name)
        return Photo(
            folder / row["image"],
            None if legend else product,
            marks,
            body_marked="skin" in by_name,
            tags=tuple(tag for tag in tags if tag.is_garment),
            color=row.get("color", "").lower(),
            group=row.get("group", ""),
        )

    return [photo_of(row) for row in rows]
