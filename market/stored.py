"""What a run asks of its location: the prices to learn from, and which records it has already."""

import threading
from datetime import UTC, date, datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue, any_day, fetch
from hangtag.market.corrections.overlay import NewRecords
from hangtag.market.identity import content_key
from hangtag.market.rows import day_of, plain_rows
from hangtag.market.selection import Selected, Selection
from hangtag.pricing.listings import KEY_FIELDS, Key, Listing, Listings
from hangtag.shared.ledger.checkpoints import job_start
from hangtag.shared.records import Color, Garment, Product, Record, timestamp
from hangtag.shared.storage.results import Extras

PRODUCT = {name: name for name in Product.__struct_fields__ if name != "signed_url"}
PRODUCT |= {"price": "listed_price", "currency": "listed_currency"}
APPEARANCE = "zone superclass subclass complexity color color_family color_hex".split()
# A crawl has one day, or two around midnight. For a history, reading all days at once is quicker.
DAYS_READ_APART = 3
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NEWEST = """
select arg_max(content_key, recency) as key, max(epoch_us(processed_at)) as time from offers
where job = $1 and ($2::date is null or day = $2)
and ($3::bigint is null or epoch_us(processed_at) >= $3) group by photo_key, day order by key"""


def add_stored(catalogue: Catalogue, listings: Listings) -> None:
    """Each product as it was last seen with a price."""
    selected = Selected(catalogue, Selection(per="product", priced=True))
    others = ["day", "processed_at", *APPEARANCE]
    for table in selected.tables([*PRODUCT.values(), *others]):
        keys = keys_in(table)
        if listings.one_in > 1:  # most rows are then left out, and their times need not be read
            table = table.filter(pa.array(sampled := list(map(listings.is_sampled, keys))))
            keys = list(compress(keys, sampled))
        times = plain_rows(table.select(["day", "processed_at"]))
        table = table.filter(pa.array(map(listings.may_keep, keys, times), pa.bool_()))
        rows = plain_rows(table.select(list(PRODUCT.values()))), plain_rows(table.select(others))
        for values, (day, time, *appearance) in zip(*rows, strict=True):
            product = Product(**dict(zip(PRODUCT, values, strict=True)))
            listings.add_listing(Listing(day, time, product, garments_of(*appearance)))
    pa.default_memory_pool().release_unused()  # some 50 MB, which the fit cannot use


def keys_in(table: pa.Table) -> list[Key]:
    """As `listings.key_of` makes them."""
    columns = (table[name].fill_null("").to_pylist() for name in KEY_FIELDS)
    return list(zip(*columns, strict=True))


def garments_of(*cells: Any) -> list[Garment]:
    zone, superclass, subclass, complexity, name, family, hex = cells
    if complexity is None:  # no photo was seen
        return []
    known = {"zone": zone, "superclass": superclass, "subclass": subclass, "complexity": complexity}
    colors = [Color(name, family, hex, 1)] if name else []
    return [Garment(**known, colors=colors, confidence=None, alternatives=[], box=None)]


class StoredRecords:
    """The newest record of each of a job's offers, by the day that it belongs to."""

    def __init__(self, catalogue: Catalogue, job: str) -> None:
        self.catalogue, self.job, self.lock = catalogue, job, threading.Lock()
        self.new_records = NewRecords(catalogue) if catalogue.corrections else None
        self.days: dict[date | None, tuple[np.ndarray, np.ndarray]] = {}  # None stands for all

    def corrected(self, record: Record, extras: Extras | None) -> Record:
        """As it will be shown once it is stored."""
        return self.new_records(record, extras) if self.new_records else record

    def time_of(self, record: Record) -> str | None:
        """When the same record was stored, if it was, and is still its offer's newest."""
        day: date | None = day_of(record)
        with self.lock:
            if day not in self.days and len(self.days) >= DAYS_READ_APART:
                day = None
            if day not in self.days:
                self.days[day] = self._read(day)
        keys, times = self.days[day]
        if not len(keys):
            return None
        at = min(int(keys.searchsorted(key := content_key(record))), len(keys) - 1)
        return (
            timestamp(EPOCH + timedelta(microseconds=int(times[at]))) if keys[at] == key else None
        )

    def _read(self, day: date | None) -> tuple[np.ndarray, np.ndarray]:
        days = (lambda first, last: first <= day <= last) if day else any_day
        if not self.catalogue.holding(days):
            return np.zeros(0), np.zeros(0)
        with self.catalogue.query(days) as database:
            found = fetch(
                database, NEWEST, self.job, day, job_start(self.catalogue.store.blobs, self.job)
            )
        return found["key"].to_numpy(), found["time"].to_numpy()
