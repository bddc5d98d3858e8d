"""Matches a feed's column names to a product's fields."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.resources import files
from unicodedata import normalize


def simplified(name: str) -> str:
    plain = normalize("NFKD", re.sub(r"^\s*g:", "", name).casefold()).replace("ı", "i")
    return re.sub(r"[\W_]+", "", plain)


def names_in(table: Mapping[str, str]) -> dict[str, list[str]]:
    return {key: [simplified(name) for name in listed.split(",")] for key, listed in table.items()}


_TABLES = tomllib.loads(files(__package__).joinpath("columns.toml").read_text("utf-8"))
FIELDS = tuple(_TABLES["fields"])
NAMES = names_in(_TABLES["fields"] | _TABLES["sources"])
WOOCOMMERCE = names_in(_TABLES["woocommerce"])


def by_simple_name(columns: Iterable[str]) -> dict[str, str]:
    present: dict[str, str] = {}
    for column in columns:
        present.setdefault(simplified(str(column)), column)
    return present


columns_of = lru_cache(maxsize=1024)(by_simple_name)


def matching(present: Mapping[str, str], names: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """For each key of `names`, the columns that have one of them, the best first."""
    found = {key: [present[n] for n in listed if n in present] for key, listed in names.items()}
    return {key: columns for key, columns in found.items() if columns}


def all_columns(columns: Iterable[str]) -> dict[str, list[str]]:
    present = by_simple_name(columns)
    found = matching(present, NAMES)
    if "urlhandle" in present:  # Shopify's, whose SKU is one size's
        found["id"] = [present["urlhandle"]]
    if "type" in present and ("urlhandle" in present or {"handle", "variantprice"} <= {*present}):
        found["category"] = [present["type"]]
    if "discountfromyyyymmdd" in present or "active01" in present:
        # PrestaShop's price is before its discount. In a crawl it is usually after.
        found |= matching(present, {"amount_off": ["discountamount"]})
        found |= matching(present, {"percent_off": ["discountpercent"]})
    return found


def match_columns(columns: Iterable[str]) -> dict[str, str]:
    """For each field or source that the feed has, its column."""
    return {field: found[0] for field, found in all_columns(columns).items()}
