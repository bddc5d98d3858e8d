"""Folds the rows that shops' exports have for each size into one row for the product."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain
from typing import Any

from hangtag.producer.feeds.cells import text_of
from hangtag.producer.feeds.columns import by_simple_name
from hangtag.producer.feeds.documents import Row
from hangtag.shared.storage.scratch import KeySet

columns_of = lru_cache(maxsize=256)(by_simple_name)


def cell(row: Any, name: str) -> str:
    return (
        (text_of(row.get(columns_of(tuple(row)).get(name))) or "") if isinstance(row, dict) else ""
    )


def first_of_each(rows: Iterator[Row], folded: Callable[[], None], *key: str) -> Iterator[Row]:
    with closing(KeySet()) as seen:
        for number, row in rows:
            if not cell(row, key[0]) or seen.add("\n".join(cell(row, name) for name in key)):
                yield number, row
            else:
                folded()


def merchant(rows: Iterator[Row], folded: Callable[[], None]) -> Iterator[Row]:
    """A colourway with a photo of its own stays an offer of its own."""
    for number, row in first_of_each(rows, folded, "itemgroupid", "imagelink"):
        if isinstance(row, dict) and not cell(row, "itemgroupid"):
            row.pop(columns_of(tuple(row)).get("itemgroupid", ""), None)  # its own id counts
        yield number, row


def woocommerce(rows: Iterator[Row], folded: Callable[[], None]) -> Iterator[Row]:
    """A variable product's price is on its variations, which may come anywhere in the file."""
    parents: list[tuple[int, dict[str, Any]]] = []
    variations: dict[str, list[Row]] = {}
    for number, row in rows:
        kind = cell(row, "type").lower().partition(",")[0]
        if isinstance(row, dict) and kind in ("variable", "variation"):
            slim = {column: value for column, value in row.items() if "escription" not in column}
            if kind == "variable":
                parents.append((number, slim))
            else:
                variations.setdefault(cell(row, "parent"), []).append((number, slim))
        else:
            yield number, row
    for number, parent in parents:
        names = filter(None, (cell(parent, "sku"), f"id:{cell(parent, 'id')}"))
        own = [row for name in names for _, row in variations.pop(name, [])]
        priced = next((row for row in own if cell(row, "regularprice")), {})
        columns = columns_of(tuple(parent))
        for name in ("saleprice", "regularprice", "images"):
            if name in columns and not cell(parent, name):
                parent[columns[name]] = cell(priced, name)
        for _ in own:
            folded()
        yield number, parent
    yield from chain.from_iterable(variations.values())  # those whose parent is not in the file


def folding(rows: Iterator[Row], folded: Callable[[], None]) -> Iterator[Row]:
    """`folded` is called for each row that becomes part of another."""
    if (first := next(rows, None)) is None:
        return rows
    rows = chain([first], rows)
    columns = columns_of(tuple(first[1])).keys() if isinstance(first[1], dict) else set()
    if {"handle", "variantprice"} <= columns:
        return first_of_each(rows, folded, "handle")
    if {"type", "parent", "regularprice"} <= columns:
        return woocommerce(rows, folded)
    if "itemgroupid" in columns or "imagelink" in columns:
        return merchant(rows, folded)
    return rows
