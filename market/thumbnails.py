"""The thumbnail of any stored record."""

import time
from collections.abc import Sequence

import numpy as np

from hangtag.market.catalogue import Catalogue
from hangtag.market.rows import plain_rows
from hangtag.market.thumbnails_released import ReleasedPreviews
from hangtag.shared.records import Preview


class Thumbnails:
    """Any number of threads may share it. The index stays with the catalogue's ResultStore."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.made = catalogue, time.monotonic()
        self.store, self.released = catalogue.store.thumbnails, ReleasedPreviews(catalogue.store)

    def get(self, positions: Sequence[int]) -> list[Preview | None]:
        """For records that saw a photo. None where no thumbnail was kept, or it cannot be read."""
        wanted = np.array(positions, np.int64)
        self.store.refresh(since=self.made)
        sightings = plain_rows(self.catalogue.take(wanted, ["image_url", "processed_at"]))
        found = self.store.read(list(sightings))
        if lacking := [index for index, preview in enumerate(found) if preview is None]:
            offers = plain_rows(self.catalogue.take(wanted[lacking], ["job", "preview_key"]))
            for index, (job, key) in zip(lacking, offers, strict=True):
                found[index] = self.released.get(job, key)
        return found
