"""Picks the text of each field out of a row, however deep or listed it is."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from hangtag.producer.feeds.columns import by_simple_name, match_columns, simplified
from hangtag.producer.feeds.values import Number
from hangtag.shared.locations import IMAGE_SUFFIX

EMPTY = frozenset(["", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "#N/A", "-", "[]"])
INNER_KEYS = ("src", "url", "href", "amount", "value", "name")
MONEY = ("price", "sale_price", "original_price", "currency")
# A comma or space may be part of a URL, so a list is only cut where another image clearly starts.
_NEXT_URL = re.compile(r"[,;|\s]+(?=https?://|//)", re.IGNORECASE)
_NEXT_FILE = re.compile(
    rf"(.*?{IMAGE_SUFFIX})\s*[,;|\n].*{IMAGE_SUFFIX}", re.IGNORECASE | re.DOTALL
)
_WRITTEN_LIST = re.compile(r"""\[\s*(?:\{.*?["'](?:src|url)["']\s*:\s*)?(["'])(.*?)\1""", re.DOTALL)
_MAYBE_LIST = re.compile(r"[,;|\s\[]")

Row = Mapping[str, Any]


def text_of(value: Any) -> str | None:
    """A cell as text. Of a list, the first item."""
    if type(value) is str:
        return None if (text := value.strip()) in EMPTY else text
    if isinstance(value, list | tuple):
        return text_of(value[0]) if value else None
    if isinstance(value, dict):
        return next((text_of(value[key]) for key in INNER_KEYS if key in value), None)
    if value is None or str(value) in EMPTY:
        return None
    return Number(value) if isinstance(value, Number | float | Decimal) else str(value)


def first_image(text: str) -> str:
    if not _MAYBE_LIST.search(text):
        return text
    text = text[:20_000]
    if written := _WRITTEN_LIST.match(text):
        return written[2].replace("\\/", "/")
    first = _NEXT_URL.split(text, maxsplit=1)[0]
    return listed[1] if len(first) < 2000 and (listed := _NEXT_FILE.fullmatch(first)) else first


def at_path(value: Any, path: Sequence[str]) -> Any:
    """A step is a key, a position, or * for the first entry that has the rest of the path."""
    if not path:
        return value
    step, *rest = path
    if isinstance(value, dict) and step in value:
        return at_path(value[step], rest)
    entries = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(entries, list) or not (step == "*" or step.isdecimal()):
        return None
    chosen = entries if step == "*" else entries[int(step) : int(step) + 1]
    return next(filter(text_of, (at_path(entry, rest) for entry in chosen)), None)


def variants_in(value: Any) -> Iterable[Row]:
    if isinstance(value, dict):  # by SKU, or a single offer
        value = [value, *value.values()]
    return (entry for entry in value if isinstance(entry, dict)) if isinstance(value, list) else ()


class Picker:
    """`mapping` gives a field's column or dotted path, where its name is not a usual one."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self.mapping = mapping
        self.plan = lru_cache(maxsize=256)(self._plan)

    def _plan(self, columns: tuple[str, ...]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The fields that are columns, and those that are paths."""
        present, paths = by_simple_name(map(str, columns)), {}
        named = {f: present.get(simplified(path)) for f, path in self.mapping.items()}
        found = {
            field: column
            for field, column in match_columns(map(str, columns)).items()
            if field not in named and column not in named.values()
        }
        if "price" in named:
            found.pop("sale_price", None)
        for field, path in self.mapping.items():
            first, *rest = path.split(".")
            if column := named[field]:
                found[field] = column
            elif column := present.get(simplified(first)):
                paths[field] = [column, *rest]
        return found, paths

    def sources(self, columns: Iterable[str]) -> dict[str, str]:
        found, paths = self.plan(tuple(columns))
        return found | {field: ".".join(path) for field, path in paths.items()}

    def __call__(self, row: Row) -> dict[str, str]:
        found, paths = self.plan(tuple(row))
        cells = {field: text for field, column in found.items() if (text := text_of(row[column]))}
        if paths:
            cells |= {f: text for f, path in paths.items() if (text := text_of(at_path(row, path)))}
        if "category" in cells and isinstance(trail := row.get(found.get("category", "")), list):
            cells["category"] = " > ".join(filter(None, map(text_of, trail)))
        if "price" in found and isinstance(money := row[found["price"]], dict):
            cells = self._money(money) | cells
        if "variants" in found:
            cells.pop("variants", None)
            priced = (m for m in map(self._money, variants_in(row[found["variants"]])) if m)
            nested = next((money for money in priced if money.keys() != {"currency"}), {})
            # A variant's was-price belongs with its own price only.
            own = cells.get("price", nested.get("price")) == nested.get("price")
            cells = {f: text for f, text in nested.items() if own or f == "currency"} | cells
        if "sale_price" in cells and re.search("[1-9]", sale := cells.pop("sale_price")):
            if cells.get("price", sale) != sale:
                cells.setdefault("original_price", cells["price"])
            cells["price"] = sale
        elif "original_price" in cells and "price" not in cells and "price" not in found:
            cells["price"] = cells.pop("original_price")
        return cells

    @staticmethod
    def _money(variant: Row) -> dict[str, str]:
        found = USUAL.plan(tuple(variant))[0]
        return {f: text for f in MONEY if f in found and (text := text_of(variant[found[f]]))}


USUAL = Picker({})
