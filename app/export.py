"""Writes flat tables for analysts, as CSV, Parquet, Excel or JSON Lines."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
from msgspec import Struct, inspect
from pyarrow import compute, parquet

from hangtag.csv_lines import csv_lines
from hangtag.market.rows import OFFERS, ROWS_AT_ONCE, Row, plain_rows, price_cells, table_of
from hangtag.market.selection import Selected
from hangtag.market.tables import UNIQUE
from hangtag.pricing.quotes import Quote, as_quote
from hangtag.shared.records import Record

# Later releases add theirs at the end, for programs that count columns.
COLUMNS = """id title brand country date shop status zone superclass subclass confidence color
color_family color_hex color_share complexity garments price price_low price_high price_currency
price_verdict price_basis price_markets price_years price_samples listed_price original_price
listed_currency category gender url image_url flags error_code error_message job processed_at
pattern sleeves material embedding price_evidence price_reason gap_percent markdown_percent
day gtin mpn""".split()
QUOTE_FIELDS = "id title brand listed_price listed_currency gap_percent".split()
QUOTES = pa.schema(
    OFFERS.field(name)
    for name in [*QUOTE_FIELDS, *(n for n in OFFERS.names if n.startswith("price")), "flags"]
)
ARROW_TYPES: dict[type, pa.DataType] = {
    inspect.StrType: pa.string(),
    inspect.LiteralType: pa.string(),
    inspect.FloatType: pa.float64(),
    inspect.IntType: pa.int64(),
    inspect.BoolType: pa.bool_(),
    inspect.ListType: pa.list_(pa.string()),
}
CSV_ROWS_AT_ONCE = 25_000  # about 10 MB of text
RIVAL_FIELDS = "shop title listed_price currency implied_price same score likeness weight url id"


def with_flat_flags(table: pa.Table) -> pa.Table:
    """Separated by spaces, as in a table of records."""
    at = table.schema.get_field_index("flags")
    if at < 0 or not pa.types.is_list(table.field(at).type):
        return table
    joined = compute.binary_join(table[at], " ")
    return table.set_column(at, "flags", compute.if_else(compute.equal(joined, ""), None, joined))


def write_tables(
    tables: Iterable[pa.Table], kind: str, file: BinaryIO, for_spreadsheet: bool
) -> None:
    """There is at least one table, and all have the same columns."""
    first = next(tables := iter(tables if kind == "jsonl" else map(with_flat_flags, tables)))
    names, tables = first.column_names, chain([first], tables)
    rows = chain.from_iterable(map(plain_rows, tables))
    if kind == "parquet":
        repeating = [name for name in names if name not in UNIQUE]
        with (
            parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer,
            ThreadPoolExecutor(1) as pool,  # one table is written while the next is read
        ):
            written = pool.submit(writer.write_table, next(tables))
            for table in tables:
                written.result()
                written = pool.submit(writer.write_table, table.cast(first.schema))
            written.result()
    elif kind == "xlsx":
        from hangtag.excel import write_workbook

        write_workbook(first.schema, rows, file)
    elif kind == "jsonl":
        encode = msgspec.json.Encoder().encode
        file.writelines(encode(dict(zip(names, row, strict=True))) + b"\n" for row in rows)
    else:
        # Excel only reads UTF-8 that begins with a byte-order mark; pipes do better without.
        file.write(",".join(names).encode("utf-8-sig" if for_spreadsheet else "utf-8") + b"\r\n")
        for table in tables:
            file.writelines(map(csv_lines, filter(len, table.to_batches(CSV_ROWS_AT_ONCE))))


def record_tables(selected: Selected, kind: str) -> Iterator[pa.Table]:
    columns = [name for name in COLUMNS if name != "embedding" or kind == "parquet"]
    return (table.select(columns) for table in selected.tables(columns))


def quote_tables(quotes: Iterable[Quote | Record]) -> Iterator[pa.Table]:
    for batch in batched(map(as_quote, quotes), ROWS_AT_ONCE, strict=False):
        rows = [
            (
                *(getattr(quote, name) for name in QUOTE_FIELDS),
                *price_cells(quote.price),
                " ".join(quote.flags) or None,
            )
            for quote in batch
        ]
        yield table_of(rows, QUOTES)


def struct_tables(kind: type[Struct], rows: Iterable[Any], rivals: int = 0) -> Iterator[pa.Table]:
    """At least one. The first `rivals` of each row's become columns such as `rival_1_title`."""

    def columns_of(struct: Any) -> dict[str, Any]:
        return {
            field.name: getattr(field.type, "types", [field.type])[0] for field in struct.fields
        }

    own, wanted = columns_of(inspect.type_info(kind)), RIVAL_FIELDS.split()
    of_rival = columns_of(own.pop("rivals").item_type) if "rivals" in own else {}
    columns = own | {f"rival_{n + 1}_{f}": of_rival[f] for n in range(rivals) for f in wanted}
    schema = pa.schema({name: ARROW_TYPES[type(one)] for name, one in columns.items()})
    own_cells, rival_cells = attrgetter(*own), attrgetter(*wanted)

    def cells(row: Any) -> Row:
        found = (*own_cells(row), *chain(*map(rival_cells, row.rivals[:rivals] if rivals else ())))
        return found + (None,) * (len(schema) - len(found))

    batches = batched(map(cells, rows), ROWS_AT_ONCE, strict=False)
    for batch in chain([next(batches, ())], batches):
        table = table_of(batch, schema)
        if "date" in own:
            table = table.set_column([*own].index("date"), "date", table["date"].cast(pa.date32()))
        if "flags" in own:  # last, as it came later than the rivals' columns
            table = table.drop_columns("flags").append_column("flags", table["flags"])
        yield table
