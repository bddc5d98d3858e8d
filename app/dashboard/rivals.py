"""One shop's comparison with the others, kept as tables that pages can look up."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from hangtag.dashboard.charts import Point, line_chart
from hangtag.dashboard.history import prices_by_day
from hangtag.market.catalogue import Catalogue
from hangtag.market.rivals.comparison import Comparison
from hangtag.market.rivals.index import market_prices
from hangtag.market.rivals.summary import UNKNOWN, Summary, summary
from hangtag.market.rows import table_of

TREND_PRODUCTS = 1000  # each brings the price histories of its rivals, so not all
MOST_PAIRS = 10**9  # of ours times theirs: about a minute. Past it, ours are sampled.
TREND_DAYS = 30  # more points cannot be told apart on a chart
TREND = pa.schema({"rival": "string", "day": "date32", "index": "float64", "compared": "int64"})
LINES = 6  # of the chart, which has a colour for each
EVERY_RIVAL = ""


class Against(NamedTuple):
    """A shop's products against one rival, or against all."""

    summary: Summary
    indexes: pa.Table  # a row for each product
    pairs: pa.Table  # and for each of its matches


class Trend(NamedTuple):
    table: pa.Table
    chart: Markup | None
    lines: list[str]  # the rivals that the chart has

    @classmethod
    def of(cls, table: pa.Table) -> Trend:
        points, compared = dict[str, list[Point]](), dict[str, int]()
        for rival, day, index, count in zip(*table.to_pydict().values(), strict=True):
            points.setdefault(rival, []).append((day, index, f"/changes?since={day}&until={day}"))
            compared[rival] = count
        names = sorted(points, key=lambda name: -compared[name])[:LINES]
        lines = [points[name] for name in names]
        return cls(table, line_chart("The index over time", lines, [1]) if lines else None, names)


class Rivals(NamedTuple):
    against: dict[str, Against]
    trend: Trend | None  # None until every rival has been compared
    left_out: int  # of the shop's products, by sampling


def against(comparison: Comparison, name: str, theirs: np.ndarray) -> Against:
    keys, indexes, pairs = comparison.products.table["product_key"].to_numpy(), [], []
    for mine, matches, prices, weights in comparison.matched(theirs):
        market = market_prices(len(keys), matches, prices, weights)
        of_product = {
            "product_key": keys[mine],
            "index": comparison.prices.amounts[mine] / market.amount[mine],
            "market_price": market.amount[mine].round(2),
            "market_low": market.low[mine].round(2),
            "market_high": market.high[mine].round(2),
            "market_rivals": market.rivals[mine],
            "same": market.is_same[mine],
        }
        of_match = {
            "product_key": keys[matches.mine],
            "rival_key": keys[matches.theirs],
            "rank": matches.ranks,
            "implied_price": prices.round(2),
            "score": matches.score,
            "same": matches.same,
            "weight": weights,
        }
        is_kept = (weights > 0) | (matches.ranks < comparison.query.top)
        indexes.append(with_nulls(of_product))
        pairs.append(with_nulls(of_match).filter(is_kept))
    found = pa.concat_tables(indexes)
    total = summary(name, found["index"].to_numpy(), found["same"].to_numpy(), len(theirs))
    return Against(total, found, pa.concat_tables(pairs))


def with_nulls(columns: dict[str, np.ndarray]) -> pa.Table:
    """NaN becomes null."""
    return pa.table({name: pa.array(one, from_pandas=True) for name, one in columns.items()})


def trend(catalogue: Catalogue, rivals: dict[str, Against]) -> pa.Table:
    """Today's matches at each earlier day's prices, so that a change of range moves no index."""
    keys = rivals[EVERY_RIVAL].indexes["product_key"].to_numpy()
    sample = np.argsort(keys)[:TREND_PRODUCTS]  # keys are hashes, so this is a random one
    mine, pairs = keys[sample], {}
    for name, one in rivals.items():
        is_used = np.isin(one.pairs["product_key"], mine) & (one.pairs["weight"].to_numpy() > 0)
        pairs[name] = one.pairs.filter(is_used)
    needed = np.unique(np.concatenate([mine, *(one["rival_key"] for one in pairs.values())]))
    seen = prices_by_day(catalogue, needed.tolist())
    days = np.unique(dates := seen["day"].to_numpy())
    days = days[::-1][:: 1 + len(days) // (TREND_DAYS + 1)][::-1]
    prices = np.full((len(needed), len(days)), np.nan)
    cells = needed.searchsorted(seen["product_key"].to_numpy()), days.searchsorted(dates)
    prices[cells] = np.where(seen["price"].to_numpy() > 0, seen["price"].to_numpy(), np.nan)
    for day in range(1, len(days)):
        prices[:, day] = np.where(np.isnan(prices[:, day]), prices[:, day - 1], prices[:, day])
    moves, rows = np.log(prices / prices[:, -1:]), []
    for name, matched in pairs.items():
        owners = mine.searchsorted(matched["product_key"].to_numpy())
        theirs = moves[needed.searchsorted(matched["rival_key"].to_numpy())]
        today = rivals[name].indexes["index"].to_numpy()[sample]
        for day, own, others in zip(
            days, moves[needed.searchsorted(mine)].T, theirs.T, strict=True
        ):
            weights = matched["weight"].to_numpy() * ~np.isnan(others)
            total = np.bincount(owners, weights, len(mine))
            move = np.bincount(owners, weights * np.nan_to_num(others), len(mine))
            indexes = today * np.exp(own - move / np.where(total > 0, total, np.nan))
            if (then := summary(name, indexes, np.zeros(len(mine), bool), 0)).compared:
                rows.append((name, day.item(), then.index, then.compared))
    return table_of(rows, TREND)


def of_only(comparison: Comparison, rows: np.ndarray) -> Comparison:
    narrowed = copy(comparison)
    narrowed.mine = np.sort(rows)
    return narrowed


def compare(comparison: Comparison) -> Iterator[Rivals]:
    """First against all rivals together, which is what a product's page waits for."""
    products, mine, theirs = comparison.products, comparison.mine, comparison.theirs
    by_chance = mine[np.argsort(products.table["product_key"].to_numpy()[mine])]
    sample = of_only(comparison, by_chance[: max(TREND_PRODUCTS, MOST_PAIRS // len(theirs))])
    left_out = len(mine) - len(sample.mine)
    found = {EVERY_RIVAL: against(sample, EVERY_RIVAL, theirs)}
    yield Rivals(dict(found), None, left_out)
    for number in np.unique(products.shops[theirs]):
        rows = theirs[products.shops[theirs] == number]
        name = products.table["shop"][rows[0]].as_py() or UNKNOWN
        found[name] = against(sample, name, rows)
    yield Rivals(found, Trend.of(trend(products.selected.catalogue, found)), left_out)


def compare_one(comparison: Comparison, key: int) -> Iterator[Rivals]:
    """For a product that the sample left out."""
    rows = np.flatnonzero(comparison.products.table["product_key"].to_numpy() == key)
    found = against(of_only(comparison, rows), EVERY_RIVAL, comparison.theirs)
    yield Rivals({EVERY_RIVAL: found}, Trend.of(TREND.empty_table()), 0)
