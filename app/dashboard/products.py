"""Each product as last seen, in a DuckDB table that pages query."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import compute

from hangtag.market.catalogue import fetch
from hangtag.market.photos import photo_positions
from hangtag.market.rows import table_of
from hangtag.market.thumbnails import Thumbnails
from hangtag.pricing.rates import rate
from hangtag.text.words import brand_key

type Row = dict[str, Any]

COUNTED = """shop brand day status superclass color_family listed_price currency markdown_percent
price price_currency price_verdict gap_percent flags error_code""".split()
SHOWN = """product_key market_key id title country url subclass confidence color color_hex
complexity original_price price_low price_high""".split()
NO_BRAND, NO_SHOP, NO_CATEGORY = "(no brand)", "(no shop)", "(no category)"
DISAGREES = "contains(flags, '_disagrees')"
WORDS = """lower(strip_accents(concat_ws(' ', title, brand, shop, id, superclass, subclass, color,
color_family)))"""
RATES = pa.schema({"code": "string", "unit": "string", "factor": "float64", "unit_rank": "int64"})
MOST_WORDS = 12  # of a search; each is a pass over the titles

# `amount` and `fair` are in `unit`: the commonest currency, or their own where it has no rate.
PRODUCTS = f"""
select rows.* exclude (brand, shop), coalesce(brands.name, '{NO_BRAND}') as brand,
    coalesce(shops.name, '{NO_SHOP}') as shop, coalesce(superclass, '{NO_CATEGORY}') as category,
    if(listed_price is null, of_fair.unit, of_listed.unit) as unit,
    of_listed.unit_rank, listed_price * of_listed.factor as amount,
    if(listed_price is null or of_fair.unit = of_listed.unit, price * of_fair.factor, null) as fair
from rows left join brands on brand = brands.spelling left join shops on shop = shops.spelling
    left join rates of_listed on coalesce(currency, '') = of_listed.code
    left join rates of_fair on price_currency = of_fair.code"""

# Prices that cannot be converted come after those that can.
ORDERS = {
    "": ("As stored", "position"),
    "cheapest": ("Cheapest", "unit_rank, amount"),
    "dearest": ("Dearest", "unit_rank, amount desc"),
    "overpriced": ("Most above fair price", "gap_percent desc"),
    "underpriced": ("Most below fair price", "gap_percent"),
    "markdown": ("Deepest markdown", "markdown_percent desc"),
    "complex": ("Most complex", "complexity desc"),
    "unsure": ("Least sure", "confidence"),
}


@dataclass(frozen=True)
class Search:
    """An empty value lets every product through."""

    q: str = ""
    shop: str = ""
    brand: str = ""
    category: str = ""
    color: str = ""
    verdict: str = ""
    status: str = ""
    error: str = ""
    unit: str = ""
    markdown: str = ""  # a key of MARKDOWNS
    gone: str = ""  # any value also lets through products that have left their shop


MARKDOWNS = {
    "any": "markdown_percent > 0",
    "under 20%": "markdown_percent > 0 and markdown_percent < 20",
    "20% to 40%": "markdown_percent >= 20 and markdown_percent < 40",
    "40% or more": "markdown_percent >= 40",
}
EQUAL = {"shop": "shop", "brand": "brand", "color": "color_family", "verdict": "price_verdict"}
EQUAL |= {"status": "status", "error": "error_code", "unit": "unit"}


def commonest_spellings(column: pa.ChunkedArray, key: Any) -> pa.Table:
    """So that Puma and PUMA are one brand."""
    counts = column.drop_null().value_counts().to_pylist()
    counts.sort(key=lambda one: (one["counts"], one["values"]))
    spellings = [one["values"] for one in counts]
    names = {key(spelling): spelling for spelling in spellings}
    columns = {"spelling": spellings, "name": [names[key(one)] for one in spellings]}
    return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))


def exchange_rates(rows: pa.Table, day: date | None) -> dict[str, tuple[str, float]]:
    """Each currency's unit and the factor that leads to it, with the commonest first."""
    listed = rows["currency"].fill_null("").filter(rows["listed_price"].is_valid())
    counts = listed.value_counts().to_pylist()
    codes = [one["values"] for one in sorted(counts, key=lambda c: (-c["counts"], c["values"]))]
    codes = list(dict.fromkeys([*codes, *rows["price_currency"].drop_null().unique().to_pylist()]))
    # The bank's rates take a while to load, and one currency needs none.
    rates = {code: len(codes) > 1 and rate(code, str(day), {}) for code in codes}
    base = next((code for code in codes if rates[code]), "")
    return {
        code: (base, (rates[base] or 1) / own) if (own := rates[code]) else (code, 1.0)
        for code in codes
    }


def with_previews(rows: pa.Table, thumbnails: Thumbnails) -> list[Row]:
    previews = thumbnails.get(photo_positions(rows).tolist())
    return [row | {"preview": one} for row, one in zip(rows.to_pylist(), previews, strict=True)]


class Products:
    def __init__(self, tables: Iterable[pa.Table], current: np.ndarray | None = None) -> None:
        """`tables` have COUNTED. With the `current` positions, and SHOWN, they can be searched."""
        rows = pa.concat_tables(tables)
        self.days = compute.min_max(rows["day"]).as_py()
        self.rates = exchange_rates(rows, self.days["max"])
        self.currency = next(iter(self.rates), "")
        self.units = list(dict.fromkeys(unit for unit, _ in self.rates.values()))
        rates = [(code, *to, self.units.index(to[0])) for code, to in self.rates.items()]
        self.names = {
            "brands": commonest_spellings(rows["brand"], lambda name: brand_key(name) or name),
            "shops": commonest_spellings(rows["shop"], str.casefold),
            "rates": table_of(rates, RATES),
        }
        self.database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.is_searchable = current is not None
        more = f", {WORDS} as words, position in (from current) as is_current" * self.is_searchable
        self._change(
            f"create table products as select *{more} from ({PRODUCTS}) order by position",
            rows=rows,
            current=pa.table({"position": pa.array([] if current is None else current, "int64")}),
        )

    def replace(self, rows: pa.Table) -> None:
        """With corrected versions of some rows."""
        changed = "superclass subclass category color color_family color_hex confidence flags price"
        changed += " price_low price_high price_verdict gap_percent fair status words"
        self._change(
            f"""update products set {", ".join(f"{n} = new.{n}" for n in changed.split())}
            from (select *, {WORDS} as words from ({PRODUCTS})) new
            where products.position = new.position""",
            rows=rows,
        )

    def query(self, query: str, *values: object, **tables: pa.Table) -> pa.Table:
        """From any thread."""
        with self._cursor(tables) as cursor:
            return fetch(cursor, query, *values)

    def _change(self, statement: str, **tables: pa.Table) -> None:
        with self._cursor(tables | self.names) as cursor:
            cursor.execute(statement)

    def _cursor(self, tables: dict[str, pa.Table]) -> duckdb.DuckDBPyConnection:
        cursor = self.database.cursor()
        for name, table in tables.items():
            cursor.register(name, table)
        return cursor

    def unit_of(self, currency: str) -> tuple[str, float]:
        return self.rates.get(currency, (currency, 1.0))

    def where(self, search: Search) -> tuple[str, list[str]]:
        """A condition, and the values for its placeholders."""
        given = {column: getattr(search, name) for name, column in EQUAL.items()}
        tests = [(f"{column} = ?", value) for column, value in given.items() if value]
        if search.category:
            tests.append(("? in (category, subclass)", search.category))
        for word in search.q.split()[:MOST_WORDS]:
            tests.append(("contains(words, lower(strip_accents(?)))", word))
        fixed = [MARKDOWNS.get(search.markdown, "true")]
        fixed += ["is_current"] * (self.is_searchable and not search.gone)
        return " and ".join(fixed + [test for test, _ in tests]), [value for _, value in tests]
