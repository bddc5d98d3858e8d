"""The stored products that look most like one garment."""

from collections.abc import Iterator

import numpy as np

from hangtag.market.rivals.assortment import COLUMNS, Assortment
from hangtag.market.rivals.comparison import Listed, listed, numbers
from hangtag.market.rivals.index import selling_prices
from hangtag.market.rivals.matching import LEAST_LIKENESS
from hangtag.market.rivals.photos import comparable
from hangtag.market.selection import Selected
from hangtag.shared.errors import HangtagError
from hangtag.text.brands import Brands


class LookAlike(Listed, frozen=True):
    likeness: float


def look_alikes(
    selected: Selected, vector: np.ndarray, model: str, top: int
) -> Iterator[LookAlike]:
    location = selected.catalogue.store.location
    if not (tables := list(selected.tables(COLUMNS))):
        raise HangtagError(f"{location} holds no results that match")
    photos = (products := Assortment(selected, tables, Brands())).photos
    if model not in photos.numbers:
        cause = "other models saw its photos" if photos.numbers else "it has no photo embeddings"
        raise HangtagError(f"{location} cannot be searched, as {cause}; run its feed again")
    query = comparable(vector[None])
    (rows,) = photos.nearest(query, np.flatnonzero(photos.models == photos.numbers[model]), top)
    likeness = (photos.of(rows) @ query[0]).astype(float)
    rows, likeness = rows[likeness >= LEAST_LIKENESS], likeness[likeness >= LEAST_LIKENESS]
    found = zip(listed(products, selling_prices(products), rows), numbers(likeness, 3), strict=True)
    return (LookAlike(*fields, alike) for fields, alike in found)  # type: ignore[arg-type, call-arg]
