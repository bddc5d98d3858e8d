"""What every stored offer, and not only the latest, says: prices over time, and jobs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue, fetch
from hangtag.market.changes import SIGHTINGS
from hangtag.market.crawls import counted
from hangtag.market.selection import Selection, chosen_positions

# A price in another currency than the latest cannot go on the same line.
PRICES = f"""
select product_key, day, price, currency from ({SIGHTINGS.format("true")}) where price is not null
qualify currency is not distinct from arg_max_null(currency, day) over (partition by product_key)
order by product_key, day"""
CRAWLS = """
select day, job, market_key, max(shop) as shop, max(country) as country, count(*) as offers,
    count(*) filter (status = 'ok') as ok, count(*) filter (status = 'no_garment') as no_garment,
    count(*) filter (status = 'failed') as failed,
    strftime(max(processed_at::timestamp), '%Y-%m-%d %H:%M') as processed_utc
from offers where position in (from chosen) group by day, job, market_key
order by day desc, job, shop, country"""
FAILURES = """
select day, job, shop, id, title, error_code, error_message, image_url, product_key from offers
where status = 'failed' and position in (from chosen) order by day desc, job, position"""


class Jobs(NamedTuple):
    crawls: pa.Table
    failures: pa.Table


def every_price(catalogue: Catalogue) -> pa.Table:
    """About 30 bytes for each stored offer."""
    markets = pa.array({crawl.market_key for crawl in counted(catalogue)}, pa.int64())
    with catalogue.query() as database:
        database.register("markets", pa.table({"market_key": markets}))
        return fetch(database, PRICES).combine_chunks()


def prices_by_day(catalogue: Catalogue, keys: Sequence[int]) -> pa.Table:
    prices = catalogue.derive("prices by day", every_price)
    ends = (prices["product_key"].to_numpy().searchsorted(keys, s) for s in ("left", "right"))
    return prices.take(np.concatenate([np.arange(0), *map(np.arange, *ends)]))


def jobs(catalogue: Catalogue) -> Jobs:
    """A failure that a later try in its job made good does not count."""
    chosen = chosen_positions(catalogue, Selection(per="offer a day", all_jobs=True))
    with catalogue.query() as database:
        database.register("chosen", pa.table({"position": chosen}))
        database.execute("set timezone = 'UTC'")
        return Jobs(fetch(database, CRAWLS), fetch(database, FAILURES))
