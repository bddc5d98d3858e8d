"""What a product's rivals imply for its price."""

from typing import NamedTuple

import numpy as np

from hangtag.market.rivals.assortment import Assortment, numbered
from hangtag.market.rivals.matching import Matches
from hangtag.pricing.rates import rate

# These were chosen on price lists' training rows.
RESTS_ON = 15  # rivals
SHARPNESS = 6  # a rival with 0.12 more likeness weighs twice as much
OTHER_BRAND_WEIGHT = 0.01  # so other brands count only where the rivals lack this one


def selling_prices(products: Assortment) -> np.ndarray:
    amounts = products.table["listed_price"].to_numpy()
    return np.where(amounts > 0, amounts, np.nan)


class Prices:
    """Each product's price, and the units of its currency to the euro. NaN where there is none."""

    def __init__(
        self, products: Assortment, listed: bool, day: str, rates: dict[str, float]
    ) -> None:
        self.amounts = selling_prices(products)
        if listed:
            self.amounts = np.fmax(self.amounts, products.table["original_price"].to_numpy())
        self.currencies, self.names = numbered(products.table["currency"])
        self.rates = np.array([name and rate(name, day, rates) for name in self.names], float)

    def converted(self, rows: np.ndarray, like: np.ndarray) -> np.ndarray:
        """The prices of `rows` in the currencies of `like`. Two that name none share one."""
        theirs, ours = self.currencies[rows], self.currencies[like]
        return np.asarray(
            self.amounts[rows] * np.where(theirs == ours, 1, self.rates[ours] / self.rates[theirs])
        )


class MarketPrices(NamedTuple):
    """A row for each product of the assortment, with NaN where no rival has a price."""

    amount: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rivals: np.ndarray
    is_same: np.ndarray


def weights_of(products: Assortment, matches: Matches, prices: np.ndarray) -> np.ndarray:
    """Each match's share of its product's market price."""

    def preferring(used: np.ndarray, better: np.ndarray) -> np.ndarray:
        has_better = np.bincount(matches.mine, used & better, len(products)) > 0
        return np.asarray(used & (better | ~has_better[matches.mine]))

    def equal(values: np.ndarray) -> np.ndarray:
        return np.asarray(values[matches.mine] == values[matches.theirs])

    used = preferring(preferring(~np.isnan(prices), matches.same), equal(products.countries))
    used[used] = matches.only(used).ranks < RESTS_ON
    weights = used * np.exp(SHARPNESS * matches.likeness)
    weights *= np.where(equal(products.titles.brands) | matches.same, 1, OTHER_BRAND_WEIGHT)
    return np.asarray(weights / np.bincount(matches.mine, weights)[matches.mine].clip(1e-9))


def market_prices(
    count: int, matches: Matches, prices: np.ndarray, weights: np.ndarray
) -> MarketPrices:
    """The weighted median of the rivals' prices, and their lowest and highest."""
    used = np.flatnonzero(weights)
    used = used[np.lexsort((prices[used], matches.mine[used]))]
    rows, prices, weights = matches.mine[used], prices[used], weights[used]
    priced, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    (amount, low, high), rivals = np.full((3, count), np.nan), np.bincount(rows, minlength=count)
    if len(used):
        # Each product's weights add up to one, so the middle of the nth's is at n and a half.
        middles = np.arange(len(priced)) + 0.5
        amount[priced] = np.exp(
            np.interp(middles, np.cumsum(weights) - weights / 2, np.log(prices))
        )
        low[priced], high[priced] = prices[firsts], prices[firsts + counts - 1]
    are_same = np.bincount(rows, matches.same[used], count) > 0
    return MarketPrices(amount.clip(low, high), low, high, rivals, are_same)
