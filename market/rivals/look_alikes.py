"""The stored products that look most like one garment."""

from collections.abc import Iterator

import numpy as np

from hangtag.market.rivals.assortment import COLUMNS, Assortment
from hangtag.market.rivals.comparison import Listed, flags_of, listed, numbers
from hangtag.market.rivals.index import selling_prices
from hangtag.market.rivals.matching import LEAST_LIKENESS
from hangtag.market.rivals.photos import comparable
from hangtag.market.selection import Selected
from hangtag.shared.errors import HangtagError
from hangtag.text.brands import Brands


class LookAlike(Listed, frozen=True):
    likeness: float
    flags: list[str]  # those that come of corrections


def assortment_of(selected: Selected) -> Assortment:
    if not (tables := list(selected.tables(COLUMNS))):
        raise HangtagError(f"{selected.catalogue.store.location} holds no results that match")
    return Assortment(selected, tables, Brands())


def nearest(
    products: Assortment, vector: np.ndarray, model: str, top: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their rows and their likeness, the most alike first."""
    photos, location = products.photos, products.selected.catalogue.store.location
    if model not in photos.numbers:
        cause = "other models saw its photos" if photos.numbers else "it has no photo embeddings"
        raise HangtagError(f"{location} cannot be searched, as {cause}; run its feed again")
    query = comparable(vector[None])
    (rows,) = photos.nearest(query, np.flatnonzero(photos.models == photos.numbers[model]), top)
    likeness = (photos.of(rows) @ query[0]).astype(float)
    return rows[likeness >= LEAST_LIKENESS], likeness[likeness >= LEAST_LIKENESS]


def look_alikes(
    selected: Selected, vector: np.ndarray, model: str, top: int
) -> Iterator[LookAlike]:
    rows, likeness = nearest(products := assortment_of(selected), vector, model, top)
    fields, flags = listed(products, selling_prices(products), rows), flags_of(products, rows)
    found = zip(fields, numbers(likeness, 3), flags, strict=True)
    return (LookAlike(*row, *rest) for row, *rest in found)  # type: ignore[arg-type]
