"""What the products add up to: price ladders, markdowns, colours and failures."""

from typing import NamedTuple

import pyarrow as pa

from hangtag.dashboard.products import DISAGREES, MARKDOWNS, Products, Row, Search

GROUPS = {"category": "Category", "shop": "Shop", "brand": "Brand"}
# A page holds the largest groups and both ends of the ladder, and says when there are more.
LARGEST, AT_EACH_END = 150, 25

LADDER = """
select name, products, priced, round(quartiles[1], 2) as listed_lower_quartile,
    round(quartiles[2], 2) as listed_median, round(quartiles[3], 2) as listed_upper_quartile,
    round(fair, 2) as fair_median, ? as currency
from (
    select {group} as name, count(*) as products, count(amount) as priced,
        quantile_cont(amount / {factor}, [0.25, 0.5, 0.75]) as quartiles,
        coalesce(median(fair) filter (amount is not null), median(fair) filter (amount is null))
            / {factor} as fair
    from products where unit = ? and {where} group by name
) order by products desc, name"""
BANDS = list(MARKDOWNS)[1:]
MARKED_DOWN = f"""
select shop, count(listed_price) as priced, count(*) filter (markdown_percent > 0) as marked_down,
    round(median(markdown_percent) filter (markdown_percent > 0), 1) as median_percent,
    {", ".join(f'count(*) filter ({MARKDOWNS[band]}) as "{band}"' for band in BANDS)}
from products where {{where}} group by shop having priced > 0 order by priced desc, shop"""
TOTALS = f"""
select count(*) as products, count(distinct shop) as shops, min(day) as first_day,
    max(day) as last_day, count(listed_price) as priced, count(price) as estimated,
    count(*) filter (markdown_percent > 0) as marked_down,
    count(*) filter (price_verdict = 'above') as above,
    count(*) filter (price_verdict = 'below') as below,
    count(*) filter (status = 'no_garment') as no_garment,
    count(*) filter (status = 'failed') as failed, count(*) filter ({DISAGREES}) as disagreeing
from products where {{where}}"""


class Ladder(NamedTuple):
    group: str
    currency: str
    unit: str
    rows: list[Row]
    groups: int  # of which `rows` may be a part
    products: int  # in all of them
    top: float  # where its scale ends


def ladder_table(products: Products, search: Search, group: str, currency: str) -> pa.Table:
    (where, values), (unit, factor) = products.where(search), products.unit_of(currency)
    column = "coalesce(subclass, category)" if group == "category" and search.category else group
    query = LADDER.format(group=column, factor=f"{factor}::double", where=where)
    return products.query(query, currency, unit, *values)


def ladder(products: Products, search: Search, group: str, currency: str) -> Ladder:
    table = ladder_table(products, search, group, currency)
    places = table.append_column("place", pa.array(range(len(table)), "int64"))
    by_price = places.filter(table["listed_median"].is_valid()).sort_by("listed_median")["place"]
    ends = [*by_price[:AT_EACH_END].to_pylist(), *by_price[-AT_EACH_END:].to_pylist()]
    kept = sorted({*range(min(LARGEST, len(table))), *ends})
    rows = table.take(pa.array(kept, "int64")).to_pylist()
    top = max((row["listed_upper_quartile"] or 0 for row in rows), default=0)
    unit, count = products.unit_of(currency)[0], sum(table["products"].to_pylist())
    return Ladder(group, currency, unit, rows, len(table), count, top or 1)


def markdowns(products: Products, search: Search) -> pa.Table:
    where, values = products.where(search)
    return products.query(MARKED_DOWN.format(where=where), *values)


def counts(products: Products, search: Search, column: str) -> pa.Table:
    where, values = products.where(search)
    query = f"""select {column} as name, count(*) as products from products
        where name is not null and {where} group by name order by products desc, name"""
    return products.query(query, *values)


def totals(products: Products, search: Search) -> Row:
    where, values = products.where(search)
    return dict(products.query(TOTALS.format(where=where), *values).to_pylist()[0])
