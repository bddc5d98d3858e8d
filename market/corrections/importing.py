"""Turns the rows of a table into corrections. A bad cell costs nothing but itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import batched

import numpy as np

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.edits import Edit, Row, edits_of
from hangtag.market.corrections.finding import Finder
from hangtag.market.corrections.log import Correction, Field
from hangtag.market.corrections.making import Maker
from hangtag.market.corrections.overlay import CorrectedRows
from hangtag.shared.errors import HangtagError

ROWS_AT_ONCE = 50_000  # each batch is one pass over the catalogue, and about 200 MB
# A colour is that of the garment for sale, which the two before it may change.
IN_ORDER: tuple[Field, ...] = ("garment", "category", "color", "match")


def present_matches(catalogue: Catalogue, edits: Sequence[Edit]) -> dict[Edit, str]:
    """What `compare` makes of each pair, among the current products of their shops."""
    from hangtag.market.rivals.assortment import COLUMNS, Assortment
    from hangtag.market.rivals.matching import Matcher
    from hangtag.market.selection import Selected, Selection
    from hangtag.pricing.book import starter_book
    from hangtag.text.brands import Brands

    pairs = np.array([(one.position, one.rival) for one in edits])
    rows = CorrectedRows(catalogue, None, for_failures=True)
    named = rows.take(pairs.ravel(), ["shop"])
    shops = {shop or "" for shop in named["shop"].to_pylist()}
    selected = Selected(catalogue, Selection(per="product", current=True, shop=shops))
    products = Assortment(selected, selected.tables(COLUMNS), starter_book().brands or Brands())
    row_of = {key: row for row, key in enumerate(products.table["product_key"].to_pylist())}
    ends = np.array([row_of.get(key, -1) for key in named["product_key"].to_pylist()]).reshape(
        -1, 2
    )
    if not len(current := np.flatnonzero((ends >= 0).all(axis=1))):
        return {}
    found = Matcher(products).judge(*ends[current].T)
    said = {
        (left, right): "same" if is_same else "similar"
        for left, right, is_same in zip(found.mine, found.theirs, found.same, strict=True)
    }
    return {edits[n]: said.get(tuple(ends[n]), "different") for n in current.tolist()}


class Importer:
    """`report` is given each problem, with its line."""

    def __init__(
        self, catalogue: Catalogue, confirm: bool, report: Callable[[int, str], None]
    ) -> None:
        self.catalogue, self.confirm, self.report = catalogue, confirm, report
        self.counts: Counter[str] = Counter()
        self.rows = 0
        self.made: dict[tuple[object, ...], tuple[int, Correction]] = {}

    def corrections(self, rows: Iterable[Row]) -> list[Correction]:
        """Without those that hold already, so that a file can be given again."""
        for batch in batched(rows, ROWS_AT_ONCE, strict=False):
            names = (row.name(prefix) for row in batch for prefix in ("", "rival_"))
            self.rows += len(batch)
            finder = Finder(self.catalogue, names)
            self._make([edit for row in batch for edit in self._edits(row, finder)])
        holding, new = self.catalogue.corrections.state.holding, []
        for subject, (_, one) in self.made.items():
            if (old := holding.get(subject)) and (old.value, old.color) == (one.value, one.color):
                self.counts["stored already"] += 1
            else:
                new.append(one)
        return new

    def _edits(self, row: Row, finder: Finder) -> list[Edit]:
        edits: list[Edit] = []
        problems: dict[str, None] = {}
        for field in IN_ORDER:
            try:
                edits += edits_of(row, field, finder, self.confirm)
            except HangtagError as error:
                problems[str(error)] = None
        for problem in problems:
            self.report(row.line, problem)
        self.counts["rows with no edit"] += not (edits or problems)
        return edits

    def _make(self, edits: Sequence[Edit]) -> None:
        matches = [one for one in edits if one.rival is not None]
        present = present_matches(self.catalogue, matches) if matches else {}
        positions = [at for one in edits for at in (one.position, one.rival) if at is not None]
        maker = Maker(self.catalogue, positions)
        for edit in edits:
            line, position, field, value, rival, exact = edit
            try:
                made = maker.make(position, field, value, rival, present.get(edit), exact)
            except HangtagError as error:
                self.report(line, str(error))
                continue
            if (earlier := self.made.pop(made.subject, None)) and earlier[1].value != made.value:
                self.report(earlier[0], f"line {line} says {made.value}, not {earlier[1].value}")
            self.made[made.subject] = line, made
