"""What grows with the feed, and so is kept on disk."""

import pickle
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hangtag.shared.records import Product

# Half a million keys. With SQLite's own 2 MB, most new keys would each cost a read and a write.
CACHE_KILOBYTES = 16_000

_decode_products = msgspec.msgpack.Decoder(list[Product]).decode


def pack(items: Sequence[object]) -> bytes:
    """For `unpack`. Pickle rebuilds each product in Python, which costs as much as reading it."""
    if set(map(type, items)) == {Product}:
        with suppress(UnicodeEncodeError):  # as from a folder whose name is not UTF-8
            return pickle.dumps(msgspec.msgpack.encode(items))
    return pickle.dumps(list(items))


def unpack(content: bytes) -> list[Any]:
    items = pickle.loads(content)
    return _decode_products(items) if isinstance(items, bytes) else list(items)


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

    def close(self) -> None:
        self.database.close()
