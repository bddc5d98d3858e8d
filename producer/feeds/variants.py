"""Folds the rows that shops' exports have for each size into one row for the product."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain
from typing import Any

from hangtag.producer.feeds.columns import NAMES, WOOCOMMERCE, columns_of, matching
from hangtag.producer.feeds.formats.header import Row
from hangtag.producer.feeds.money.objects import AMOUNTS, SALE_DATES
from hangtag.producer.feeds.values import text_of
from hangtag.shared.storage.scratch import KeySet

Cells = dict[str, Any]

MAGENTO_MEDIA = "/media/catalog/product"
MAGENTO_IMAGE = re.compile(r"/[^/]/[^/]/[^/]+")  # in folders named for its first two letters
MAGENTO_CHILD = re.compile(r"(?:^|\|)sku=([^,|]+)")
MAGENTO_BRAND = re.compile(r'(?:^|,)(?:brand|manufacturer)="?([^,"]+)')


@lru_cache(maxsize=256)
def roles_of(columns: tuple[str, ...]) -> dict[str, str]:
    found = matching(columns_of(columns), NAMES | WOOCOMMERCE)
    return columns_of(columns) | {role: named[0] for role, named in found.items()}


def cell(row: Any, name: str) -> str:
    """`name` is that of a field, of a WooCommerce column in English, or of a column simplified."""
    return (text_of(row.get(roles_of(tuple(row)).get(name))) or "") if isinstance(row, dict) else ""


def slim(row: Cells) -> Cells:
    """For a row that waits in memory until the end of the file."""
    return {column: value for column, value in row.items() if "escription" not in column}


def with_price_of(parent: Cells, children: list[Cells], folded: Callable[[], None]) -> Cells:
    """The parent, with the price, sale and photo of its first priced child where it has none."""
    priced = next((row for row in children if any(cell(row, name) for name in AMOUNTS)), {})
    columns = roles_of(tuple(parent))
    has_price = any(re.search("[1-9]", cell(parent, name)) for name in AMOUNTS)
    for name in () if has_price else (*AMOUNTS, *SALE_DATES):
        if name in columns:
            parent[columns[name]] = priced.get(columns[name])
    if "image_url" in columns and not cell(parent, "image_url"):
        parent[columns["image_url"]] = cell(priced, "image_url")
    for _ in children:
        folded()
    return parent


def first_of_each(rows: Iterator[Row], folded: Callable[[], None], *key: str) -> Iterator[Row]:
    with closing(KeySet()) as seen:
        for number, row in rows:
            # SQLite takes no lone surrogate.
            if not cell(row, key[0]) or seen.add(ascii([cell(row, name) for name in key])):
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
    parents: list[tuple[int, Cells]] = []
    variations: dict[str, list[tuple[int, Cells]]] = {}
    for number, row in rows:
        kind = cell(row, "type").lower().partition(",")[0]
        if isinstance(row, dict) and kind == "variable":
            parents.append((number, slim(row)))
        elif isinstance(row, dict) and kind == "variation":
            variations.setdefault(cell(row, "parent"), []).append((number, slim(row)))
        else:
            yield number, row
    for number, parent in parents:
        names = filter(None, (cell(parent, "sku"), f"id:{cell(parent, 'id')}"))
        own = [row for name in names for _, row in variations.pop(name, [])]
        yield number, with_price_of(parent, own, folded)
    yield from chain.from_iterable(variations.values())  # those whose parent is not in the file


def magento(rows: Iterator[Row], folded: Callable[[], None]) -> Iterator[Row]:
    """A configurable product lists its children. A store view's row only repeats a SKU."""
    parents: list[tuple[int, Cells]] = []
    children: dict[str, tuple[int, Cells]] = {}
    for number, row in first_of_each(rows, folded, "sku"):
        if isinstance(row, str):
            yield number, row
            continue
        for column, value in row.items():
            if "image" in column and MAGENTO_IMAGE.fullmatch(str(value)):
                row[column] = MAGENTO_MEDIA + value
        if "brand" not in roles_of(tuple(row)):
            brand = MAGENTO_BRAND.search(cell(row, "additionalattributes"))
            row["manufacturer"] = brand and brand[1]
        if cell(row, "configurablevariations"):
            parents.append((number, slim(row)))
        elif cell(row, "visibility").lower() == "not visible individually":
            children[cell(row, "sku")] = number, slim(row)
        else:
            yield number, row
    for number, parent in parents:
        skus = MAGENTO_CHILD.findall(cell(parent, "configurablevariations"))
        own = [children.pop(sku)[1] for sku in skus if sku in children]
        yield number, with_price_of(parent, own, folded)
    yield from children.values()


def folding(rows: Iterator[Row], folded: Callable[[], None]) -> Iterator[Row]:
    """`folded` is called for each row that becomes part of another."""
    for first in rows:
        if not isinstance(first[1], str):
            break
        yield first
    else:
        return
    rows, columns = chain([first], rows), roles_of(tuple(first[1])).keys()
    if "urlhandle" in columns:
        rows = first_of_each(rows, folded, "urlhandle")
    elif {"handle", "variantprice"} <= columns:
        rows = first_of_each(rows, folded, "handle")
    elif {"type", "parent"} <= columns and not columns.isdisjoint(AMOUNTS):
        rows = woocommerce(rows, folded)
    elif {"sku", "attributesetcode"} <= columns:
        rows = magento(rows, folded)
    elif "itemgroupid" in columns or "imagelink" in columns:
        rows = merchant(rows, folded)
    yield from rows
