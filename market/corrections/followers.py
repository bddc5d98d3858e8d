"""Finds the photos that are near-identical to one whose category was corrected."""

import threading
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hangtag.market.catalogue import Catalogue, fetch
from hangtag.market.corrections.log import Correction
from hangtag.market.corrections.rules import Lookup
from hangtag.market.identity import key_of
from hangtag.market.snapshots import POSITION
from hangtag.market.vectors import unit, vectors_in
from hangtag.shared.embeddings import SIZE, VISUAL_SIZE
from hangtag.shared.taxonomy import OTHER
from hangtag.text.lexicon import category_in
from hangtag.text.words import title_words

# Cosines. On training photos, nine in ten resized or cropped copies reach both, and no two photos
# of different categories reach the first. The second cuts the pairs of other styles from 70 to 8.
SAME_LOOK, SAME_COLORS = 0.87, 0.9
ROWS_AT_ONCE = 65_536  # 13 MB
SCORES_AT_ONCE = 2**20  # they stay in the processor's cache
MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=SIZE // 8) | 1
HIT = np.dtype([("photo", np.int64), ("source", np.int64), ("cosine", np.float32)])
NEWEST_PHOTOS = f"""
select photo_key, (max(recency) & {POSITION})::bigint as position from offers
where not no_photos and garments > 0 and photo_key in (from wanted) group by all"""


def near(photos: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The pairs of embeddings that are near-identical, as HITs that number the rows of each."""
    found, step = [np.zeros(0, HIT)], max(1, SCORES_AT_ONCE // max(len(sources), 1))
    looks = unit(sources[:, :VISUAL_SIZE].astype(np.float32))
    for start in range(0, len(photos) * bool(len(sources)), step):
        cosines = unit(photos[start : start + step, :VISUAL_SIZE].astype(np.float32)) @ looks.T
        rows = np.flatnonzero(cosines.max(axis=1) >= SAME_LOOK)
        at, columns = np.nonzero(cosines[rows] >= SAME_LOOK)
        hits = np.rec.fromarrays([rows[at] + start, columns, cosines[rows[at], columns]], HIT)
        pairs = photos[hits["photo"]], sources[columns]
        ours, theirs = (unit(one[:, VISUAL_SIZE:].astype(np.float32)) for one in pairs)
        found.append(hits[np.einsum("ij,ij->i", ours, theirs) >= SAME_COLORS])
    return np.concatenate(found)


def title_allows(title: str | None, brand: str | None, source: Correction) -> bool:
    """One photo may sell a top and its skirt, and one placeholder a whole shop."""
    said = category_in(title_words(title, brand), None)
    if said.superclass is None or said == category_in(title_words(source.title, brand), None):
        return True
    is_open = said.broad or not (said.subclass and source.subclass)
    return said.superclass == (source.superclass or OTHER) and (
        is_open or said.subclass == source.subclass
    )


class Followers:
    """Each stored photo is compared once with each correction, when it is first read."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.lock = catalogue, threading.Lock()
        self.sources: dict[str, Correction] = {}  # only ever added to
        self.vectors: dict[str, np.ndarray] = {}  # by model, a row for each source
        self.compared = np.zeros(len(catalogue), np.int32)  # with so many of the sources
        self.hashes = np.zeros(len(catalogue), np.int64)  # of their embeddings; zero for none
        # The hashes that were compared with this range of the sources.
        self.done, self.done_with = np.zeros(0, np.int64), (0, 0)
        self.hits = np.zeros(0, HIT)  # each photo is given by its hash

    def find(self, positions: np.ndarray, categories: Lookup) -> np.ndarray:
        """For each, the number of the nearest correction that it is near-identical to, or -1."""
        found = np.full(len(positions), -1)
        embedded = positions[self.catalogue.may_have_embeddings(positions)]
        if not (len(embedded) and categories.corrections):
            return found
        numbers = {one.id: number for number, one in enumerate(categories.corrections)}
        with self.lock:
            self.sources |= {one.id: one for one in categories.corrections}
            self._compare(np.unique(embedded[self.compared[embedded] < len(self.sources)]))
            hits, holding = self.hits, np.array([numbers.get(id, -1) for id in self.sources])
        if len(hits := hits[holding[hits["source"]] >= 0]):
            # Of equally near ones, the newest.
            order = np.lexsort((-holding[hits["source"]], -hits["cosine"], hits["photo"]))
            hits, hashes = hits[order], self.hashes[positions]
            at = np.searchsorted(hits["photo"], hashes).clip(max=len(hits) - 1)
            found = np.where(hits["photo"][at] == hashes, holding[hits["source"][at]], -1)
        return found

    def vectors_of(self, categories: Lookup, model: str) -> np.ndarray:
        """A row for each of the corrections."""
        with self.lock:
            self.sources |= {one.id: one for one in categories.corrections}
            places = {id: place for place, id in enumerate(self.sources)}
            return self._vectors(model)[[places[one.id] for one in categories.corrections]]

    def _compare(self, positions: np.ndarray) -> None:
        """A photo has the same embedding on every day, so each is compared once, by its hash."""
        if not len(positions):
            return
        first = int(self.compared[positions].min())
        if self.done_with != (first, len(self.sources)):
            self.done_with, self.done = (first, len(self.sources)), np.zeros(0, np.int64)
        for start in range(0, len(positions), ROWS_AT_ONCE):
            some = positions[start : start + ROWS_AT_ONCE]
            table = self.catalogue.take(some, ["model", "vector"])
            for model in compute.unique(table["model"]).drop_null().to_pylist():
                ours = np.asarray(compute.equal(table["model"], model).fill_null(False))
                cells = table["vector"].filter(ours).combine_chunks()
                vectors = vectors_in(
                    cells.buffers()[1].slice(cells.offset * SIZE, len(cells) * SIZE)
                )
                self.hashes[some[ours]] = hashes = vectors.view(np.int64) @ MULTIPLIERS + key_of(
                    model
                )
                new, rows = np.unique(hashes, return_index=True)
                rows = rows[~np.isin(new, self.done, assume_unique=True)]
                self.done = np.append(self.done, hashes[rows])
                hits = near(vectors[rows], self._vectors(model)[first:])
                hits["photo"], hits["source"] = hashes[rows[hits["photo"]]], hits["source"] + first
                self.hits = np.concatenate([self.hits, hits])
            self.compared[some] = len(self.sources)

    def _vectors(self, model: str) -> np.ndarray:
        known = self.vectors.get(model, vectors_in(b""))
        if new := list(self.sources.values())[len(known) :]:
            again = self._seen_again([one for one in new if one.model != model], model)
            found = (c.embedding if c.model == model else again.get(c.photo_key) for c in new)
            known = np.vstack([known, vectors_in(b"".join(one or bytes(SIZE) for one in found))])
            self.vectors[model] = known
        return known

    def _seen_again(self, sources: Sequence[Correction], model: str) -> dict[int, bytes]:
        """Embeddings of their photos by a model that is newer than the corrections."""
        if not sources:
            return {}
        keys = pa.array([one.photo_key for one in sources], pa.int64())
        with self.catalogue.query() as database:
            newest = fetch(database.register("wanted", pa.table({"key": keys})), NEWEST_PHOTOS)
        stored = self.catalogue.take(newest["position"].to_numpy(), ["model", "vector"])
        rows = zip(newest["photo_key"].to_pylist(), stored.to_pylist(), strict=True)
        return {key: row["vector"] for key, row in rows if row["model"] == model}
