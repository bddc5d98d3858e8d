"""Puts offers in one currency, at one rate for each, so that no market moves with the euro."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hangtag.pricing.fitting.regression import numbered
from hangtag.pricing.item import Item
from hangtag.pricing.rates import rate


class Converted(NamedTuple):
    currency: str  # the euro, unless no currency has a rate
    units: dict[str, float]  # by currency, the log of its units to one of that
    unrated: list[str]  # those whose units are only a first guess, from their prices
    logs: np.ndarray  # of the prices in `currency`


def convert(
    items: Sequence[Item],
    prices: np.ndarray,
    as_of: str,
    own_rates: Mapping[str, float],
    prior_units: Mapping[str, float] | None = None,
    expected: np.ndarray | None = None,
) -> Converted:
    """A currency's rate is that of its newest offer. A prior book brings its own, and its logs."""
    groups, names = numbered(item.currency for item in items)
    newest = dict(sorted({(item.currency, item.date or as_of) for item in items}))
    units = {name: value for name, value in (prior_units or {}).items() if name in newest}
    for name in names:
        if name not in units and (per_euro := rate(name, newest[name], own_rates)):
            units[name] = round(math.log(per_euro), 5)
    currency, logs = "EUR", np.log(prices)
    if not units and expected is None:
        units[currency := names[np.bincount(groups).argmax()]] = 0
    unrated = [name for name in names if name not in units]
    if unrated and expected is None:
        rated = logs - np.array([units.get(name, np.nan) for name in names])[groups]
        expected = np.full(len(logs), np.nanmedian(rated))
    for name in unrated:
        gaps = (logs - expected)[groups == names.index(name)]
        units[name] = round(float(np.median(gaps)), 5)
    return Converted(currency, units, unrated, logs - np.array([units[n] for n in names])[groups])
