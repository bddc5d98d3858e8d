"""Category, colours, design complexity and a fair price for each garment in a crawl."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hangtag.api import (
        changes,
        classify,
        compare,
        correct,
        fit_book,
        quote,
        results,
        run,
        similar,
        stream,
    )
    from hangtag.client import Client
    from hangtag.frames import Records, to_arrow, to_pandas, to_polars
    from hangtag.shared.errors import HangtagError
    from hangtag.shared.records import Product, Record
    from hangtag.tagger import Tagger

    __version__: str

__all__ = [
    "Client",
    "HangtagError",
    "Product",
    "Record",
    "Records",
    "Tagger",
    "changes",
    "classify",
    "compare",
    "correct",
    "fit_book",
    "quote",
    "results",
    "run",
    "similar",
    "stream",
    "to_arrow",
    "to_pandas",
    "to_polars",
]

_HOMES = {
    "Client": "client",
    "HangtagError": "shared.errors",
    "Product": "shared.records",
    "Record": "shared.records",
    "Tagger": "tagger",
    **dict.fromkeys(["Records", "to_arrow", "to_pandas", "to_polars"], "frames"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("hangtag")
    # Imported on first use, so that `hangtag --help` and the producer load no more than they need.
    if name in __all__:
        return getattr(import_module(f"hangtag.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'hangtag' has no attribute {name!r}")
