"""`hangtag similar`: the stored products that look like one photo."""

import os
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from hangtag import queries
from hangtag.engines.loading import Engines
from hangtag.market.rivals.look_alikes import LookAlike, look_alikes
from hangtag.market.selection import Selected
from hangtag.pipeline.embedding import color_features
from hangtag.pipeline.garments import Appearance, VisionOptions, VisionOutcome, find_garments
from hangtag.pipeline.photos import Downloader, picture_of
from hangtag.shared.credentials import without_credentials
from hangtag.shared.embeddings import model_name
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.locations import is_web
from hangtag.shared.settings import Settings
from hangtag.warm_engines import load_engines


def embedding_of(photo: str, settings: Settings) -> tuple[np.ndarray, str]:
    """Of the garment for sale, with the name of the model."""
    name = without_credentials(photo)
    with closing(Downloader(settings)) as downloader:
        picture = picture_of(downloader.start(photo if is_web(photo) else os.path.abspath(photo)))
    if isinstance(picture, ProductError):
        raise HangtagError(f"{name}: {picture.message}")
    with closing(load_engines(settings)) as engines:
        (seen,) = find_garments(engines, [picture], [VisionOptions(measure=True)])
    return embedding_in(seen, engines, name)


def embedding_in(seen: VisionOutcome, engines: Engines, name: str) -> tuple[np.ndarray, str]:
    """`name` is the photo's, for messages."""
    if isinstance(seen, ProductError) or not seen.garments:
        raise HangtagError(f"{name}: {getattr(seen, 'message', 'it shows no garment')}")
    compact, appearance = seen.garments[0].compact, seen.garments[0].appearance
    if not (compact and isinstance(appearance, Appearance)):
        raise HangtagError("these models give no embeddings; use ones with SigLIP's classifier")
    vector = np.frombuffer(compact + color_features(appearance.colors), np.int8)
    return vector, model_name(engines.models.classifier_version)


def similar(
    photo: queries.Location,
    location: queries.Location | None,
    settings: Settings,
    top: int = 10,
    date: queries.Day = None,
    **filters: queries.Names,
) -> Iterator[LookAlike]:
    queries.check_top(top)
    catalogue = queries.holding_results(location)
    selected: Selected = queries.select(catalogue, current=True, until=date, **filters)  # type: ignore[arg-type]
    return look_alikes(selected, *embedding_of(os.fspath(photo), settings), top)
