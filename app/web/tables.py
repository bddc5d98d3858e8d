"""Every table of the pages, as JSON under /v1 and as a file to download."""

import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Annotated, Literal

import msgspec
import pyarrow as pa
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from hangtag.dashboard.rendering import key_text
from hangtag.export import write_tables
from hangtag.web.view import View, Visit

MOST_ROWS = 10_000  # of one JSON answer; a file has them all
CHUNK_BYTES = 1 << 20

type Table = Callable[[Visit], pa.Table | Iterable[pa.Table]]

router = APIRouter(prefix="/v1", tags=["market"])


def without_keys(table: pa.Table) -> pa.Table:
    """Keys are written as in a product's URL, since JSON and Excel would round them."""
    for name in ("product_key", "rival_key"):
        if name in table.column_names:
            texts = pa.array((key and key_text(key) for key in table[name].to_pylist()), "string")
            table = table.drop_columns(name).append_column(name.removesuffix("_key"), texts)
    return table


def published[T: Table](name: str) -> Callable[[T], T]:
    def publish(read: T) -> T:
        @router.get(f"/{name}", name=name, description=read.__doc__)
        def table(
            view: View,
            format: Literal["json", "csv", "xlsx", "parquet"] = "json",
            limit: Annotated[int, Query(ge=0, le=MOST_ROWS)] = 1000,
            offset: Annotated[int, Query(ge=0)] = 0,
        ) -> Response:
            tables = [found] if isinstance(found := read(view), pa.Table) else found
            if format == "json":
                rows = chain.from_iterable(sliced(tables, offset, limit))
                return Response(msgspec.json.encode(list(rows)), media_type="application/json")
            file = tempfile.TemporaryFile()  # noqa: SIM115
            write_tables(map(without_keys, tables), format, file, for_spreadsheet=True)
            file.seek(0)
            return StreamingResponse(
                iter(lambda: file.read(CHUNK_BYTES), b""),
                headers={"Content-Disposition": f'attachment; filename="{name}.{format}"'},
                media_type="text/csv" if format == "csv" else "application/octet-stream",
                background=BackgroundTask(file.close),
            )

        return read

    return publish


def sliced(tables: Iterable[pa.Table], offset: int, limit: int) -> Iterable[list[object]]:
    for table in tables:
        yield (rows := without_keys(table.slice(min(offset, len(table)), limit)).to_pylist())
        offset, limit = max(0, offset - len(table)), limit - len(rows)
        if not limit:
            return
