"""Sums a comparison up, like for like, by category, brand or rival shop."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from msgspec import Struct
from scipy.special import stdtrit

from hangtag.market.rivals.assortment import numbered
from hangtag.market.rivals.comparison import Comparison
from hangtag.shared.errors import HangtagError

type By = Literal["category", "brand", "shop"]
EVERYTHING, UNKNOWN = "all", "unknown"
RANGE_FROM = 3  # products; with fewer, a rival has no range that we lack
CONFIDENCE = 0.95
# In logs. A match that is further from the rest is likelier wrong than dear, and counts as so far.
FARTHEST = 1.1


class Summary(Struct, frozen=True):
    group: str
    products: int
    compared: int
    same: int  # of those compared
    rival_products: int
    index: float | None
    index_low: float | None
    index_high: float | None
    dearer: int
    cheaper: int
    gap: bool  # the rivals have a range, and we have none


def summary(group: str, indexes: np.ndarray, are_same: np.ndarray, rivals: int) -> Summary:
    """The geometric mean of the indexes, with its confidence interval."""
    known = ~np.isnan(indexes)
    logs, found = np.log(indexes[known]), list[float | None]([None] * 3)
    if count := len(logs):
        held = logs.clip(np.median(logs) - FARTHEST, np.median(logs) + FARTHEST)
        found[0] = round(float(np.exp(held.mean())), 3)
        if count > 1:
            reach = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * held.std(ddof=1) / count**0.5
            found[1:] = np.exp(held.mean() + np.array([-reach, reach])).round(3).tolist()
    counts = len(indexes), count, int(are_same[known].sum()), rivals
    sides = int((logs.round(3) > 0).sum()), int((logs.round(3) < 0).sum())
    return Summary(group, *counts, *found, *sides, gap=not len(indexes))  # type: ignore[arg-type, call-arg, misc]


def groups_of(comparison: Comparison, by: By) -> tuple[np.ndarray, list[str | None]]:
    products = comparison.products
    if by == "brand":
        names = products.brands.names
        return products.titles.brands, [names.get(key, key) for key in products.titles.brand_keys]
    kinds = products.table["subclass"].fill_null(products.table["superclass"])
    return numbered(kinds)


def summaries(comparison: Comparison, by: By) -> Iterator[Summary]:
    """First all of it, then the largest group, and last the gaps."""
    if by not in get_args(By.__value__):
        raise HangtagError(f"--by is category, brand or shop, not {by!r}")
    products, theirs = comparison.products, comparison.theirs
    indexes, are_same = comparison.indexes(theirs)
    yield summary(EVERYTHING, indexes, are_same, len(chosen := comparison.chosen(theirs)))
    if by == "shop":
        for shop in np.unique(products.shops[theirs]):
            rows = theirs[products.shops[theirs] == shop]
            name = products.table["shop"][rows[0]].as_py() or UNKNOWN
            alone = comparison.indexes(rows) if len(rows) < len(theirs) else (indexes, are_same)
            yield summary(name, *alone, int((products.shops[chosen] == shop).sum()))
        return
    groups, names = groups_of(comparison, by)
    ours, rivals = (
        np.bincount(groups[rows], minlength=len(names)) for rows in (comparison.mine, chosen)
    )
    is_gap = (rivals >= RANGE_FROM) & (np.arange(len(names)) > 0)
    if by == "category":
        # Our "dress" may be any of their kinds of dress, and theirs any of ours.
        mine, vague = comparison.mine, products.subclasses == 0
        hidden = np.isin(products.superclasses, products.superclasses[mine[vague[mine]]])
        hidden |= vague & np.isin(products.superclasses, products.superclasses[mine])
        is_gap[groups[hidden]] = False
    order = np.argsort(groups[comparison.mine], kind="stable")
    members = np.split(order, np.cumsum(ours))
    for group in np.lexsort((-rivals, -ours)):
        if ours[group] or is_gap[group]:
            rows = members[group]
            yield summary(
                names[group] or UNKNOWN, indexes[rows], are_same[rows], int(rivals[group])
            )
