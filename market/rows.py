"""A record as one flat row, about the garment for sale. docs/catalogue.md describes the columns."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import Any

import pyarrow as pa
from pyarrow import compute

from hangtag.market.identity import content_key, keys_of, preview_key, shop_name
from hangtag.pricing.quotes import gap_percent
from hangtag.shared.countries import currency_of
from hangtag.shared.records import Garment, Price, Record

TEXT, NUMBER, INTEGER = pa.string(), pa.float64(), pa.int64()
ROWS_AT_ONCE = 5000  # as Python objects, some 15 MB
ATTRIBUTES = ("pattern", "sleeves", "material")


def typed(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


LISTING = typed(
    TEXT, "id title brand country status listed_currency category gender url image_url job gtin mpn"
) | typed(NUMBER, "listed_price original_price")
PRICE = {
    **typed(NUMBER, "price price_low price_high"),
    **typed(TEXT, "price_currency price_verdict price_basis price_markets price_years"),
    "price_samples": INTEGER,
    **typed(TEXT, "price_evidence price_reason"),
}
GARMENT = {
    "garments": INTEGER,
    **typed(TEXT, "zone superclass subclass color color_family color_hex"),
    **typed(NUMBER, "confidence complexity color_share"),
    **dict.fromkeys(ATTRIBUTES, TEXT),
    "embedding": pa.list_(pa.float32()),
}
DERIVED = {
    **typed(pa.date32(), "date day"),
    "processed_at": pa.timestamp("us", "UTC"),
    **typed(TEXT, "shop currency flags error_code error_message"),
    **typed(NUMBER, "gap_percent markdown_percent"),
    "no_photos": pa.bool_(),
    **typed(INTEGER, "market_key product_key photo_key content_key preview_key"),
}
OFFERS = pa.schema(LISTING | PRICE | GARMENT | DERIVED)

type Row = tuple[Any, ...]

_listing_cells = attrgetter(*LISTING)
_price_cells = attrgetter("amount", *(name.removeprefix("price_") for name in list(PRICE)[1:]))
NO_GARMENT = 0, *[None] * (len(GARMENT) - 1)


def price_cells(price: Price | None) -> Row:
    return _price_cells(price) if price else (None,) * len(PRICE)


def garment_cells(garments: Sequence[Garment]) -> Row:
    if not garments:
        return NO_GARMENT
    first = garments[0]
    color, attributes = first.colors[0] if first.colors else None, first.attributes or {}
    return (
        *(len(garments), first.zone, first.superclass, first.subclass),
        *((color.name, color.family, color.hex) if color else (None, None, None)),
        *(first.confidence, first.complexity, color and color.share),
        *[attributes[name].value if name in attributes else None for name in ATTRIBUTES],
        first.embedding or None,
    )


def markdown_percent(now: float | None, before: float | None) -> float | None:
    if not now:
        return None
    return round(100 * (1 - now / before), 1) if before and before > now else 0.0


def day_of(record: Record) -> date:
    """An undated offer belongs to the day that it was processed."""
    return date.fromisoformat(record.date or record.processed_at[:10])


def row_of(record: Record) -> Row:
    """In the order of OFFERS. Raises ValueError for a date or time that is none."""
    shop, error, day = shop_name(record), record.error, day_of(record)
    processed_at = datetime.fromisoformat(record.processed_at).astimezone(UTC)
    currency = record.listed_currency or currency_of(record.country, day.isoformat())
    return (
        *_listing_cells(record),
        *price_cells(record.price),
        *garment_cells(record.garments),
        *(day if record.date else None, day, processed_at),
        *(shop, currency, " ".join(record.flags) or None),
        *((error.code, error.message) if error else (None, None)),
        gap_percent(record.product, record.price),
        markdown_percent(record.listed_price, record.original_price),
        bool(record.options.no_photos),
        *keys_of(record, shop),
        content_key(record),
        preview_key(record.job, record.offer),
    )


def table_of(rows: Sequence[Row], schema: pa.Schema = OFFERS) -> pa.Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    return pa.table(list(map(pa.array, columns, schema.types)), schema=schema)


def plain_values(column: pa.Array) -> list[object]:
    """With dates and times as records write them."""
    if pa.types.is_timestamp(column.type):
        column = compute.replace_substring(column.cast(pa.string()), " ", "T")
    is_date = pa.types.is_date(column.type)
    return list((column.cast(pa.string()) if is_date else column).to_pylist())


def plain_rows(table: pa.Table) -> Iterator[Row]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        yield from zip(*map(plain_values, batch.columns), strict=True)
