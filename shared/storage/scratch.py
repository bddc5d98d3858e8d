"""Sets and tables that grow with the feed, and so are kept on disk."""

import sqlite3


def scratch_database(schema: str) -> sqlite3.Connection:
    """A database that spills to a temporary file."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"pragma journal_mode = off; {schema}")
    return database


class KeySet:
    def __init__(self) -> None:
        self.database = scratch_database("create table keys (key text primary key) without rowid")

    def add(self, key: str) -> bool:
        """Whether it is new."""
        return bool(self.database.execute("insert or ignore into keys values (?)", [key]).rowcount)

    def close(self) -> None:
        self.database.close()
