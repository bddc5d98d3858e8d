"""What a product's rivals imply for its price."""

from typing import NamedTuple

import numpy as np

from hangtag.market.rivals.assortment import Assortment, numbered
from hangtag.market.rivals.matching import Matches
from hangtag.pricing.rates import rate

RESTS_ON = 10  # rivals; more would be further from the product, and too many to show
# These were chosen on price lists' training rows.
SHARPNESS = 8  # a rival with 0.1 more likeness weighs twice as much
OTHER_BRAND_WEIGHT = 0.1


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
    """The weighted geometric mean of the rivals' prices, and their lowest and highest."""
    rows, prices, same, weights = (
        one[weights > 0] for one in (matches.mine, prices, matches.same, weights)
    )
    rivals, (low, high) = np.bincount(rows, minlength=count), np.full((2, count), np.nan)
    np.fmin.at(low, rows, prices)
    np.fmax.at(high, rows, prices)
    amount = np.exp(np.bincount(rows, weights * np.log(prices), count)).clip(low, high)
    return MarketPrices(amount, low, high, rivals, np.bincount(rows, same, count) > 0)
