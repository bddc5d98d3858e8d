"""Rows from Parquet files."""

from collections.abc import Iterator
from typing import IO, Any

from hangtag.producer.feeds.formats.header import Header, Row
from hangtag.producer.feeds.formats.unpacking import Allowance
from hangtag.shared.errors import HangtagError

BATCH_ROWS = 512  # as quick as larger batches, and it leaves each row 250 KB of the least allowance
VALUE_BYTES = 32  # about what a small Python object and its place in a list take


def unpacked_bytes(array: Any) -> int:
    """With each use of a dictionary's entry written out."""
    import pyarrow
    from pyarrow import compute

    if isinstance(array, pyarrow.DictionaryArray):
        if array.type.value_type in (pyarrow.string(), pyarrow.binary()):
            lengths = compute.binary_length(array.dictionary).take(array.indices)
            return int(compute.sum(lengths).as_py() or 0)
    elif isinstance(array, pyarrow.StructArray):
        return sum(map(unpacked_bytes, array.flatten()))
    elif pyarrow.types.is_nested(array.type):
        return unpacked_bytes(array.values)
    return int(array.nbytes)


def plan_reading(metadata: Any, allowance: Allowance) -> tuple[list[str], int]:
    """The columns to keep as dictionaries until their size is known, and the rows in a batch."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    packed, rows = [], BATCH_ROWS
    for index in range(metadata.num_columns):
        column, chunks = metadata.schema.column(index), [group.column(index) for group in groups]
        name = f"column {column.path[:60]!r}"
        allowance.check(sum(chunk.num_values for chunk in chunks) * VALUE_BYTES, name)
        allowance.check(column.length * BATCH_ROWS, name)
        encodings = {encoding for chunk in chunks for encoding in chunk.encodings}
        if "DELTA_BYTE_ARRAY" in encodings:  # each value may repeat nearly the whole chunk
            largest = max(chunk.total_uncompressed_size for chunk in chunks)
            rows = max(1, min(rows, allowance.bytes // max(largest, 1)))
        elif column.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in e for e in encodings):
            packed.append(column.path)
    for group in groups:
        chunks = list(map(group.column, range(group.num_columns)))
        allowance.check(sum(chunk.total_uncompressed_size for chunk in chunks), "unpacking it")
    return packed, rows


def parquet_rows(file: IO[bytes], header: Header) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    allowance, number = Allowance(file), 0
    try:
        plain = parquet.ParquetFile(file)
        schema = plain.schema_arrow
        if not header.score(schema.names):
            raise header.missing(", ".join(schema.names))
        packed, rows = plan_reading(plain.metadata, allowance)
        table = parquet.ParquetFile(file, metadata=plain.metadata, read_dictionary=packed)
        # A group at a time, since nested dictionaries cannot be joined across groups.
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(rows, row_groups=[group]):
                size = sum(map(unpacked_bytes, batch.columns))
                allowance.check(size, f"the {len(batch):,} rows from row {number + 1:,}")
                for row in batch.cast(schema).to_pylist():
                    yield (number := number + 1), row
    except pyarrow.ArrowException as error:
        raise HangtagError(f"it is not whole Parquet ({error})") from None
