"""What is new, gone, back, dearer and cheaper from one crawl of a shop to the next."""

import logging
from collections.abc import Collection, Iterator
from datetime import date
from typing import Literal

import pyarrow as pa
from msgspec import Struct

from hangtag.market.catalogue import Catalogue, fetch
from hangtag.market.corrections.flags import correction_flags
from hangtag.market.corrections.overlay import CorrectedRows
from hangtag.market.crawls import Crawl, crawls_of
from hangtag.market.rows import plain_rows
from hangtag.market.selection import Filters
from hangtag.market.snapshots import POSITION

log = logging.getLogger(__name__)

Kind = Literal["new", "gone", "back", "price_up", "price_down"]
ROWS_AT_ONCE = 100_000  # each batch reads its segments again, so not fewer
PARTIAL_REPORTED = 10  # a long history has many, and the latest matter most
DETAILS = "shop country id url title brand superclass subclass image_url flags".split()
NOTHING = pa.schema(
    {"change": pa.string(), "date": pa.date32(), "old_price": pa.float64()}
    | {"new_price": pa.float64(), "currency": pa.string(), "percent": pa.float64()}
    | {"old_date": pa.date32(), "position": pa.int64()}
).empty_table()


class Change(Struct, frozen=True, kw_only=True):
    change: Kind
    date: str
    shop: str | None
    country: str | None
    id: str
    url: str | None
    title: str | None
    brand: str | None
    superclass: str | None
    subclass: str | None
    old_price: float | None
    new_price: float | None
    currency: str | None
    percent: float | None
    old_date: str | None  # when it was last seen before
    image_url: str
    flags: list[str] = []  # those that come of corrections


# A product's price on a day is the lowest among its photos, as colourways may share an id.
SIGHTINGS = f"""
select market_key, product_key, day, min(price) as price,
    arg_min(currency, (price, position)) as currency,
    arg_min(position, (price, position)) as position
from (
    select market_key, product_key, day, (max(recency) & {POSITION})::bigint as position,
        arg_max_null(listed_price, recency) as price, arg_max_null(currency, recency) as currency
    from offers join markets using (market_key) where {{}}
    group by market_key, product_key, day, photo_key
) group by market_key, product_key, day"""
# Most products are in every crawl at one price, which is far quicker to rule out than to follow.
# Days are bits, so over more than 62 of them every product is followed.
DAY_BIT = "if(day - base < 62, 1::bigint << least(day - base, 62), null)"
MOVING = f"""
create temp table moving as select product_key from (
    select market_key, product_key, bit_or({DAY_BIT}) as days,
        min(listed_price) = max(listed_price) and count(listed_price) = count(*) as one_price
    from offers join markets using (market_key) where day between greatest(base, $1) and $2
    group by market_key, product_key
) join (
    select market_key, if(count({DAY_BIT}) = count(*), bit_or({DAY_BIT}), 0) as crawled
    from crawls join markets using (market_key) where day between base and $2 group by market_key
) using (market_key) where (one_price and days = crawled) is not true"""
RECENT = f"""
create temp table sightings as
{SIGHTINGS.format("day between greatest(base, $1) and $2 and product_key in (from moving)")}"""
# Only a product with no price in the last whole crawl before the dates has its past looked up.
UNSETTLED = """
create temp table unsettled as select product_key from sightings join markets using (market_key)
group by product_key having not bool_or(day = base and price is not null)"""
EARLIER = f"""
insert into sightings
{SIGHTINGS.format("day < base and product_key in (from unsettled)")}"""
CHANGES = """
with steps as (
    select *, lag(day) over past as old_date, lag(next_whole) over past as missed_on,
        lead(day) over past as next_date,
        last(price ignore nulls) over earlier as old_price,
        last(case when price is not null then coalesce(currency, '') end ignore nulls) over earlier
            as old_currency
    from sightings join crawls using (market_key, day)
    window past as (partition by product_key order by day),
        earlier as (past rows between unbounded preceding and 1 preceding)
), compared as (
    select * replace (case when comparable then old_price end as old_price)
    from (select *, old_currency in ('', coalesce(currency, old_currency)) as comparable from steps)
), changes as (
    select unnest([
        case when wanted and old_date is null and not is_first then 'new' end,
        case when wanted and missed_on < day then 'back' end,
        case when wanted and price > old_price then 'price_up' end,
        case when wanted and price < old_price then 'price_down' end,
        case when next_wanted and coalesce(next_date > next_whole, true) then 'gone' end
    ]) as change, *
    from compared
    where old_date is null or missed_on < day or price != old_price
        or coalesce(next_date > next_whole, next_wanted)
)
select change, if(change = 'gone', next_whole, day) as date,
    if(change = 'gone', coalesce(price, old_price), old_price) as old_price,
    if(change = 'gone', null, price) as new_price, currency,
    round(100 * (new_price / nullif(changes.old_price, 0) - 1), 1) as percent,
    if(change = 'gone', day, old_date) as old_date, position
from changes join markets using (market_key) where change is not null
order by date, place, change, position"""


class Changes:
    """With no dates, each shop's latest crawl against the one before."""

    def __init__(
        self,
        catalogue: Catalogue,
        since: date | None = None,
        until: date | None = None,
        shops: Collection[str] = (),
        filters: Filters = Filters(),  # noqa: B008
    ) -> None:
        filters.check(catalogue)
        self.catalogue, self.filters = catalogue, filters
        self.markets = crawls_of(catalogue, shops)
        start, end = since or date.min, until or date.max
        self.crawls = [
            crawl
            for market in self.markets
            for crawl in (market[1:] if since or until else market[1:][-1:])
            if start <= crawl.day <= end
        ]
        partial = sorted((one for one in self.crawls if one.expected), key=lambda one: one.day)
        for one in partial[-PARTIAL_REPORTED:]:
            log.warning(
                "%s on %s looks like a partial crawl, of %s products after %s; none is called gone",
                *(one.name, one.day, f"{one.products:,}", f"{one.expected:,}"),
            )
        if len(partial) > PARTIAL_REPORTED:
            log.warning("and so do %d earlier crawls", len(partial) - PARTIAL_REPORTED)

    def _calendar(self) -> tuple[list[dict[str, object]], list[dict[str, object]]]:
        """Rows for the queries' `markets` and `crawls`."""
        wanted = set(self.crawls)
        markets, crawls = list[dict[str, object]](), list[dict[str, object]]()
        for place, market in enumerate(self.markets):
            if (first := next((n for n, one in enumerate(market) if one in wanted), None)) is None:
                continue
            base = max(one.day for one in market[:first] if not one.expected)
            markets.append({"market_key": market[0].market_key, "base": base, "place": place})
            following: Crawl | None = None
            for crawl in reversed(market):
                crawls.append(
                    {"market_key": crawl.market_key, "day": crawl.day, "wanted": crawl in wanted}
                    | {"is_first": crawl is market[0], "next_wanted": following in wanted}
                    | {"next_whole": following.day if following else date.max}
                )
                following = following if crawl.expected else crawl
        return markets, crawls

    def _found(self) -> pa.Table:
        markets, crawls = map(pa.Table.from_pylist, self._calendar())
        start, end = min(markets["base"].to_pylist()), max(one.day for one in self.crawls)
        with self.catalogue.query(lambda first, _: first <= end) as database:
            database.register("markets", markets).register("crawls", crawls)
            database.execute(MOVING, [start, end])
            database.execute(RECENT, [start, end]).execute(UNSETTLED).execute(EARLIER)
            return fetch(database, CHANGES)

    def tables(self) -> Iterator[pa.Table]:
        """With the columns of `Change`, by date and shop. There is at least one."""
        found = self._found() if self.crawls else NOTHING
        photos = CorrectedRows(self.catalogue, None, for_failures=True)
        for start in range(0, len(found) or 1, ROWS_AT_ONCE):
            some = found.slice(start, ROWS_AT_ONCE)
            table = photos.take(some["position"].to_numpy(), [*DETAILS, *self.filters.columns])
            table = table.set_column(
                DETAILS.index("flags"), "flags", correction_flags(table["flags"])
            )
            for name in some.column_names[:-1]:
                table = table.append_column(name, some[name])
            yield self.filters.apply(table).select(Change.__struct_fields__)

    def __iter__(self) -> Iterator[Change]:
        for table in self.tables():
            for row in plain_rows(table):
                yield Change(**dict(zip(Change.__struct_fields__, row, strict=True)))
