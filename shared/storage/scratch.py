"""What grows with the feed, and so is kept on disk."""

import json
import pickle
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from hangtag.shared.records import Listing

# Half a million keys. With SQLite's own 2 MB, most new keys would each cost a read and a write.
CACHE_KILOBYTES = 16_000


@cache
def _decoder(kind: type[Listing]) -> msgspec.msgpack.Decoder[list[Any]]:
    return msgspec.msgpack.Decoder(list[kind])  # type: ignore[valid-type]


def pack(items: Sequence[object]) -> bytes:
    """For `unpack`. Pickle rebuilds each product in Python, which costs as much as reading it."""
    if len(kinds := set(map(type, items))) == 1 and issubclass(kind := kinds.pop(), Listing):
        with suppress(UnicodeEncodeError):  # as from a folder whose name is not UTF-8
            return pickle.dumps((kind, msgspec.msgpack.encode(items)))
    return pickle.dumps((None, list(items)))


def unpack(content: bytes) -> list[Any]:
    kind, items = pickle.loads(content)
    return _decoder(kind).decode(items) if kind else list(items)


def scratch_database(schema: str) -> sqlite3.Connection:
    """A database that spills to a temporary file."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(
        f"pragma journal_mode = off; pragma cache_size = -{CACHE_KILOBYTES}; {schema}"
    )
    return database


class KeySet:
    def __init__(self) -> None:
        self.database = scratch_database("create table keys (key text primary key) without rowid")

    def add(self, key: str) -> bool:
        """Whether it is new."""
        return bool(self.database.execute("insert or ignore into keys values (?)", [key]).rowcount)

    def add_all(self, keys: Sequence[str]) -> set[str]:
        """Those that are new."""
        added = "insert or ignore into keys select value from json_each(?) returning key"
        return {key for (key,) in self.database.execute(added, [json.dumps(keys)])}

    def close(self) -> None:
        self.database.close()
