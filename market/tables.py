"""Turns parts into a segment's two Parquet tables, whose rows line up."""

import io
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
from pyarrow import parquet

from hangtag.market.rows import OFFERS, ROWS_AT_ONCE, Row, row_of, table_of
from hangtag.shared.storage.results import read_part

RECORDS = pa.schema({"record": pa.large_string()})
RECORDS_GROUP = 2000  # what reading one record costs: a few milliseconds
PROBLEMS = b"problems"
# Most of their values differ, so a dictionary would only cost time.
UNIQUE = {"id", "title", "url", "image_url", "processed_at", "product_key", "photo_key"}
UNIQUE |= {"content_key", "preview_key", "embedding"}


class Tables(NamedTuple):
    offers: pa.Table
    records: pa.Table
    problems: list[str]  # what is damaged in the parts

    @classmethod
    def of_parts(cls, parts: Iterable[tuple[str, bytes]]) -> Tables:
        done: list[Tables] = []
        rows: list[Row] = []
        lines: list[bytes] = []
        problems: list[str] = []

        def convert() -> None:
            records = pa.table([pa.array(lines, RECORDS.types[0])], schema=RECORDS)
            done.append(cls(table_of(rows), records, []))
            rows.clear()
            lines.clear()

        for key, content in parts:
            for row, line in read_part(key, content, row_of, problems.append):
                rows.append(row)
                lines.append(line)
                if len(rows) == ROWS_AT_ONCE:
                    convert()
        convert()
        return cls.joined(done)._replace(problems=problems)

    @classmethod
    def read(cls, offers: Path, records: Path) -> Tables:
        tables = (parquet.ParquetFile(path).read() for path in (offers, records))
        return cls(next(tables).cast(OFFERS), next(tables), problems_in(offers))

    @classmethod
    def joined(cls, several: Sequence[Tables]) -> Tables:
        offers, records, problems = zip(*several, strict=True)
        return cls(pa.concat_tables(offers), pa.concat_tables(records), [*chain(*problems)])

    def encoded(self) -> dict[str, bytes]:
        """`offers` comes last, since a query from outside reads only that."""
        files = {"records": io.BytesIO(), "offers": io.BytesIO()}
        common = {"compression": "zstd", "write_page_checksum": True}
        parquet.write_table(
            self.records,
            files["records"],
            RECORDS_GROUP,
            use_dictionary=False,
            write_statistics=False,
            **common,
        )
        parquet.write_table(
            self.offers.replace_schema_metadata({PROBLEMS: msgspec.json.encode(self.problems)}),
            files["offers"],
            use_dictionary=[name for name in OFFERS.names if name not in UNIQUE],
            **common,
        )
        return {table: file.getvalue() for table, file in files.items()}


def problems_in(offers: Path) -> list[str]:
    return msgspec.json.decode(parquet.read_schema(offers).metadata[PROBLEMS], type=list[str])
