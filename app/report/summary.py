"""Sums stored results up as one HTML page that needs no network."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import msgspec
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hangtag.market.catalogue import fetch
from hangtag.market.identity import preview_key
from hangtag.market.selection import Selected
from hangtag.shared.records import Preview, Record
from hangtag.shared.storage.results import decode_record
from hangtag.text.words import brand_key

CHART_ROWS = 15  # more bars cannot be read on one screen
CURRENCIES = 12  # each has two charts, which the page carries
LISTED = 20  # of the most over- and underpriced: about a screen of each
FLAGGED_LISTED = 100  # enough to see a pattern; `results` has them all
COLUMNS = """brand superclass color_family price price_currency price_verdict listed_price flags
error_code preview_key""".split()
Card = dict[str, Any]

PRICES = f"""
select price_currency, arg_min({{name}}, position), count(*),
    quantile_cont(price, [0.25, 0.5, 0.75]), median(listed_price) filter (price_verdict is not null)
from products left join brands using (brand) where price is not null
group by price_currency, {{key}}
qualify row_number() over (
    partition by price_currency order by count(*) desc, min(position)
) <= {CHART_ROWS} order by count(*) desc, min(position)"""
CHARTS = (
    PRICES.format(name="superclass", key="superclass"),
    PRICES.format(name="coalesce(brand, '(no brand)')", key="coalesce(brand_key, '')"),
)
FLAGGED = "regexp_matches(flags, '_disagrees')"


def card_of(record: Record, preview: Preview | None = None) -> Card:
    garment = record.garments[0] if record.garments else None
    return {
        **{name: getattr(record, name) for name in ("id", "title", "brand", "category", "status")},
        **{name: getattr(record, name) for name in ("price", "listed_price", "error", "flags")},
        "listed_currency": record.listed_currency,
        "garment": garment and msgspec.structs.replace(garment, mask=None, embedding=None),
        "preview": preview,
    }


def previews_of(selected: Selected, keys: list[int], most: int) -> dict[int, Preview]:
    """By their key. The newest are read first, and no more than are needed."""
    found: dict[int, Preview] = {}
    wanted, most = set(keys), min(most, len(keys))
    for stored in selected.catalogue.store.previews(selected.choice.job) if most else ():
        if (key := preview_key(stored.job, stored.offer)) in wanted:
            found.setdefault(key, stored.preview)
            if len(found) == most:
                break
    return found


def figures(database: DuckDBPyConnection) -> dict[str, Any]:
    def counts(column: str, where: str = "true") -> dict[str, int]:
        query = f"""select {column}, count(*) as n from products
            where {column} is not null and {where} group by all order by n desc, {column}"""
        return dict(database.execute(query).fetchall())

    charts = [database.execute(query).fetchall() for query in CHARTS]
    fields = "name", "count", "fair", "listed"
    return {
        "statuses": dict(sorted(counts("status").items(), reverse=True)),  # ok first, failed last
        "failures": counts("error_code"),
        "colors": counts("color_family"),
        "verdicts": counts("price_verdict"),
        "flagged_count": sum(counts("status", FLAGGED).values()),
        "prices": {
            currency: [
                [dict(zip(fields, row[1:], strict=True)) for row in rows if row[0] == currency]
                for rows in charts
            ]
            for currency in list(counts("price_currency"))[:CURRENCIES]
        },
    }


def summarise(selected: Selected, tables: Iterable[pa.Table], cards: int) -> dict[str, Any]:
    """`tables` have COLUMNS. Counts cover every product. Cards go to those with a preview first."""
    products = pa.concat_tables(tables)
    spellings = products["brand"].unique()
    brands = pa.table(
        [spellings, list(map(brand_key, spellings.to_pylist()))], ["brand", "brand_key"]
    )
    previews = previews_of(selected, products["preview_key"].to_pylist(), cards)
    with selected.catalogue.query(lambda *_: False) as database:
        database.register("products", products).register("brands", brands)
        database.register("pictured", pa.table({"key": pa.array(previews, pa.int64())}))

        def cards_of(where: str, order: str, most: int, pictures: bool = False) -> list[Card]:
            query = f"""select position, lender, preview_key from products where {where}
                order by {order}, position limit {most}"""
            rows = fetch(database, query)
            return [
                card_of(decode_record(line), previews.get(key) if pictures else None)
                for line, key in zip(selected.lines_of(rows), rows[2].to_pylist(), strict=True)
            ]

        return figures(database) | {
            "above": cards_of("price_verdict = 'above'", "price / listed_price", LISTED),
            "below": cards_of("price_verdict = 'below'", "listed_price / price", LISTED),
            "flagged": cards_of(FLAGGED, "position", FLAGGED_LISTED),
            "cards": cards_of("true", "preview_key not in (from pictured)", cards, pictures=True),
        }


def page(summary: Mapping[str, Any]) -> bytes:
    # With no "<" in it, nothing that was crawled can end the script that holds the data.
    data = msgspec.json.encode(summary).replace(b"<", b"\\u003c")
    return files("hangtag.report").joinpath("page.html").read_bytes().replace(b"__DATA__", data)
