"""What the rivals charge for a title's words and a kind of garment, within a brand.

A look-alike in wool says less about cashmere until that difference is allowed for.
"""

import numpy as np
from scipy import sparse

from hangtag.market.rivals.assortment import Assortment
from hangtag.market.rivals.candidates import Rows, one_hot
from hangtag.market.rivals.titles import scaled
from hangtag.pricing.fitting.regression import Design, ridge
from hangtag.text.word_kinds import Kind

FEWEST, MOST = 200, 100_000  # priced rivals: fewer show no word's worth, and more add nothing
# As so many products of no effect. Levels take all that they can, so that words take none of it.
WORD_PENALTY, KIND_PENALTY, LEVEL_PENALTY = 5, 2, 0.01
APPLIED = 0.7  # of a difference, as look-alikes share what their titles leave unsaid
WILD = 1.2  # in logs; a price that is further off has no say in the second fit


def title_effects(
    products: Assortment, theirs: Rows, prices: np.ndarray, currencies: Rows
) -> np.ndarray:
    """In logs, for every product. Only the difference between two means anything."""
    rows = theirs[~np.isnan(prices[theirs])]
    if len(rows) < FEWEST:
        return np.zeros(len(products), np.float32)
    rows, titles = rows[:: 1 + len(rows) // MOST], products.titles
    words = scaled(titles.words, titles.kinds < Kind.CODE)
    kinds = sparse.hstack([one_hot(products.subclasses), one_hot(products.superclasses)], "csr")
    where = np.stack([one[rows] for one in (titles.brands, products.shops, currencies)], axis=1)
    levels = np.unique(where, axis=0, return_inverse=True)[1]
    parts = words[rows], kinds[rows], one_hot(levels + 1)
    penalties = np.repeat([WORD_PENALTY, KIND_PENALTY, LEVEL_PENALTY], [p.shape[1] for p in parts])
    design, logs = Design(sparse.hstack(parts, "csr"), []), np.log(prices[rows])
    target = (logs - (np.bincount(levels, logs) / np.bincount(levels))[levels])[:, None]
    trust = np.ones_like(target)
    for _ in range(2):
        weights = ridge(design, target, trust, penalties[:, None].astype(np.float32))
        trust = np.abs(target - design.matrix @ weights) < WILD
    of_words, of_kinds, _ = np.split(weights[:, 0], np.cumsum([p.shape[1] for p in parts[:2]]))
    return np.asarray(APPLIED * (words @ of_words + kinds @ of_kinds))
