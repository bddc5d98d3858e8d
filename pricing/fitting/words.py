"""Chooses the title words that a fit gives weights to."""

from array import array
from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hangtag.pricing.fitting.regression import Design, numbered
from hangtag.pricing.item import Item
from hangtag.pricing.terms import word_terms

# A word is boilerplate if so many titles have it, and next to none of their brands' titles lack it.
BOILERPLATE_FROM, BOILERPLATE_SHARE = 10, 0.98
SIEVED_FROM = 100_000  # offers; the rare terms of fewer take under 100 MB
BUCKETS_AN_OFFER = 16  # about three for each different term, so that few rare ones share one
SIEVED_AT_ONCE = 2000  # offers, whose terms take a few MB
ROUNDING = 1e-3  # of sums of shares


class Vocabulary(NamedTuple):
    design: Design
    term_counts: np.ndarray  # of each title, with those that are left out
    known: np.ndarray  # for each term and fit, whether enough of that fit's products have it


def sieved(items: Sequence[Item], shares: np.ndarray, least: float) -> tuple[Design, np.ndarray]:
    """Without most terms whose shares add up to less than `least`, and each title's count of all.

    Most terms are rare, and naming them all would take a quarter of a fit's memory. So shares are
    first summed by hash. A collision only keeps a rare term for the exact count that follows.
    """
    sums, buckets, counts = np.zeros(BUCKETS_AN_OFFER * len(items), np.float32), [], array("i")
    for start in range(0, len(items), SIEVED_AT_ONCE):
        rows = list(map(word_terms, items[start : start + SIEVED_AT_ONCE]))
        counts.extend(map(len, rows))
        hashes = np.fromiter(map(hash, chain.from_iterable(rows)), np.int64)
        buckets.append((hashes % len(sums)).astype(np.uint32))
        np.add.at(sums, buckets[-1], shares[start : len(counts)].repeat(counts[start:]))
    kept = chain.from_iterable((sums[some] >= least).tolist() for some in buckets)
    # `compress` takes a term before its flag, so each title uses up exactly its own flags.
    return Design.of(compress(word_terms(item), kept) for item in items), np.asarray(counts)


def boilerplate(words: Design, items: Sequence[Item]) -> np.ndarray:
    """Such a word would take a share of its brand's level, which a title without it would lose."""
    brands, _ = numbered(item.brand for item in items)
    # In the matrix's own types, or SciPy would copy it at twice the size.
    ones, rows = np.ones(len(items), np.float32), np.arange(len(items), dtype=np.int32)
    by_brand = sparse.csr_array((ones, (brands, rows))) @ words.matrix
    counts = by_brand.sum(axis=0).astype(float)
    by_brand.data = np.square(by_brand.data, dtype=float)
    weighted_shares = by_brand.T @ (1 / np.bincount(brands))
    return np.asarray((counts >= BOILERPLATE_FROM) & (weighted_shares > BOILERPLATE_SHARE * counts))


def vocabulary(items: Sequence[Item], used: np.ndarray, min_products: float) -> Vocabulary:
    """The terms that `min_products` have. `used` marks each fit's offers, in a column."""
    # A title that is listed in thirty countries is still one product with that word.
    titles = numbered((item.brand, item.words) for item in items)[0]
    shares, least = (1 / np.bincount(titles)[titles]).astype(np.float32), min_products - ROUNDING
    if len(items) >= SIEVED_FROM and min_products > 1:
        words, counts = sieved(items, shares, least)
    else:
        words = Design.of(map(word_terms, items))
        counts = np.diff(words.matrix.indptr)
    words = words.only(words.matrix.T @ shares >= least)
    words = words.only(~boilerplate(words, items))
    return Vocabulary(words, counts, words.matrix.T @ (shares[:, None] * used) >= least)
