"""The products that are compared, as arrays with a row for each."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hangtag.market.corrections.flags import correction_flags
from hangtag.market.corrections.patch import FOR_SALE
from hangtag.market.photos import photo_positions
from hangtag.market.rivals.photos import Photos
from hangtag.market.rivals.titles import Titles, narrowed
from hangtag.market.rows import ATTRIBUTES, plain_rows
from hangtag.market.selection import Selected
from hangtag.shared.taxonomy import OTHER, ZONE_OF
from hangtag.text.brands import Brands, ambiguous_keys
from hangtag.text.lexicon import category_in
from hangtag.text.word_kinds import GENDER_OF
from hangtag.text.words import title_words, words_of

SHOWN = "id title brand shop country url image_url currency listed_price original_price day".split()
COLUMNS = [*SHOWN, *"superclass subclass zone category gender gtin mpn flags".split(), *ATTRIBUTES]
COLUMNS += [FOR_SALE]
TITLES_SAMPLED = 20_000  # enough to see which brands' names are ordinary words


def numbered(column: pa.ChunkedArray | pa.Array) -> tuple[np.ndarray, list[str | None]]:
    """A number for each row, and the value of each number. Zero stands for null."""
    values = compute.unique(column).drop_null()
    numbers = compute.index_in(column, values).fill_null(-1).to_numpy() + 1
    return numbers, [None, *values.to_pylist()]


def with_text_categories(table: pa.Table) -> pa.Table:
    """Where the photo failed, showed no garment, or showed another thing than the one for sale."""
    doubted = compute.match_substring(table["flags"], "title_disagrees").fill_null(False)
    flags = correction_flags(table["flags"])
    is_corrected = compute.greater(compute.list_value_length(flags), 0)
    # One that is corrected and has no category is no garment, whatever its title says.
    named = compute.if_else(is_corrected, table["superclass"].fill_null(OTHER), table["superclass"])
    table = table.set_column(table.column_names.index("superclass"), "superclass", named)
    lacking = compute.or_(named.is_null(), doubted).combine_chunks()
    rows = plain_rows(table.select(["title", "brand", "category"]).filter(lacking))
    found = [category_in(title_words(title, brand), category) for title, brand, category in rows]
    cells = {
        "superclass": [one.superclass for one in found],
        "subclass": [one.subclass for one in found],
        "zone": [ZONE_OF.get(one.superclass or "") for one in found],
    }
    for name, values in cells.items():
        old, new = table[name].combine_chunks(), pa.array(values, pa.string())
        at = table.column_names.index(name)
        table = table.set_column(at, name, compute.replace_with_mask(old, lacking, new))
    return (
        table.drop_columns("flags").append_column("doubted", doubted).append_column("flags", flags)
    )


def gender_bits(texts: Iterable[str | None]) -> np.ndarray:
    bits = ([GENDER_OF.get(word, 0) for word in words_of(text or "")] for text in texts)
    return narrowed(np.array([np.bitwise_or.reduce([0, *each]) for each in bits]))


class Assortment:
    def __init__(self, selected: Selected, tables: Iterable[pa.Table], known: Brands) -> None:
        """`tables` have COLUMNS."""
        self.selected, self.known = selected, known
        self.table = pa.concat_tables(map(with_text_categories, tables)).combine_chunks()
        self.shops = numbered(compute.utf8_lower(self.table["shop"]))[0]
        self.countries = numbered(self.table["country"])[0]
        self.superclasses, superclasses = numbered(self.table["superclass"])
        self.subclasses, self.zones = (numbered(self.table[n])[0] for n in ("subclass", "zone"))
        self.attributes = [numbered(self.table[name])[0] for name in ATTRIBUTES]
        garments = np.array([name not in (None, OTHER) for name in superclasses])
        self.is_garment = garments[self.superclasses]

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def brands(self) -> Brands:
        """Those that the shops name too, as one shop's brand column is in another's titles."""
        counts = self.table["brand"].drop_null().value_counts().to_pylist()
        commonest_last = sorted(counts, key=lambda one: (one["counts"], one["values"]))
        names = {self.known.key(one["values"]): one["values"] for one in commonest_last}
        step = 1 + len(self) // TITLES_SAMPLED
        sample = self.table.select(["title", "brand"]).take(np.arange(0, len(self), step))
        branded = [(title, brand) for title, brand in plain_rows(sample) if brand]
        products = Counter(dict.fromkeys(names, 0))
        products.update(self.known.key(brand) for _, brand in branded)
        uses = Counter(word for row in branded for word in title_words(*row))
        return self.known | Brands(names, ambiguous_keys(products, uses))

    @cached_property
    def titles(self) -> Titles:
        """A maker's code counts as part of the title, where another shop may have put it."""
        joined = compute.binary_join_element_wise(
            self.table["title"].fill_null(""), self.table["mpn"], " | ", null_handling="skip"
        )
        listed = plain_rows(pa.table([joined, self.table["brand"]], ["title", "brand"]))
        return Titles(listed, self.brands)

    @cached_property
    def genders(self) -> np.ndarray:
        """From the title, or else the feed's own field, or else the shop's category."""
        found = self.titles.genders
        for name in ("gender", "category"):
            numbers, texts = numbered(self.table[name])
            found = np.where(found, found, gender_bits(texts)[numbers])
        return found

    @cached_property
    def photos(self) -> Photos:
        positions = photo_positions(self.table)
        usable = self.is_garment & ~self.table["doubted"].to_numpy()
        usable &= self.table[FOR_SALE].to_numpy() == 0  # or else it is another garment's embedding
        return Photos(self.selected.catalogue, positions, usable, self.shops, self.superclasses)
