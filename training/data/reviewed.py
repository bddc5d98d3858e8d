"""The photos of a results location whose category someone corrected or confirmed."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.followers import near
from hangtag.market.corrections.log import Correction
from hangtag.market.corrections.rules import rules_of
from hangtag.market.vectors import vectors_in
from hangtag.pipeline.photos import Downloader
from hangtag.shared.embeddings import SIZE
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.locations import is_web
from hangtag.shared.records import digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.blobs import Folder
from hangtag.shared.taxonomy import OTHER
from hangtag.training.data.labels import Vocabulary
from hangtag.training.data.photos import Photo
from hangtag.training.parallel import on_all_cores

log = logging.getLogger(__name__)


def is_location(name: str) -> bool:
    path = Path(name)
    return "://" in name or (path / "_corrections").is_dir() or any(path.glob("job=*"))


def groups_of(corrections: Sequence[Correction]) -> np.ndarray:
    """Near-identical photos share a number, so that none is tested after its copy was taught."""
    vectors = vectors_in(b"".join(one.embedding or bytes(SIZE) for one in corrections))
    hits, size = near(vectors, vectors), len(corrections)
    _, firsts, places = np.unique([c.image_url for c in corrections], True, True)
    ends = np.append(hits["photo"], np.arange(size)), np.append(hits["source"], firsts[places])
    links = coo_array((np.ones(len(ends[0])), ends), (size, size))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def fetched(image_url: str, downloader: Downloader, kept: Folder) -> Path | None:
    """A downloaded photo is kept, as shops take theirs down."""
    path = kept.root / digest(image_url) if is_web(image_url) else Path(image_url)
    if is_web(image_url) and not os.path.exists(path):
        try:
            with downloader.start(image_url).result() as photo:
                kept.put(path.name, photo.read())
        except ProductError as error:
            log.warning("left out %s: %s", image_url, error.message)
            return None
    return path


def read_reviewed(location: str, vocabulary: Vocabulary, settings: Settings) -> list[Photo]:
    categories = rules_of(Catalogue.open(location, settings)).categories.corrections
    if not (said := [one for one in categories if one.image_url]):
        raise HangtagError(f"{location} has no corrected category with a photo to learn from")
    names = [one.subclass or one.superclass or OTHER for one in said]
    vocabulary.labels(names, location)
    kept = Folder(str(settings.writable_cache / "reviewed-photos"))
    with closing(Downloader(settings)) as downloader:
        paths = list(
            on_all_cores(lambda one: fetched(one.image_url, downloader, kept), said, "fetching")
        )
    found = [
        Photo(path, vocabulary.find(name, not one.subclass), group=f"{location} {n}", reviewed=True)
        for one, name, path, n in zip(said, names, paths, groups_of(said), strict=True)
        if path
    ]
    if not (photos := [photo for photo in found if photo.is_readable()]):
        raise HangtagError(f"none of the corrected photos of {location} can be read")
    return photos
