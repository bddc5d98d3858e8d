"""Picks the text of each field out of a row, however deep or listed it is."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from hangtag.producer.feeds.columns import NAMES, all_columns, by_simple_name, simplified
from hangtag.producer.feeds.images import is_plain, photo_in
from hangtag.producer.feeds.markup import mended
from hangtag.producer.feeds.money.objects import AMOUNTS, money_in, variants_in
from hangtag.producer.feeds.values import EMPTY, NAME_KEYS, structured, text_of

__all__ = ["NO_PHOTO", "Picker", "text_of"]

# Where an object holds a field's text, if not under one of NAME_KEYS.
KEYS = {
    "id": ("id", "oid", "sku", "value", "name"),
    "url": ("url", "href", "src", "canonical", "value"),
    "country": ("code", "isocode", "countrycode", *NAME_KEYS),
    "currency": ("code", "isocode", "currencycode", "active", *NAME_KEYS, "symbol"),
    "date": ("date", "value"),
}
# Feeds often fill one of several columns for these. A further column of prices is another price.
WITH_SPARES = ("image_url", "title", "original_price")
NO_PHOTO = "no_photo"  # among the cells: what stood where the photo should be
NONZERO = re.compile("[1-9]")

Row = Mapping[str, Any]


class Plan(NamedTuple):
    columns: dict[str, str]
    paths: dict[str, list[str]]
    spares: dict[str, list[str]]


def at_path(value: Any, path: Sequence[str]) -> Any:
    """A step is a key, a position, or * for the first entry that has the rest of the path."""
    if not path:
        return value
    step, *rest = path
    if isinstance(value := structured(value), dict) and step in value:
        return at_path(value[step], rest)
    entries = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(entries, list) or not (step == "*" or step.isdecimal()):
        return None
    chosen = entries if step == "*" else entries[int(step) : int(step) + 1]
    found = (at_path(entry, rest) for entry in chosen)
    return next((one for one in found if (one if isinstance(one, dict) else text_of(one))), None)


def variant_images(variants: Any) -> Iterator[Any]:
    for variant in variants_in(variants):
        present = by_simple_name(variant)
        yield from (variant[present[name]] for name in NAMES["image_url"] if name in present)


def add_money(cells: dict[str, str], objects: Mapping[str, Any]) -> None:
    """What the objects say of the price, where the row's plain cells do not."""
    for field in filter(objects.__contains__, (*AMOUNTS, "prices", "variants")):
        money = money_in(objects[field], field)
        # A was-price belongs with its own price only.
        own = field in AMOUNTS or cells.get("price", money.get("price")) == money.get("price")
        for name, text in money.items():
            if own or name == "currency":
                cells.setdefault(name, text)


class Picker:
    """`mapping` gives a field's column or dotted path, where its name is not a usual one."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self.mapping = mapping
        self.plan = lru_cache(maxsize=256)(self._plan)

    def _plan(self, columns: tuple[str, ...]) -> Plan:
        present, plan = by_simple_name(columns), Plan({}, {}, {})
        named = {f: present.get(simplified(path)) for f, path in self.mapping.items()}
        overridden = {*named, *(("sale_price", "amount_off", "percent_off") * ("price" in named))}
        for field, (first, *others) in all_columns(columns).items():
            if field not in overridden and first not in named.values():
                plan.columns[field] = first
                if others and field in WITH_SPARES:
                    plan.spares[field] = others
        for field, path in self.mapping.items():
            first, *rest = path.split(".")
            if column := named[field]:
                plan.columns[field] = column
            elif column := present.get(simplified(first)):
                plan.paths[field] = [column, *rest]
        return plan

    def sources(self, columns: Iterable[str]) -> dict[str, str]:
        plan = self.plan(tuple(columns))
        return plan.columns | {field: ".".join(path) for field, path in plan.paths.items()}

    def __call__(self, row: Row) -> dict[str, str]:
        columns, paths, spares = self.plan(tuple(row))
        values = {field: row[column] for field, column in columns.items()}
        for field, path in paths.items():
            values[field] = at_path(dict(row), path)
        for field in spares.keys() - {"image_url"} if spares else ():
            is_filled = bool if field == "title" else NONZERO.search
            filled = (row[c] for c in spares[field] if is_filled(text_of(row[c]) or ""))
            if isinstance(values[field], str | None) and not is_filled(
                text_of(values[field]) or ""
            ):
                values[field] = next(filled, values[field])

        cells, objects = {}, {}
        for field, value in values.items():
            if type(value) is str:
                if (text := value.strip()) is not value and value[-1] == "\xa0":
                    text = mended(value).strip()  # it may be half of a mis-decoded à
                if text in EMPTY:
                    continue
                if text[0] not in "[{" or type(value := structured(text)) is str:
                    cells[field] = text
                    continue
            if isinstance(value, dict | list | tuple):
                objects[field] = value
            elif plain := text_of(value):
                cells[field] = plain
        if objects:
            self.add_objects(cells, objects)
        if "variants" in columns or "prices" in columns:
            cells.pop("variants", None)
            if listed := cells.pop("prices", None):
                cells.setdefault("price", listed)
        if "original_price" in cells and "price" not in cells and "price" not in values:
            cells["price"] = cells.pop("original_price")

        image, page = cells.get("image_url"), cells.get("url")
        if image is None or "image_url" in spares or not is_plain(image, page):
            given = cells.pop("image_url", None) or objects.get("image_url")
            others = (row[column] for column in spares.get("image_url", ()))
            if photo := photo_in(
                chain([given], others, variant_images(objects.get("variants"))), page
            ):
                cells["image_url"] = photo
            elif given:
                cells[NO_PHOTO] = image or text_of(given) or "{...}"
        return cells

    @staticmethod
    def add_objects(cells: dict[str, str], objects: Mapping[str, Any]) -> None:
        for field, value in objects.items():
            if field == "category" and not isinstance(value, dict):
                text: str | None = " > ".join(filter(None, map(text_of, value)))
            elif field in (*AMOUNTS, "prices", "variants", "image_url"):
                continue
            else:
                text = text_of(value, KEYS.get(field, NAME_KEYS))
            if text:
                cells[field] = text
        add_money(cells, objects)
