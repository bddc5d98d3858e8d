"""What the pages know of a location, which is read again in the background when it changes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import cast

import numpy as np
import pyarrow as pa

from hangtag import queries
from hangtag.dashboard import rivals
from hangtag.dashboard.products import COUNTED, NO_SHOP, SHOWN, Products, Row, with_previews
from hangtag.market.catalogue import GRACE_SECONDS, Catalogue
from hangtag.market.selection import Selection, chosen_positions
from hangtag.market.thumbnails import Thumbnails
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Record
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import ResultStore, decode_record

log = logging.getLogger(__name__)

CHECK_SECONDS = 2  # at least this long between looks at the location
IDLE_RATIO = 4  # and this many times as long as the last look took, to leave the pages their cores
PATIENCE_SECONDS = 0.1  # a page waits this long for background work, which a small market needs
CACHED_ANSWERS = 256  # of up to 100 KB
COMPARISONS_KEPT = 8  # a few shops', and those of single products that were opened since


class Missing(HangtagError):
    pass


class Snapshot:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.version = catalogue, catalogue.version
        self.selected = queries.select(catalogue, "product")
        current = chosen_positions(catalogue, Selection(per="product", current=True))
        self.products = Products(self.selected.tables([*COUNTED, *SHOWN]), current)
        self.thumbnails = Thumbnails(catalogue)
        self._answers = lru_cache(CACHED_ANSWERS)(lambda query, *arguments: query(*arguments))
        self.comparison = lru_cache(1)(lambda shop: queries.comparison(catalogue, shop))

    def kept[T](self, query: Callable[[Catalogue], T]) -> T:
        """For slow queries. A correction reaches their answers with the next snapshot."""
        return self.catalogue.derive(query, query)

    def cached[*Ts, T](self, query: Callable[[*Ts], T], *arguments: *Ts) -> T:
        return cast(T, self._answers(query, *arguments))

    @cached_property
    def options(self) -> dict[str, list[str]]:
        """For the filters, the commonest first."""
        query = "select {0} from products where {0} is not null group by all order by count(*) desc"
        columns = "shop", "brand", "category", "color_family"
        return {name: self.products.query(query.format(name))[name].to_pylist() for name in columns}

    @property
    def shops(self) -> list[str]:
        return sorted(set(self.options["shop"]) - {NO_SHOP}, key=str.casefold)

    def rows(self, keys: Sequence[int]) -> dict[int, Row]:
        """The products that have these keys, with their thumbnails."""
        query = "from products where product_key in (from wanted)"
        found = self.products.query(query, wanted=pa.table({"key": pa.array(keys, pa.int64())}))
        return {row["product_key"]: row for row in with_previews(found, self.thumbnails)}

    def product(self, key: str) -> Row:
        """By its key as URLs write it."""
        try:
            number = int.from_bytes(bytes.fromhex(key), signed=True)
            return self.rows([number])[number]
        except ValueError, OverflowError, KeyError:
            raise Missing("there is no such product") from None

    def record(self, row: Row) -> Record:
        where = pa.table({name: [row[name]] for name in ("position", "lender")})
        return decode_record(self.selected.lines_of(where)[0])

    def read_again(self, position: int) -> None:
        columns = [*COUNTED, *SHOWN]
        self.products.replace(self.selected.photos.take(np.array([position]), columns))
        self._answers.cache_clear()


@dataclass
class Compared:
    """The latest that is known of a shop's rivals. It may be from an earlier snapshot."""

    version: str = ""
    rivals: rivals.Rivals | None = None
    problem: str | None = None
    work: Future[None] = field(default_factory=Future)

    @property
    def is_pending(self) -> bool:
        return not self.work.done()


def in_background(work: Callable[[], None]) -> Future[None]:
    """Unlike a pool's threads, this one does not keep the server from exiting."""
    future = Future[None]()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, HangtagError))
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Market:
    def __init__(self, location: str, settings: Settings, warm: Callable[[Snapshot], None]) -> None:
        """`warm` asks a new snapshot the first pages' questions, before any page sees it."""
        self.store, self.settings, self.warm = ResultStore(location), settings, warm
        self.lock, self.comparing = threading.RLock(), threading.Lock()
        self.latest: Snapshot | None = None
        self.comparisons: dict[tuple[str, int | None], Compared] = {}
        self.checked, self.next_check, self.corrections = 0.0, 0.0, 0
        self.checking = in_background(self._check)

    def _check(self) -> None:
        started, corrections = time.time(), self.corrections
        try:
            catalogue = Catalogue(self.store, self.settings)
            if catalogue and not (self.latest and self.latest.version == catalogue.version):
                snapshot = Snapshot(catalogue)
                self.warm(snapshot)
                with self.lock:
                    if corrections == self.corrections:  # or else it lacks the newest
                        self.latest = snapshot
            self.checked = started
        finally:
            pause = max(CHECK_SECONDS, IDLE_RATIO * (time.time() - started))
            self.next_check = time.time() + pause

    def snapshot(self) -> Snapshot:
        with self.lock:
            if is_due := self.checking.done() and time.time() >= self.next_check:
                self.checking = in_background(self._check)
        # The files behind an older snapshot may have been deleted.
        if self.latest is None or time.time() - self.checked > GRACE_SECONDS / 2:
            self.checking.result()
        elif is_due:
            wait([self.checking], PATIENCE_SECONDS)
        if self.latest is None:
            raise Missing(f"{self.store.location} holds no results yet")
        return self.latest

    def correct(self, change: Callable[[Snapshot], int]) -> None:
        """`change` stores or undoes a correction, and gives its product's position."""
        with self.lock:
            assert self.latest
            self.latest.read_again(change(self.latest))
            self.corrections += 1

    def compared(self, snapshot: Snapshot, shop: str, key: int | None = None) -> Compared:
        """Of the shop, or of its one product with that key."""

        def work() -> None:
            with self.comparing:  # one at a time, as each may take gigabytes
                try:
                    whole = snapshot.comparison(shop)
                    steps = rivals.compare(whole) if key is None else rivals.compare_one(whole, key)
                    for rivals_so_far in steps:
                        if rivals_so_far.trend is not None or not found.rivals:
                            found.rivals, found.problem = rivals_so_far, None
                except HangtagError as error:
                    found.rivals, found.problem = None, str(error)

        with self.lock:
            found = self.comparisons[shop, key] = self.comparisons.pop((shop, key), Compared())
            if len(self.comparisons) > COMPARISONS_KEPT:
                del self.comparisons[next(iter(self.comparisons))]
            if not found.version or (found.version != snapshot.version and found.work.done()):
                found.version, found.work = snapshot.version, in_background(work)
        wait([found.work], 0 if found.rivals else PATIENCE_SECONDS)
        if found.work.done():
            found.work.result()
        return found
