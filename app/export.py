"""Writes stored records as JSON Lines, or as flat CSV or Parquet for analysts."""

import csv
import io
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from hangtag.shared.records import Record
from hangtag.shared.spreadsheets import as_text
from hangtag.shared.storage.results import decode_record

ROW_GROUP = 20_000  # some tens of MB in memory, and large enough to compress well

COLUMNS: dict[str, type] = {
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
    **dict.fromkeys(("pattern", "sleeves", "material"), str),
}


def flat(record: Record) -> dict[str, Any]:
    """One row, about the garment for sale."""
    row = {name: getattr(record, name, None) for name in COLUMNS}
    row.update(garments=len(record.garments), flags=" ".join(record.flags) or None)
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
    if price := record.price:
        row["price"] = price.amount
        for name in COLUMNS:
            if name.startswith("price_"):
                row[name] = getattr(price, name.removeprefix("price_"))
    if record.error:
        row.update(error_code=record.error.code, error_message=record.error.message)
    return row


def write_csv(rows: Iterator[dict[str, Any]], file: BinaryIO, encoding: str) -> None:
    text = io.TextIOWrapper(file, encoding, newline="")
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows(map(as_text, row.values()) for row in rows)
    text.detach()


def write_parquet(records: Iterator[Record], file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = {str: pa.string(), float: pa.float64(), int: pa.int64()}
    schema = pa.schema({name: types[kind] for name, kind in COLUMNS.items()})
    schema = schema.append(pa.field("embedding", pa.list_(pa.float32())))

    def row_of(record: Record) -> dict[str, Any]:
        embedding = record.garments[0].embedding if record.garments else None
        return flat(record) | {"embedding": array("f", embedding) if embedding else None}

    rows = map(row_of, records)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def export(lines: Iterable[bytes], kind: str, file: BinaryIO, for_spreadsheet: bool) -> None:
    rows = (flat(decode_record(line)) for line in lines)
    if kind == "jsonl":
        file.writelines(line + b"\n" for line in lines)
    elif kind == "csv":
        # Excel only reads UTF-8 that begins with a byte-order mark; pipes do better without.
        write_csv(rows, file, "utf-8-sig" if for_spreadsheet else "utf-8")
    else:
        write_parquet(map(decode_record, lines), file)
