"""The corrections that hold, as columns to look rows up in."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.log import Correction
from hangtag.market.corrections.store import State
from hangtag.shared.records import Garment

# Of 255, in each channel. A photo that moved to another address, or was encoded again, stays
# within it, and two colourways that do are one colour to the eye.
SAME_COLOR_WITHIN = 4
LEAST_OVERLAP = 0.5  # of two boxes, for one garment; the usual bar for detections


class Lookup:
    """Corrections of one field. Number -1 stands for none, and has nulls in every column."""

    def __init__(self, corrections: Sequence[Correction], key: str) -> None:
        self.corrections = corrections
        keys = np.array([getattr(one, key) for one in corrections], np.int64)
        self.order = np.argsort(keys)
        self.keys = keys[self.order]
        self.columns: dict[str, pa.Array] = {}

    def find(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.order[places], -1)

    def cells(self, name: str, numbers: np.ndarray) -> pa.Array:
        if name not in self.columns:
            self.columns[name] = pa.array([getattr(c, name) for c in self.corrections], pa.string())
        return self.columns[name].take(pa.array(numbers, mask=numbers < 0))


def is_same_color(one: str | None, other: str | None) -> bool:
    if not (one and other):
        return False
    channels = zip(bytes.fromhex(one[1:]), bytes.fromhex(other[1:]), strict=True)
    return all(abs(a - b) <= SAME_COLOR_WITHIN for a, b in channels)


def overlap(one: Sequence[int] | None, other: Sequence[int] | None) -> float:
    if not (one and other):
        return 0
    (x, y, width, height), (x2, y2, width2, height2) = one, other
    across = max(0, min(x + width, x2 + width2) - max(x, x2))
    shared = across * max(0, min(y + height, y2 + height2) - max(y, y2))
    return shared / max(width * height + width2 * height2 - shared, 1)


def index_for_sale(garments: Sequence[Garment], meant: Correction, photo_key: int) -> int:
    """Another model finds garments in another order, so one is known by its box or its kind."""

    def fit(index: int) -> tuple[float, bool, bool, bool]:
        one = garments[index]
        shared = overlap(one.box, meant.box) * (photo_key == meant.photo_key)
        is_kin = one.superclass == meant.superclass
        is_named = is_kin and one.subclass == meant.subclass
        return shared * (shared >= LEAST_OVERLAP), is_named, is_kin, one.zone == meant.zone

    return max(range(len(garments)), key=fit)


class Rules:
    def __init__(self, state: State) -> None:
        self.state = state
        categories: dict[int, Correction] = {}
        for one in state.holding.values():
            earlier = categories.get(one.product_key)
            if one.field == "category":
                categories[one.product_key] = one
            elif one.field == "garment" and earlier and earlier.zone != one.zone:
                del categories[one.product_key]  # it was about another garment
        self.categories = Lookup(list(categories.values()), "product_key")
        self.garments = Lookup(state.of("garment"), "product_key")
        self.colors = Lookup(state.of("color"), "photo_key")
        self.colors_of: dict[int, list[int]] = defaultdict(list)
        for number, one in enumerate(self.colors.corrections):
            self.colors_of[one.product_key].append(number)
        of_products = (one for one in state.holding.values() if one.field != "match")
        self.products = np.unique(np.array([one.product_key for one in of_products], np.int64))

    def color_numbers(self, table: pa.Table) -> np.ndarray:
        """Colourways may share a product, so a colour holds for one photo, wherever that moves."""
        found, products = self.colors.find(table["photo_key"].to_numpy()), table["product_key"]
        others = np.flatnonzero((found < 0) & np.isin(products, list(self.colors_of)))
        seen = (table[name].take(others).to_pylist() for name in ("product_key", "color_hex"))
        for row, product, hex in zip(others, *seen, strict=True):
            for number in self.colors_of[product]:
                if is_same_color(hex, self.colors.corrections[number].seen_hex):
                    found[row] = number
        return found


def rules_of(catalogue: Catalogue) -> Rules:
    state, rules = catalogue.corrections.state, catalogue.derived.get("rules")
    if not (isinstance(rules, Rules) and rules.state is state):
        rules = catalogue.derived["rules"] = Rules(state)
    return rules
