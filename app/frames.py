"""Results as pandas, Polars or Arrow tables, with the columns of the Parquet exports."""

# So that help() and inspect.signature need not import the types that are loaded late.
from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import batched, chain
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from hangtag.shared.errors import HangtagError
from hangtag.shared.notebook import records_html
from hangtag.shared.records import Record

if TYPE_CHECKING:
    import pyarrow as pa

    from hangtag.market.selection import Selected


class StoredResults(Iterator[Record]):
    """Until one is read, their frame comes from the catalogue's columns, with no record made."""

    def __init__(self, selected: Selected) -> None:
        self.unread: Selected | None = selected
        self.records = selected.records()

    def __next__(self) -> Record:
        self.unread = None
        return next(self.records)


def tables_of(rows: Iterator[Any]) -> Iterator[pa.Table]:
    from hangtag import export
    from hangtag.market.rows import ROWS_AT_ONCE, row_of, table_of
    from hangtag.pricing.quotes import Quote

    empty = table_of([]).select(export.COLUMNS)
    if isinstance(rows, StoredResults) and (selected := rows.unread):
        rows.unread, rows.records = None, iter(())
        yield from (one.cast(empty.schema) for one in export.record_tables(selected, "parquet"))
    if (first := next(rows, None)) is None:
        yield empty
        return
    rows = chain([first], rows)
    if isinstance(first, Record):
        for batch in batched(rows, ROWS_AT_ONCE, strict=False):
            yield table_of(list(map(row_of, batch))).select(export.COLUMNS)
    elif isinstance(first, Quote):
        yield from export.quote_tables(rows)
    elif isinstance(first, Struct):
        listed = list(rows)
        rivals = max(len(getattr(row, "rivals", ())) for row in listed)
        yield from export.struct_tables(type(first), listed, rivals)
    else:
        raise HangtagError(f"only hangtag's own results become tables, not {type(first).__name__}")


def to_arrow(rows: Iterable[Struct]) -> pa.Table:
    """One flat row for each record, change, comparison, look-alike, quote or category."""
    import pyarrow as pa

    return pa.concat_tables(tables_of(iter(rows)))


def installed(library: str) -> Any:
    try:
        return import_module(library)
    except ModuleNotFoundError as error:
        raise HangtagError(f"{error.name} is not installed: pip install {library}") from None


def to_pandas(rows: Iterable[Struct]) -> Any:
    """`to_arrow`, as a pandas DataFrame."""
    installed("pandas")
    return to_arrow(rows).to_pandas(date_as_object=False)


def to_polars(rows: Iterable[Struct]) -> Any:
    """`to_arrow`, as a Polars DataFrame."""
    return installed("polars").from_arrow(to_arrow(rows))


class Records(list[Record]):
    """A list that also converts to frames, and shows itself in a notebook."""

    to_arrow, to_pandas, to_polars = to_arrow, to_pandas, to_polars

    def _repr_html_(self) -> str:
        return records_html(self)
