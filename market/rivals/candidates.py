"""Finds the pairs of products that are worth a closer look: by code, by title and by photo."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from pyarrow import compute
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from hangtag.market.rivals.assortment import Assortment, numbered
from hangtag.market.rivals.titles import binary, scaled, unit_rows

NEAREST = 24  # by each way of searching, unless more rivals are asked for
LATER_WORD_WEIGHT = 0.5  # beside the name's words; they are mostly colours and keywords
# Of a subclass, a superclass and a gender in the search, as the idf of a word of like importance.
CATEGORY_WEIGHTS = 4, 4, 2.5
# Numbers that begin so are a shop's own, and mean other products elsewhere.
IN_STORE = "^0(02|04|2)"

type Rows = np.ndarray
type Pairs = tuple[Rows, Rows]


def one_hot(numbers: np.ndarray) -> sparse.csr_array:
    """Zero gives an empty row."""
    rows = np.flatnonzero(numbers)
    return binary(rows, numbers[rows], (len(numbers), numbers.max(initial=0) + 1))


class Candidates:
    def __init__(self, products: Assortment) -> None:
        self.products, table, titles = products, products.table, products.titles
        is_own = compute.match_substring_regex(table["gtin"], IN_STORE)
        self.gtins = numbered(compute.if_else(is_own, None, table["gtin"]))[0]
        plain = compute.replace_substring_regex(compute.utf8_lower(table["mpn"]), "[^a-z0-9]", "")
        self.mpns, codes = numbered(plain)
        self.mpn_lengths = np.array([len(code or "") for code in codes])[self.mpns]
        later = (titles.words - titles.names) * np.float32(LATER_WORD_WEIGHT)
        self.words = unit_rows(scaled(titles.names + later, titles.idf))

    @cached_property
    def texts(self) -> sparse.csr_array:
        products = self.products
        kinds = products.subclasses, products.superclasses * products.is_garment, products.genders
        columns = [one_hot(one) * weight for one, weight in zip(kinds, CATEGORY_WEIGHTS)]  # noqa: B905
        length = np.sqrt(np.mean(products.titles.names @ products.titles.idf**2)) or 1
        return unit_rows(sparse.hstack([self.words * length, *columns], "csr", np.float32))

    def _best(self, ours: sparse.csr_array, theirs: sparse.csr_array, most: int) -> Pairs:
        threads = self.products.selected.catalogue.settings.threads
        matrices = sparse.csr_matrix(ours), sparse.csr_matrix(theirs.T)
        if not (ours.nnz and theirs.nnz):
            return np.zeros(0, int), np.zeros(0, int)
        found = sp_matmul_topn(*matrices, most, n_threads=threads).tocoo()
        return found.row, found.col

    def _by_text(self, mine: Rows, theirs: Rows, most: int) -> Iterator[Pairs]:
        for matrix in (one_hot(self.gtins), one_hot(self.mpns), self.texts):
            left, right = self._best(matrix[mine], matrix[theirs], most)
            yield mine[left], theirs[right]
        # The same again within each brand, by giving each brand its own columns.
        brands = self.products.titles.brands
        theirs = theirs[np.isin(brands[theirs], brands[mine]) & (brands[theirs] > 0)]
        both = self.texts[rows := np.concatenate([mine, theirs])]
        keys = np.repeat(brands[rows].astype(np.int64), np.diff(both.indptr)) << 32 | both.indices
        distinct, columns = np.unique(keys, return_inverse=True)
        both = sparse.csr_array(
            (both.data, columns.astype(np.int32), both.indptr), (len(rows), len(distinct))
        )
        left, right = self._best(both[: len(mine)], both[len(mine) :], most)
        yield mine[left], theirs[right]

    def _by_photo(self, mine: Rows, theirs: Rows, most: int) -> Iterator[Pairs]:
        photos, zones = self.products.photos, self.products.zones
        groups = photos.models * (zones.max() + 1) + zones
        for group in np.unique(groups[mine[photos.models[mine] > 0]]):
            ours, among = mine[groups[mine] == group], theirs[groups[theirs] == group]
            found = photos.nearest(photos.of(ours), among, most)
            yield np.repeat(ours, found.shape[1]), found.ravel()

    def __call__(self, mine: Rows, theirs: Rows, top: int) -> Pairs:
        """Each pair once. A country is also searched alone, so that others cannot crowd it out."""
        countries, most = self.products.countries, max(NEAREST, top)
        searches = [(mine, theirs)]
        for country in np.unique(countries[mine]):
            if 0 < len(here := theirs[countries[theirs] == country]) < len(theirs):
                searches.append((mine[countries[mine] == country], here))
        keys = [
            left.astype(np.int64) << 32 | right
            for search in searches
            for way in (self._by_text, self._by_photo)
            for left, right in way(*search, most)
        ]
        ordered = np.sort(np.concatenate(keys))  # `np.unique` hashes, which is far slower here
        return np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], 1 << 32)
