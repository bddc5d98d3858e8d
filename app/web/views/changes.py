"""The Changes page."""

from datetime import date
from typing import get_args

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from hangtag import queries
from hangtag.market.catalogue import Catalogue
from hangtag.market.changes import Changes, Kind
from hangtag.market.crawls import Crawl
from hangtag.market.rows import table_of
from hangtag.web.tables import published
from hangtag.web.view import View, Visit

KINDS = get_args(Kind)
BY_SHOP = f"""
select max(shop) as shop, {", ".join(f"count(*) filter (change = '{k}') as {k}" for k in KINDS)},
    median(percent) filter (change = 'price_down') as median_cut
from changes group by lower(shop) order by shop"""
CRAWLS = pa.schema({"shop": "string", "country": "string", "day": "date32"})
CHOSEN = """
with changes as (
    from every semi join crawls on date = day and every.country is not distinct from crawls.country
        and lower(every.shop) is not distinct from lower(crawls.shop)
    where $1 in ('', superclass, subclass)
)"""
OF_KIND = "from changes where $2 in ('', change)"
ORDER = "order by date desc, percent, shop, id, change"
KEYS = """
select product_key, place from shown join products using (id)
where coalesce(lower(shown.shop) = lower(products.shop), true)
    and shown.country is not distinct from products.country"""

router = APIRouter()


def every_change(catalogue: Catalogue) -> pa.Table:
    """Found once, so that any two dates are only a filter."""
    return pa.concat_tables(Changes(catalogue, since=date.min).tables())


def crawls_in(catalogue: Catalogue, since: str, until: str, shop: str) -> list[Crawl]:
    return queries.changes(catalogue, since=since, until=until, shop=[shop] * bool(shop)).crawls


def crawls(view: Visit) -> list[Crawl]:
    given = view.choices.since, view.choices.until, view.choices.shop
    return list(view.snapshot.cached(crawls_in, view.snapshot.catalogue, *given))


def among(view: Visit, query: str, *values: object) -> pa.Table:
    """`query` reads `changes`: those of the chosen crawls and category."""
    chosen = table_of([(one.shop, one.country, one.day) for one in crawls(view)], CRAWLS)
    tables = {"every": view.snapshot.kept(every_change), "crawls": chosen}
    return view.products.query(CHOSEN + query, view.choices.category, *values, **tables)


@published("changes")
def changes(view: Visit) -> pa.Table:
    """As `hangtag changes` gives them, by `since`, `until`, `shop`, `category` and `change`."""
    return among(view, f"{OF_KIND} {ORDER}", view.choices.change)


@published("changes-by-shop")
def by_shop(view: Visit) -> pa.Table:
    """How many changes of each kind each shop has."""
    return among(view, BY_SHOP)


@router.get("/changes")
def changes_page(view: View) -> HTMLResponse:
    kind, shops = view.choices.change, by_shop(view).to_pylist()
    rows = (shown := among(view, f"{OF_KIND} {ORDER} {view.limit}", kind)).to_pylist()
    places = shown.append_column("place", pa.array(range(len(rows)), pa.int64()))
    keys = {
        r["place"]: r["product_key"] for r in view.products.query(KEYS, shown=places).to_pylist()
    }
    products = view.snapshot.rows(list(keys.values()))
    return view.render(
        "changes.html",
        rows=[row | {"product": products.get(keys.get(n, 0))} for n, row in enumerate(rows)],
        total=sum(shop[one] for shop in shops for one in KINDS if kind in ("", one)),
        shops=shops,
        crawls=crawls(view),
    )
