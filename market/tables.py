"""Turns parts into a segment's three Parquet tables, whose rows line up."""

import io
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from pyarrow import parquet

from hangtag.market.rows import OFFERS, ROWS_AT_ONCE, Row, row_of, table_of
from hangtag.shared.embeddings import SIZE, StoredEmbeddings, model_name
from hangtag.shared.parallel import map_batches
from hangtag.shared.records import Record
from hangtag.shared.storage.blobs import Entry
from hangtag.shared.storage.results import ResultStore, read_part

RECORDS = pa.schema({"record": pa.large_string()})
EMBEDDINGS = pa.schema({"model": pa.string(), "vector": pa.binary(SIZE)})
RECORDS_GROUP = 2000  # what reading one record costs: a few milliseconds
BATCH_BYTES = 2_000_000  # of parts, so that handing them to a process costs little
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


class Part(NamedTuple):
    key: str
    content: bytes
    embeddings: StoredEmbeddings | None
    problems: list[str]  # with those, or with the ones of the parts after it


def part_batches(store: ResultStore, parts: Sequence[Entry]) -> Iterator[list[Part]]:
    problems: list[str] = []
    stored, batch, size = store.embeddings(parts, problems.append), [], 0
    for key, content in store.contents(parts):
        batch.append(Part(key, content, stored.get(key), problems))
        problems, size = [], size + len(content)
        if size >= BATCH_BYTES or key == parts[-1].key:
            yield batch
            batch, size = [], 0


def tables_of(
    store: ResultStore, runs: Sequence[Sequence[Entry]], threads: int
) -> Generator[Tables]:
    """For each run of parts."""
    batches = chain.from_iterable(part_batches(store, parts) for parts in runs)
    lasts, several = {parts[-1].key for parts in runs}, []
    converted = map_batches(lambda some: [(some[-1].key, Tables.of_parts(some))], batches, threads)
    with closing(converted):
        for [(last, tables)] in converted:
            several.append(tables)
            if last in lasts:
                yield Tables.joined(several)
                several.clear()


class Tables(NamedTuple):
    offers: pa.Table
    records: pa.Table
    embeddings: pa.Table
    problems: list[str]  # what is damaged in the parts

    @classmethod
    def of_parts(cls, parts: Sequence[Part]) -> Tables:
        done: list[Tables] = []
        pending: list[tuple[Row, Row, Row]] = []
        problems: list[str] = []

        def convert() -> None:
            for_each = zip(*pending, strict=True) if pending else [(), (), ()]
            offers, records, embeddings = map(table_of, for_each, (OFFERS, RECORDS, EMBEDDINGS))
            done.append(cls(offers, records, embeddings, []))
            pending.clear()

        for key, content, stored, before in parts:
            problems += before
            for (row, record), line in read_part(key, content, with_row, problems.append):
                pending.append((row, (line,), embedding_of(record, stored)))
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

    def encoded(self, threads: int) -> dict[str, bytes]:
        """`offers` comes last, since a query from outside reads only that."""
        plain = {
            "use_dictionary": False,
            "write_statistics": False,
            "row_group_size": RECORDS_GROUP,
        }
        problems = {PROBLEMS: msgspec.json.encode(self.problems)}
        tables = self.records, self.embeddings, self.offers.replace_schema_metadata(problems)

        def encode(table: pa.Table, options: Mapping[str, Any]) -> bytes:
            parquet.write_table(table, file := io.BytesIO(), **{**WRITING, **options})
            return file.getvalue()

        with ThreadPoolExecutor(threads) as pool:
            contents = pool.map(encode, tables, (plain, plain, {}))
            return dict(zip(("records", "embeddings", "offers"), contents, strict=True))


def problems_in(offers: Path) -> list[str]:
    return msgspec.json.decode(parquet.read_schema(offers).metadata[PROBLEMS], type=list[str])
