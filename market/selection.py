"""Chooses among the stored records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hangtag.market.catalogue import Catalogue, fetch
from hangtag.market.corrections.overlay import CorrectedRows
from hangtag.market.crawls import crawls_of
from hangtag.market.snapshots import GOOD, LATEST, POSITION, PRICED
from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.checkpoints import job_start
from hangtag.shared.pages import canonical_page
from hangtag.shared.records import Record
from hangtag.shared.storage.results import check_job_name, decode_record
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.text.words import brand_key

CATEGORY = ("zone", "superclass", "subclass")
LINES_AT_ONCE = 10_000  # about 15 MB

# What has one record, by the columns that tell one from another.
GROUPS = {
    "offer": "photo_key, date",
    "offer a day": "photo_key, day",
    "offer a month": "photo_key, date_trunc('month', day)",
    "product": "product_key",
    "product a day": "product_key, day",
}
type Unit = Literal["offer", "offer a day", "offer a month", "product", "product a day"]


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Those on what a record says. They apply once each offer's or product's record is chosen."""

    status: Collection[str] = ()
    brand: Collection[str] = ()
    category: Collection[str] = ()

    @property
    def columns(self) -> list[str]:
        return ["status", *["brand"] * bool(self.brand), *CATEGORY * bool(self.category)]

    def check(self, catalogue: Catalogue) -> None:
        """Records may be in a taxonomy of the user's own, so their names count too."""
        unknown = {name.lower() for name in self.category}
        if unknown := unknown - {*SUPERCLASS_OF, *ZONE_OF, *ZONE_OF.values()}:
            with catalogue.query() as database:
                found = database.execute(f"select distinct {', '.join(CATEGORY)} from offers")
                unknown -= {name.lower() for row in found.fetchall() for name in row if name}
        if unknown:
            raise HangtagError(
                f"{min(unknown)!r} is no zone, superclass or subclass; "
                f"try one of {', '.join(ZONE_OF)}"
            )

    def apply(self, table: pa.Table) -> pa.Table:
        def among(name: str, wanted: Collection[str], key: Any = str.lower) -> np.ndarray:
            keys = set(map(key, wanted))
            values = [one for one in table[name].unique().to_pylist() if one and key(one) in keys]
            return np.asarray(compute.is_in(table[name], pa.array(values, pa.string())))

        if self.status:
            table = table.filter(among("status", self.status))
        if self.brand:
            table = table.filter(among("brand", self.brand, brand_key))
        if self.category:
            table = table.filter(np.any([among(name, self.category) for name in CATEGORY], axis=0))
        return table


@dataclass(frozen=True, kw_only=True)
class Selection(Filters):
    per: Unit = "offer"
    job: str | None = None
    all_jobs: bool = False
    shop: Collection[str] = ()
    since: date | None = None
    until: date | None = None
    current: bool = False  # only products that are not gone
    product: str | None = None  # an id or a page's URL
    priced: bool = False


def chosen_positions(catalogue: Catalogue, choice: Selection) -> np.ndarray:
    """Sorted. `Filters` are still to be applied."""
    since, until, markets = choice.since or date.min, choice.until or date.max, None
    tests, values = ["day between ? and ?"], list[object]([since, until])
    if choice.shop or choice.current:
        firsts = {
            market[0].market_key: max(
                (c.day for c in market if choice.current and c.day <= until and not c.expected),
                default=date.min,
            )
            for market in crawls_of(catalogue, choice.shop)
        }
        markets = pa.table(
            [pa.array(firsts, pa.int64()), pa.array(firsts.values(), pa.date32())], ["key", "first"]
        )
        since = max(since, min(firsts.values(), default=since))
        tests.append("exists (from markets where key = market_key and day >= first)")
    if choice.job:
        tests.append("job = ?")
        values.append(check_job_name(choice.job))
        if start := job_start(catalogue.store.blobs, choice.job):
            tests.append(f"epoch_us(processed_at) >= {start}")
    if choice.priced:
        tests.append(PRICED)
    of_history = choice.job or choice.all_jobs or choice.until or choice.product is not None
    latest = choice.per == "product" and not of_history
    with catalogue.query(lambda first, last: first <= until and last >= since, latest) as database:
        if markets is not None:
            database.register("markets", markets)
        if choice.product is not None:
            page = canonical_page(choice.product)
            near = (
                "select distinct product_key, id, url from offers where id = ? or contains(url, ?)"
            )
            path = page.partition("?")[0].partition("#")[0].partition("/")[2]
            found = database.execute(near, [choice.product, path or None]).fetchall()
            same = (
                k for k, id, url in found if id == choice.product or canonical_page(url) == page
            )
            tests.append("list_contains(?::bigint[], product_key)")
            values.append(list(set(same)))

        def best(rank: str, having: str = "true") -> np.ndarray:
            query = f"""
                select (max({rank}) & {POSITION})::bigint as position from offers
                where {" and ".join(tests)} group by {GROUPS[choice.per]}{", job" * choice.all_jobs}
                having {having}"""
            return np.asarray(fetch(database, query, *values)["position"])

        positions = best(GOOD if choice.per == "offer" else LATEST)
        if "failed" in choice.status and choice.per.startswith("offer"):
            # A failure that a good record hides still counts, until a later try succeeds.
            positions = np.union1d(
                positions, best("recency", "arg_max(status = 'failed', recency)")
            )
        return np.sort(positions)


class Selected:
    """The chosen records, in the order that they were stored."""

    def __init__(self, catalogue: Catalogue, choice: Selection) -> None:
        choice.check(catalogue)
        self.catalogue, self.choice = catalogue, choice
        self.photos = CorrectedRows(catalogue, choice.job, choice.per.startswith("product"))
        self.positions = chosen_positions(catalogue, choice)

    def tables(self, columns: Sequence[str] = ()) -> Iterator[pa.Table]:
        """Flat rows, with at least `columns`. No table is empty."""
        groups, columns = self.catalogue.batches(self.positions), [*columns, *self.choice.columns]
        if self.choice.product is not None:  # a history reads by day, and is short
            days = self.catalogue.take(self.positions, ["product_key", "day"])
            order = compute.sort_indices(days, [(name, "ascending") for name in days.column_names])
            groups = [self.positions[order.to_numpy()]]
        for positions in groups:
            if table := self.choice.apply(self.photos.take(positions, columns)):
                yield table

    def lines_of(self, table: pa.Table) -> list[bytes]:
        """The records of rows from `tables`, as JSON."""
        return self.photos.lines(table["position"].to_numpy(), table["lender"].to_numpy())

    def lines(self) -> Iterator[bytes]:
        for table in self.tables():
            for start in range(0, len(table), LINES_AT_ONCE):
                yield from self.lines_of(table.slice(start, LINES_AT_ONCE))

    def records(self) -> Iterator[Record]:
        return map(decode_record, self.lines())
