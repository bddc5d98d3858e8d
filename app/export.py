"""Writes stored records as JSON Lines, or as flat CSV or Parquet for analysts."""

import csv
import io
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from msgspec.structs import asdict

from hangtag.pricing.quotes import Quote, gap_percent
from hangtag.shared.records import Price, Record
from hangtag.shared.spreadsheets import as_text
from hangtag.shared.storage.results import decode_record

ROW_GROUP = 20_000  # some tens of MB in memory, and large enough to compress well

type Row = dict[str, Any]
type Columns = dict[str, type]

COLUMNS: Columns = {
    **dict.fromkeys(("id", "title", "brand", "country", "date", "shop", "status"), str),
    **dict.fromkeys(("zone", "superclass", "subclass"), str),
    "confidence": float,
    **dict.fromkeys(("color", "color_family", "color_hex"), str),
    **dict.fromkeys(("color_share", "complexity"), float),
    "garments": int,
    **dict.fromkeys(("price", "price_low", "price_high"), float),
    **dict.fromkeys(
        ("price_currency", "price_verdict", "price_basis", "price_markets", "price_years"), str
    ),
    "price_samples": int,
    **dict.fromkeys(("listed_price", "original_price"), float),
    **dict.fromkeys(("listed_currency", "category", "gender", "url", "image_url"), str),
    **dict.fromkeys(("flags", "error_code", "error_message", "job", "processed_at"), str),
    **dict.fromkeys(("pattern", "sleeves", "material", "price_evidence", "price_reason"), str),
    "gap_percent": float,
}
QUOTE_COLUMNS = {
    name: COLUMNS[name]
    for name in """id title brand listed_price listed_currency price price_low price_high
    price_currency gap_percent price_verdict price_evidence price_reason price_basis price_samples
    price_markets price_years flags""".split()
}


def price_cells(price: Price | None) -> dict[str, Any]:
    names = (name for name in COLUMNS if name.startswith("price_"))
    cells = {name: price and getattr(price, name.removeprefix("price_")) for name in names}
    return cells | {"price": price and price.amount}


def flat_quote(quote: Quote | Record) -> dict[str, Any]:
    if isinstance(quote, Record):
        row = flat(quote)
    else:
        row = asdict(quote) | price_cells(quote.price) | {"flags": " ".join(quote.flags) or None}
    return {name: row[name] for name in QUOTE_COLUMNS}


def flat(record: Record) -> dict[str, Any]:
    """One row, about the garment for sale."""
    row = {name: getattr(record, name, None) for name in COLUMNS} | price_cells(record.price)
    row.update(garments=len(record.garments), flags=" ".join(record.flags) or None)
    row.update(gap_percent=gap_percent(record.product, record.price))
    if record.garments:
        garment = record.garments[0]
        for name in ("zone", "superclass", "subclass", "confidence", "complexity"):
            row[name] = getattr(garment, name)
        for name, attribute in (garment.attributes or {}).items():
            if name in row:
                row[name] = attribute.value
        for color in garment.colors[:1]:
            row.update(color=color.name, color_family=color.family)
            row.update(color_hex=color.hex, color_share=color.share)
    if record.error:
        row.update(error_code=record.error.code, error_message=record.error.message)
    return row


def with_embedding(record: Record) -> dict[str, Any]:
    embedding = record.garments[0].embedding if record.garments else None
    return flat(record) | {"embedding": array("f", embedding) if embedding else None}


def write_csv(rows: Iterator[Row], columns: Columns, file: BinaryIO, for_spreadsheet: bool) -> None:
    # Excel only reads UTF-8 that begins with a byte-order mark; pipes do better without.
    text = io.TextIOWrapper(file, "utf-8-sig" if for_spreadsheet else "utf-8", newline="")
    try:
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows(map(as_text, row.values()) for row in rows)
    finally:
        text.detach()


def write_parquet(rows: Iterator[Row], columns: Columns, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = {str: pa.string(), float: pa.float64(), int: pa.int64(), list: pa.list_(pa.float32())}
    schema = pa.schema({name: types[kind] for name, kind in columns.items()})
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def export(lines: Iterable[bytes], kind: str, file: BinaryIO, for_spreadsheet: bool) -> None:
    records = map(decode_record, lines)
    if kind == "jsonl":
        file.writelines(line + b"\n" for line in lines)
    elif kind == "csv":
        write_csv(map(flat, records), COLUMNS, file, for_spreadsheet)
    else:
        write_parquet(map(with_embedding, records), COLUMNS | {"embedding": list}, file)


def export_quotes(
    quotes: Iterable[Quote | Record], kind: str, file: BinaryIO, for_spreadsheet: bool
) -> None:
    if kind == "csv":
        write_csv(map(flat_quote, quotes), QUOTE_COLUMNS, file, for_spreadsheet)
    else:
        write_parquet(map(flat_quote, quotes), QUOTE_COLUMNS, file)
