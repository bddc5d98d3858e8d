"""A product's page."""

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from hangtag.dashboard.charts import line_chart
from hangtag.dashboard.history import prices_by_day
from hangtag.dashboard.products import NO_SHOP, Row
from hangtag.dashboard.rivals import Rivals
from hangtag.market.corrections.store import choices
from hangtag.web.tables import published
from hangtag.web.view import View, Visit, url
from hangtag.web.views.overview import against, finished_rivals

MATCHES = """
select shop, id, title, brand, listed_price, currency, implied_price, score, same,
    round(weight, 3) as weight, url, rival_key
from pairs join products on rival_key = products.product_key where pairs.product_key = ?
order by rank"""

router = APIRouter()


def matches_of(view: Visit, rivals: Rivals, row: Row) -> pa.Table:
    pairs = against(rivals, view.choices.rival).pairs
    own = pairs.filter(pairs["product_key"].to_numpy() == row["product_key"])
    return view.products.query(MATCHES, row["product_key"], pairs=own)


@published("matches")
def matches(view: Visit) -> pa.Table:
    """The rivals of one `product`, the best first."""
    row = view.snapshot.product(view.choices.product)
    return matches_of(
        view,
        finished_rivals(view, row["shop"], row["product_key"] if row["is_current"] else None),
        row,
    )


@published("history")
def history(view: Visit) -> pa.Table:
    """One `product`'s listed price on each day that it was seen."""
    return prices_by_day(
        view.snapshot.catalogue, [view.snapshot.product(view.choices.product)["product_key"]]
    )


@router.get("/products/{key}")
def product_page(view: View, key: str) -> HTMLResponse:
    row, snapshot = view.snapshot.product(key), view.snapshot
    number, record = row["product_key"], snapshot.record(row)
    seen = prices_by_day(snapshot.catalogue, [number]).to_pylist()
    points = [(one["day"], one["price"], None) for one in seen]
    has_rivals = row["is_current"] and row["shop"] != NO_SHOP and len(snapshot.shops) > 1
    compared, index, rivals = view.compared(row["shop"], number) if has_rivals else None, None, None
    if compared and compared.rivals and view.choices.rival in compared.rivals.against:
        indexes = compared.rivals.against[view.choices.rival].indexes
        index = next(
            iter(indexes.filter(indexes["product_key"].to_numpy() == number).to_pylist()), None
        )
        found = matches_of(view, compared.rivals, row).to_pylist()
        rows = snapshot.rows([one["rival_key"] for one in found])
        rivals = [rows[one["rival_key"]] | one for one in found]
    return view.render(
        "product.html",
        key=key,
        row=row,
        record=record,
        seen=seen,
        chart=line_chart("The listed price over time", [points], []) if len(points) > 1 else None,
        compared=compared,
        index=index,
        rivals=rivals,
        corrections=[
            one
            for one in snapshot.catalogue.corrections.active()
            if number in (one.product_key, one.rival_key)
        ],
        options={field: choices(field) for field in ("category", "color")},
        back=url(view.request.url.path, rival=view.choices.rival),
    )
