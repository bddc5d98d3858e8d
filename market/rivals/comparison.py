"""One shop's products against those of others: `hangtag compare`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from math import isnan

import numpy as np
from msgspec import Struct
from pyarrow import compute

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.flags import CORRECTED_FLAG
from hangtag.market.crawls import crawls_of
from hangtag.market.rivals.adjustments import title_effects
from hangtag.market.rivals.assortment import COLUMNS, Assortment
from hangtag.market.rivals.candidates import Rows
from hangtag.market.rivals.index import MarketPrices, Prices, market_prices, weights_of
from hangtag.market.rivals.matching import Matcher, Matches
from hangtag.market.rivals.photos import blocks
from hangtag.market.rows import plain_rows
from hangtag.market.selection import Filters, Selected, Selection
from hangtag.shared.errors import HangtagError
from hangtag.text.brands import Brands

log = logging.getLogger(__name__)

MINE_AT_ONCE = 10_000  # with their candidates, about 400 MB
ROWS_AT_ONCE = 500  # with their rivals, as Python objects
LISTED = "shop id title brand country url image_url currency day superclass subclass".split()


class Listed(Struct, frozen=True):
    shop: str | None
    id: str
    title: str | None
    brand: str | None
    country: str | None
    url: str | None
    image_url: str
    currency: str | None
    date: str  # when it was last seen
    superclass: str | None
    subclass: str | None
    listed_price: float | None


class Rival(Listed, frozen=True):
    converted_price: float | None  # in the product's currency
    implied_price: float | None  # and for a look-alike, allowing for how their titles differ
    score: float
    likeness: float
    same: bool
    weight: float  # its share of the market price
    flags: list[str] = []  # those that come of corrections, to it or to the match


class Compared(Listed, frozen=True):
    market_price: float | None
    market_low: float | None
    market_high: float | None
    market_rivals: int
    market_basis: str | None
    index: float | None
    rivals: list[Rival]
    flags: list[str] = []  # those that come of corrections, to it or to any of its matches


@dataclass(frozen=True, kw_only=True)
class Query:
    shop: str
    against: Sequence[str] = ()
    day: date | None = None
    top: int
    list_prices: bool = False
    rates: dict[str, float] = field(default_factory=dict)
    filters: Filters = field(default_factory=Filters)


def numbers(values: np.ndarray, digits: int) -> list[float | None]:
    return [None if isnan(value) else value for value in values.round(digits).tolist()]


def listed(products: Assortment, prices: np.ndarray, rows: Rows) -> Iterator[tuple[object, ...]]:
    """The fields of `Listed`."""
    cells = plain_rows(products.table.select(LISTED).take(rows))
    return ((*row, price) for row, price in zip(cells, numbers(prices[rows], 6), strict=True))


def flags_of(
    products: Assortment, rows: Rows, matched: np.ndarray | None = None
) -> list[list[str]]:
    """`matched` says which of them have a corrected match."""
    flags: list[list[str]] = products.table["flags"].take(rows).to_pylist()
    for row in () if matched is None else np.flatnonzero(matched):
        flags[row] = list(dict.fromkeys([CORRECTED_FLAG, *flags[row]]))
    return flags


class Comparison:
    def __init__(self, catalogue: Catalogue, query: Query, brands: Brands) -> None:
        self.query, shop = query, query.shop
        shops = [shop, *query.against] if query.against else []
        own = {market[0].market_key for market in crawls_of(catalogue, [shop])}
        if any(market[0].market_key in own for market in crawls_of(catalogue, shops[1:]) if shops):
            raise HangtagError(f"{shop} cannot be its own rival")
        query.filters.check(catalogue)
        choice = Selection(per="product", current=True, until=query.day, shop=shops)
        selected = Selected(catalogue, choice)
        if not (tables := list(selected.tables([*COLUMNS, "market_key"]))):
            raise HangtagError(f"nothing had been crawled by {query.day}")
        self.products = products = Assortment(selected, tables, brands)
        is_mine = np.isin(products.table["market_key"].to_numpy(), list(own))
        self.mine, self.theirs = self.chosen(np.flatnonzero(is_mine)), np.flatnonzero(~is_mine)
        when = f" by {query.day}" if query.day else ""
        if not len(self.mine):
            raise HangtagError(f"{shop} has no such products{when}")
        if not len(self.theirs):
            raise HangtagError(f"no other shop than {shop} has been crawled{when}")
        self.day = query.day or compute.max(products.table["day"]).as_py()
        self.prices = Prices(products, query.list_prices, str(self.day), query.rates)
        self.matcher = Matcher(products)
        self.effects = title_effects(
            products, self.theirs, self.prices.amounts, self.prices.currencies
        )
        self._say_what_is_lacking()

    def chosen(self, rows: Rows) -> Rows:
        """Those that the query's filters let through."""
        filters = self.query.filters
        table = self.products.table.select(filters.columns).take(rows).append_column("row", [rows])
        return np.asarray(filters.apply(table)["row"])

    def _say_what_is_lacking(self) -> None:
        models, prices = self.products.photos.models, self.prices
        ours, theirs = (set(np.unique(models[rows])) - {0} for rows in (self.mine, self.theirs))
        if not (ours and theirs):
            log.info("compared by text alone, as one side has no stored photo embeddings")
        elif len(ours | theirs) > 1:
            log.warning("photos that different models saw are compared by text; run them again")
        used = np.unique(prices.currencies[~np.isnan(prices.amounts)])
        if len(used) > 1 and (unrated := [n for n in used if np.isnan(prices.rates[n])]):
            names = ", ".join(prices.names[n] or "no currency" for n in unrated)
            log.warning("prices in %s are not converted; add --rate CODE=UNITS_TO_THE_EURO", names)

    def matched(self, theirs: Rows) -> Iterator[tuple[Rows, Matches, np.ndarray, np.ndarray]]:
        """Some of the products at a time, with their matches, and what each implies and weighs."""
        for mine in blocks(self.mine, MINE_AT_ONCE):
            matches = self.matcher(mine, theirs, self.query.top)
            gaps = (self.effects[matches.mine] - self.effects[matches.theirs]) * ~matches.same
            prices = self.prices.converted(matches.theirs, matches.mine) * np.exp(gaps, dtype=float)
            yield mine, matches, prices, weights_of(self.products, matches, prices)

    def indexes(self, theirs: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each of the products: its index against these, and whether that is of the same."""
        found = []
        for mine, *matched in self.matched(theirs):
            market = market_prices(len(self.products), *matched)  # type: ignore[arg-type]
            found.append((self.prices.amounts[mine] / market.amount[mine], market.is_same[mine]))
        indexes, are_same = map(np.concatenate, zip(*found, strict=True))
        return indexes, are_same

    def __iter__(self) -> Iterator[Compared]:
        for mine, matches, prices, weights in self.matched(self.theirs):
            market = market_prices(len(self.products), matches, prices, weights)
            shown = np.flatnonzero(matches.ranks < self.query.top)
            owners = matches.mine[shown]
            for rows in blocks(mine, ROWS_AT_ONCE):
                ours = shown[slice(*np.searchsorted(owners, [rows[0], rows[-1] + 1]))]
                yield from self._rows(rows, market, matches.only(ours), prices[ours], weights[ours])

    def _rows(
        self,
        mine: Rows,
        market: MarketPrices,
        matches: Matches,
        prices: np.ndarray,
        weights: np.ndarray,
    ) -> Iterator[Compared]:
        corrected = self.matcher.corrected
        of_rivals = zip(
            listed(self.products, self.prices.amounts, matches.theirs),
            numbers(self.prices.converted(matches.theirs, matches.mine), 2),
            numbers(prices, 2),
            *(numbers(matches.score, 2), numbers(matches.likeness, 3), matches.same.tolist()),
            numbers(weights, 3),
            flags_of(self.products, matches.theirs, corrected.are_changed(*matches[:2])),
            strict=True,
        )
        rivals = [Rival(*fields, *rest) for fields, *rest in of_rivals]
        bases = np.where(market.is_same[mine], "same product", "look-alikes")
        of_mine = zip(
            listed(self.products, self.prices.amounts, mine),
            *(numbers(one[mine], 2) for one in (market.amount, market.low, market.high)),
            market.rivals[mine].tolist(),
            np.where(market.rivals[mine] > 0, bases, None).tolist(),  # type: ignore[call-overload]
            numbers(self.prices.amounts[mine] / market.amount[mine], 3),
            map(slice, *(np.searchsorted(matches.mine, mine, side) for side in ("left", "right"))),
            flags_of(self.products, mine, np.isin(mine, corrected.changed_rows)),
            strict=True,
        )
        return (Compared(*row, *rest, rivals[at], flags) for row, *rest, at, flags in of_mine)  # type: ignore[call-arg]
