"""Rows from pandas and Polars frames. Neither library is needed, or imported."""

import sys
from collections.abc import Iterator
from typing import Any, Protocol, TypeIs

from hangtag.producer.feeds.formats.header import Row
from hangtag.producer.feeds.given_photos import FeedWithPhotos
from hangtag.producer.feeds.reader import Reading


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


def is_a(value: object, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_frame(value: object) -> TypeIs[Frame]:
    kinds = ("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame")
    return any(is_a(value, *kind) for kind in kinds)


def pandas_rows(frame: Any) -> Iterator[dict[str, Any]]:
    """With a named index as a column, and its several kinds of missing value as None."""
    pandas = sys.modules["pandas"]

    def plain(cell: Any) -> Any:
        if is_a(cell, "numpy", "ndarray"):
            return cell.tolist()
        if pandas.api.types.is_scalar(cell) and pandas.isna(cell):
            return None
        # One missing id turns the whole column into floats.
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = list(map(str, frame.columns))
    for cells in frame.itertuples(index=False, name=None):
        yield dict(zip(names, map(plain, cells), strict=True))


class FrameFeed(FeedWithPhotos):
    def __init__(self, frame: Any, name: str, base: str, reading: Reading) -> None:
        super().__init__(name, base, reading)
        self.frame = frame.collect() if is_a(frame, "polars", "LazyFrame") else frame
        self.rereadable = True

    def rows(self) -> Iterator[Row]:
        if is_a(self.frame, "pandas", "DataFrame"):
            return enumerate(pandas_rows(self.frame), 1)
        return enumerate(self.frame.iter_rows(named=True), 1)
