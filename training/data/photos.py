"""A labelled photo, whichever format it came in."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as run_lengths

from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.images import Picture, decode
from hangtag.shared.records import digest
from hangtag.training.data.labels import Label

log = logging.getLogger(__name__)

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


@dataclass(frozen=True)
class Mark:
    """One outlined thing. Its mask is kept as run lengths, so that a dataset fits in memory."""

    label: Label
    encoded: dict[str, Any]
    boxed: bool = False  # only its box was given

    @classmethod
    def of(cls, label: Label, mask: np.ndarray, boxed: bool = False) -> Mark:
        return cls(label, run_lengths.encode(np.asfortranarray(mask, np.uint8)), boxed)

    def mask(self, shape: tuple[int, ...] | None = None) -> np.ndarray:
        mask = np.ascontiguousarray(run_lengths.decode(self.encoded))
        if shape and shape[:2] != mask.shape:
            mask = cv2.resize(mask, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return mask.view(bool)


@dataclass(frozen=True)
class Photo:
    image: Path
    product: Label | None = None  # what is for sale, if the photo has a label as a whole
    # With a `product`, its mask alone; without, every garment. None if nothing is outlined.
    marks: tuple[Mark, ...] | None = None
    body_marked: bool = False  # skin and hair are among the marks wherever they show
    tags: tuple[Label, ...] = ()  # every garment in the photo, without saying where
    color: str = ""
    group: str = ""  # photos of one group stay in one fold
    reviewed: bool = False  # its label is a correction to a results location, or a confirmation

    def picture(self) -> Picture:
        try:
            with open(self.image, "rb") as file:
                return decode(file)
        except (ProductError, OSError) as error:
            raise HangtagError(f"{self.image}: {error}") from None

    def is_readable(self) -> bool:
        try:
            return bool(self.picture())
        except HangtagError as error:
            log.warning("left out %s", error)
            return False

    def fingerprint(self) -> str:
        """Changes with the file or its labels."""
        found = self.image.stat()
        return digest(
            repr(replace(self, image=self.image.resolve())), found.st_size, found.st_mtime_ns
        )

    def unboxed(self) -> Photo:
        """With its boxes as mere tags."""
        return replace(self, marks=None, tags=self.tags or tuple(m.label for m in self.garments))

    @property
    def outlined(self) -> bool:
        return self.marks is not None and not any(mark.boxed for mark in self.marks)

    @property
    def garments(self) -> list[Mark]:
        return [mark for mark in self.marks or () if mark.label.is_garment]
