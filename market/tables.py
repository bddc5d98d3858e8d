"""Turns parts into a segment's three Parquet tables, whose rows line up."""

import io
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
from pyarrow import parquet

from hangtag.market.rows import OFFERS, ROWS_AT_ONCE, Row, row_of, table_of
from hangtag.shared.embeddings import SIZE, StoredEmbeddings, model_name
from hangtag.shared.records import Record
from hangtag.shared.storage.blobs import Entry
from hangtag.shared.storage.results import ResultStore, read_part

RECORDS = pa.schema({"record": pa.large_string()})
EMBEDDINGS = pa.schema({"model": pa.string(), "vector": pa.binary(SIZE)})
RECORDS_GROUP = 2000  # what reading one record costs: a few milliseconds
PROBLEMS = b"problems"
# Most of their values differ, so a dictionary would only cost time.
UNIQUE = {"id", "title", "url", "image_url", "processed_at", "product_key", "photo_key"}
UNIQUE |= {"content_key", "preview_key", "embedding"}
WRITING = {
    "compression": "zstd",
    "write_page_checksum": True,
    "use_dictionary": [name for name in OFFERS.names if name not in UNIQUE],
}


def with_row(record: Record) -> tuple[Row, Record]:
    return row_of(record), record


def embedding_of(record: Record, stored: StoredEmbeddings | None) -> Row:
    if stored and (vector := stored.vectors.get(record.offer)):
        return model_name(record.versions.classifier, stored.projection), vector
    return None, None


class Tables(NamedTuple):
    offers: pa.Table
    records: pa.Table
    embeddings: pa.Table
    problems: list[str]  # what is damaged in the parts

    @classmethod
    def of_parts(cls, store: ResultStore, parts: Sequence[Entry]) -> Tables:
        done: list[Tables] = []
        pending: list[tuple[Row, Row, Row]] = []
        problems: list[str] = []

        def convert() -> None:
            for_each = zip(*pending, strict=True) if pending else [(), (), ()]
            offers, records, embeddings = map(table_of, for_each, (OFFERS, RECORDS, EMBEDDINGS))
            done.append(cls(offers, records, embeddings, []))
            pending.clear()

        stored = store.embeddings(parts, problems.append)
        for key, content in store.contents(parts):
            for (row, record), line in read_part(key, content, with_row, problems.append):
                pending.append((row, (line,), embedding_of(record, stored.get(key))))
                if len(pending) == ROWS_AT_ONCE:
                    convert()
        convert()
        return cls.joined(done)._replace(problems=problems)

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Tables:
        offers, records, embeddings = (parquet.ParquetFile(path).read() for path in paths)
        return cls(offers.cast(OFFERS), records, embeddings, problems_in(paths[0]))

    @classmethod
    def joined(cls, several: Sequence[Tables]) -> Tables:
        *tables, problems = zip(*several, strict=True)
        offers, records, embeddings = map(pa.concat_tables, tables)
        return cls(offers, records, embeddings, [*chain(*problems)])

    def encoded(self) -> dict[str, bytes]:
        """`offers` comes last, since a query from outside reads only that."""
        files = {name: io.BytesIO() for name in ("records", "embeddings", "offers")}
        for name, table in (("records", self.records), ("embeddings", self.embeddings)):
            plain = {"use_dictionary": False, "write_statistics": False}
            parquet.write_table(table, files[name], RECORDS_GROUP, **WRITING | plain)
        parquet.write_table(
            self.offers.replace_schema_metadata({PROBLEMS: msgspec.json.encode(self.problems)}),
            files["offers"],
            **WRITING,
        )
        return {table: file.getvalue() for table, file in files.items()}


def problems_in(offers: Path) -> list[str]:
    return msgspec.json.decode(parquet.read_schema(offers).metadata[PROBLEMS], type=list[str])
