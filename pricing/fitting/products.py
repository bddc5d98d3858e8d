"""Groups offers into products, by chains of shared keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hangtag.pricing.fitting.regression import numbered
from hangtag.pricing.identity import SIZES
from hangtag.pricing.item import Item
from hangtag.text.word_kinds import COLOR_WORDS

# A title such as "T-shirt" names no single product. It is told by having, on one day in one market,
# more prices than sizes would explain, or more offers than variants would and much of its brand's.
GENERIC_PRICES, GENERIC_OFFERS, GENERIC_SHARE = 12, 50, 0.2
# A style's name is in a few titles. In titles with none, another colour is another product.
COMMON_WORD_NAMES = 5


def is_generic(
    keys: np.ndarray, crawls: np.ndarray, brands: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    _, key = np.unique(keys, return_inverse=True)
    _, group = np.unique(key * (crawls.max() + 1) + crawls, return_inverse=True)
    _, price = np.unique(prices, return_inverse=True)
    span, offers = price.max() + 1, np.bincount(group)[group]
    distinct = np.bincount(np.unique(group * span + price) // span)[group]
    crowded = (offers > GENERIC_OFFERS) & (offers > GENERIC_SHARE * np.bincount(brands)[brands])
    return np.asarray(np.isin(key, key[crowded | (distinct > GENERIC_PRICES)]))


def is_description(names: np.ndarray, items: Sequence[Item]) -> np.ndarray:
    """Whether a title has only common words, as "Men Printed T-shirt" has."""
    _, firsts, numbers = np.unique(names, return_index=True, return_inverse=True)

    def titles() -> Iterator[set[str]]:  # made twice, as keeping them takes 1 KB each
        return (set(items[row].words.split()) - COLOR_WORDS - SIZES for row in firsts.tolist())

    uses = Counter(chain.from_iterable(titles()))
    common = {word for word, count in uses.items() if count >= COMMON_WORD_NAMES}
    return np.array([words <= common for words in titles()])[numbers]


def linking_keys(keys: np.ndarray, items: Sequence[Item], prices: np.ndarray) -> np.ndarray:
    """`keys` has a row of ProductKeys for each offer. Generic URLs and titles become zero."""
    crawls, _ = numbered((item.country, item.currency, item.date) for item in items)
    brands, _ = numbered(item.brand for item in items)
    keys = keys.copy()
    for column in keys.T[1:]:
        column[is_generic(column, crawls.astype(int), brands, prices)] = 0
    keys[is_description(keys[:, -1], items), -1] = 0
    return keys


def products_of(keys: np.ndarray) -> np.ndarray:
    """For each offer, the least key of its product, which more offers seldom change."""
    rows = np.nonzero(keys)[0]
    distinct, nodes = np.unique(keys[keys > 0], return_inverse=True)
    size = len(distinct) + len(keys)
    links = sparse.coo_array(
        (np.ones(len(rows), bool), (nodes, len(distinct) + rows)), (size, size)
    )
    _, labels = connected_components(links, directed=False)
    _, first = np.unique(labels, return_index=True)  # keys come first, and in order
    return np.asarray(distinct[first[labels[len(distinct) :]]])
