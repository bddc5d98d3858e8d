"""What `train`, `label` and `evaluate` share."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.options import Command, models_option, pairs
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.training.data.photos import Photo

FOLDER = click.Path(file_okay=False, path_type=Path)
seed_option = click.option("--seed", type=click.IntRange(0, 2**20), default=0, show_default=True)


def require_extra() -> None:
    for name in ("torch", "timm", "supervision", "transformers"):
        if not find_spec(name):
            raise HangtagError(f"this command needs {name}; install hangtag[train]")


class Data:
    """The datasets that a command was given, and the models that it starts from."""

    def __init__(
        self, paths: Sequence[str], split: str, renames: dict[str, str], models: str | None
    ) -> None:
        from hangtag.engines.model_folder import open_models
        from hangtag.training.data.datasets import read_dataset
        from hangtag.training.data.labels import Vocabulary
        from hangtag.training.data.reviewed import is_location, read_reviewed

        self.settings = Settings.load(models=models)
        self.models = open_models(self.settings)
        self.vocabulary = Vocabulary(self.models.taxonomy, renames)
        read = {
            path: read_reviewed(path, self.vocabulary, self.settings)
            if is_location(path)
            else read_dataset(Path(path), self.vocabulary, split)
            for path in dict.fromkeys(paths)
        }
        self.sets: list[list[Photo]] = [read[path] for path in paths]

    @property
    def photos(self) -> list[Photo]:
        return [photo for photos in self.sets for photo in photos]


def existing(context: click.Context, parameter: click.Parameter, names: Sequence[str]) -> list[str]:
    """A results location may be on S3."""
    on_disk = click.Path(exists=True)
    return [n if "://" in n else str(on_disk.convert(n, parameter, context)) for n in names]


def data_options(split: str) -> Callable[[Command], Command]:
    """Passes the command its `data`."""

    def decorate(command: Command) -> Command:
        @click.argument(
            "paths",
            metavar="DATA...",
            nargs=-1,
            required=True,
            callback=existing,
        )
        @click.option("--split", default=split, show_default=True, help="Where data has splits.")
        @click.option(
            "--rename", multiple=True, metavar="NAME=CLASS", help="What a dataset's class means."
        )
        @models_option
        @wraps(command)
        def with_data(
            paths: list[str],
            split: str,
            rename: tuple[str, ...],
            models: str | None,
            **others: Any,
        ) -> Any:
            require_extra()
            return command(Data(paths, split.lower(), pairs("--rename", rename), models), **others)

        return with_data

    return decorate


def design_options(command: Command) -> Command:
    """Passes the command a `design`, or None for the usual classifier, and `from_scratch`."""

    @click.option(
        "--backbone",
        metavar="NAME",
        help="Train a timm model, torchvision/NAME, lenet5 or cnn.  [default: adapt SigLIP]",
    )
    @click.option(
        "--hierarchy",
        type=click.Choice(["zone", "superclass", "flat"]),
        default="superclass",
        show_default=True,
        help="With --backbone: the first level that has a network.",
    )
    @click.option(
        "--side",
        type=click.IntRange(32, 1024),
        default=128,
        show_default=True,
        help="Of its crops.",
    )
    @click.option(
        "--epochs", type=click.IntRange(1), default=10, show_default=True, help="Most, in a stage."
    )
    @click.option("--from-scratch", is_flag=True, help="Drop what was learned from other photos.")
    @wraps(command)
    def with_design(
        data: Data, backbone: str | None, hierarchy: str, side: int, epochs: int, **others: Any
    ) -> Any:
        from hangtag.training.trainers.crop_classifier import Design

        design: Design | None = None
        if backbone:
            design = Design(backbone, hierarchy, side, epochs, not others["from_scratch"])
        return command(data, design=design, **others)

    return with_design
