"""A model folder: the shipped one, or one that `hangtag train` wrote. See docs/training.md."""

import hashlib
import os
import re
import zipfile
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import open_blobs
from hangtag.shared.storage.files import atomic_write
from hangtag.shared.storage.formats import decode_versioned
from hangtag.shared.taxonomy import STANDARD, Taxonomy

SHIPPED = Path(__file__).parent / "models"
FORMAT = 1
MANIFEST, TAXONOMY = "models.json", "taxonomy.json"
MODEL_FILE = re.compile(r"[\w-]+\.(json|onnx|npz|safetensors)")


class Choice(Struct, frozen=True):
    """One step down a crop classifier's hierarchy. With no network, all are equally likely."""

    options: dict[str, Choice | None]  # None where the option is a class
    network: str | None = None


def choices_in(choice: Choice) -> list[Choice]:
    return [choice, *(one for c in choice.options.values() if c for one in choices_in(c))]


class Crops(Struct, frozen=True):
    side: int
    root: Choice


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    detected: list[str] | None = (
        None  # the superclasses of a detector, which replaces the segmenter
    )
    crops: Crops | None = None  # networks that replace the tower

    @property
    def crop_choices(self) -> list[Choice]:
        """Those that have a network."""
        return [one for one in choices_in(self.crops.root) if one.network] if self.crops else []

    @property
    def other_networks(self) -> list[str]:
        detector = ["detector", "skin"] if self.detected else []
        return detector + [str(choice.network) for choice in self.crop_choices]


def sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Models:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self.folder = folder
        self.checksum = cache(lambda name: sha256(self.path(name)))
        content = self.path(MANIFEST).read_bytes()
        try:
            self.manifest = decode_versioned(
                content, Manifest, FORMAT, f"{folder} is a model folder"
            )
        except msgspec.DecodeError as error:
            raise HangtagError(f"{folder / MANIFEST} is damaged: {error}") from None

    def path(self, name: str) -> Path:
        if not (MODEL_FILE.fullmatch(name) and (path := self.folder / name).is_file()):
            raise HangtagError(f"{self.folder} is not a whole model folder: it has no {name}")
        return path

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        try:
            with open(self.path(name), "rb") as file:
                return dict(np.load(file))
        except ValueError, EOFError, zipfile.BadZipFile:
            raise HangtagError(f"{self.path(name)} is damaged") from None

    def version(self, *names: str) -> str:
        return digest([*map(self.checksum, names)])[:12]

    @cached_property
    def taxonomy(self) -> Taxonomy:
        if self.folder == SHIPPED:
            return STANDARD
        return Taxonomy.parse(self.path(TAXONOMY).read_bytes(), self.path(TAXONOMY))

    @cached_property
    def segmenter_version(self) -> str:
        if self.manifest.detected:
            return self.version("detector.onnx", "skin.onnx")
        return self.version("segmenter.onnx")

    @cached_property
    def classifier_version(self) -> str:
        names = [f"{choice.network}.onnx" for choice in self.manifest.crop_choices]
        files = self.version(*names or ("tower.npz", "head.npz"))
        return digest(files, self.manifest.crops, self.taxonomy.tree)[:12]

    def outdated(self) -> HangtagError:
        return HangtagError(
            f"{self.folder / TAXONOMY} has changed since the classifier was made; "
            f"run: hangtag train taxonomy {self.folder / TAXONOMY} --out FOLDER"
        )


def from_hub(name: str, cache: Path) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    patterns = ["*.json", "*.onnx", "*.npz", "segmenter.safetensors"]
    try:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                cache_dir=cache / "hub",
                allow_patterns=patterns,
            )
        )
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise HangtagError(
            f"cannot download {name} from the model hub ({type(error).__name__})"
        ) from error


def from_bucket(location: str, cache: Path) -> Path:
    """Kept under a name that changes whenever any of its files does."""
    bucket = open_blobs(location)
    etags = {entry.key: entry.version for entry in bucket.entries(MODEL_FILE)}
    if MANIFEST not in etags:
        raise HangtagError(f"{location} is not a whole model folder: it has no {MANIFEST}")
    folder = cache / "models" / digest(location, etags)
    for key in etags:
        if not (folder / key).exists():
            with atomic_write(folder / key) as file:
                file.write(bucket.get(key))
    return folder


def open_models(settings: Settings) -> Models:
    if not (location := settings.models):
        return Models()
    if location.startswith("hf://"):
        return Models(from_hub(location.removeprefix("hf://"), settings.writable_cache))
    if "://" in location:
        return Models(from_bucket(location, settings.writable_cache))
    if not (folder := Path(location).expanduser()).is_dir():
        raise HangtagError(
            f"{location}: no such folder; models are in a folder, at s3://BUCKET/PREFIX, "
            "or at hf://OWNER/REPOSITORY"
        )
    return Models(folder)
