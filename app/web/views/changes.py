"""The Changes page."""

from typing import NamedTuple, get_args

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pyarrow import compute

from hangtag import queries
from hangtag.market.catalogue import Catalogue
from hangtag.market.changes import Kind
from hangtag.market.crawls import Crawl
from hangtag.web.tables import published
from hangtag.web.view import View, Visit

KINDS = get_args(Kind)
BY_SHOP = f"""
select max(shop) as shop, {", ".join(f"count(*) filter (change = '{k}') as {k}" for k in KINDS)},
    median(percent) filter (change = 'price_down') as median_cut
from changes group by lower(shop) order by shop"""
KEYS = """
select product_key, place from shown join products using (id)
where coalesce(lower(shown.shop) = lower(products.shop), true)
    and shown.country is not distinct from products.country"""

router = APIRouter()


class Found(NamedTuple):
    table: pa.Table
    crawls: list[Crawl]


def changes_of(
    catalogue: Catalogue, since: str = "", until: str = "", shop: str = "", category: str = ""
) -> Found:
    filters = {"shop": [shop] * bool(shop), "category": [category] * bool(category)}
    changes = queries.changes(catalogue, since=since, until=until, **filters)
    table = pa.concat_tables(changes.tables())
    return Found(table.sort_by([("date", "descending"), ("percent", "ascending")]), changes.crawls)


def chosen(view: Visit) -> Found:
    given = (getattr(view.choices, name) for name in ("since", "until", "shop", "category"))
    return view.snapshot.cached(changes_of, view.snapshot.catalogue, *given)


@published("changes")
def changes(view: Visit) -> pa.Table:
    """As `hangtag changes` gives them, by `since`, `until`, `shop`, `category` and `change`."""
    table, kind = chosen(view).table, view.choices.change
    return table.filter(compute.field("change") == kind) if kind else table


@published("changes-by-shop")
def by_shop(view: Visit) -> pa.Table:
    """How many changes of each kind each shop has."""
    return view.products.query(BY_SHOP, changes=chosen(view).table)


@router.get("/changes")
def changes_page(view: View) -> HTMLResponse:
    rows = (shown := view.page_of(table := changes(view))).to_pylist()
    places = shown.append_column("place", pa.array(range(len(rows)), pa.int64()))
    keys = {
        r["place"]: r["product_key"] for r in view.products.query(KEYS, shown=places).to_pylist()
    }
    products = view.snapshot.rows(list(keys.values()))
    return view.render(
        "changes.html",
        rows=[row | {"product": products.get(keys.get(n, 0))} for n, row in enumerate(rows)],
        total=len(table),
        shops=by_shop(view).to_pylist(),
        crawls=chosen(view).crawls,
    )
