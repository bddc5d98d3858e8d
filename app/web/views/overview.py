"""The Market page, and the products behind its index."""

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from msgspec.structs import asdict

from hangtag.dashboard import figures
from hangtag.dashboard.products import Products, Row, Search
from hangtag.dashboard.rivals import EVERY_RIVAL, Against, Rivals
from hangtag.shared.errors import HangtagError
from hangtag.web.market import Missing
from hangtag.web.tables import published
from hangtag.web.view import View, Visit

DEAREST = 6  # one row of cards
SIDES = {"dearer": "round(ln(index), 3) > 0", "cheaper": "round(ln(index), 3) < 0"}
INDEXED = """
select id, title, brand, category, listed_price, currency, market_price, market_low, market_high,
    market_rivals, same, round(index, 3) as index, url, product_key
from indexes join products using (product_key) where index is not null and {}
order by index {}, position"""

router = APIRouter()


def overview(products: Products, search: Search, currency: str) -> Row:
    return {
        "totals": figures.totals(products, search),
        "ladders": [figures.ladder(products, search, by, currency) for by in figures.GROUPS],
        "markdowns": figures.markdowns(products, search).to_pylist(),
        "colors": figures.counts(products, search, "color_family").to_pylist(),
    }


@published("ladder")
def ladder(view: Visit) -> pa.Table:
    """Listed and fair prices in `currency`, `by` category, shop or brand."""
    if (group := view.choices.by or "category") not in figures.GROUPS:
        raise HangtagError(f"`by` is category, shop or brand, not {group!r}")
    return figures.ladder_table(view.products, view.search, group, view.currency)


@published("markdowns")
def markdowns(view: Visit) -> pa.Table:
    """For each shop, how many products are marked down, and how deeply."""
    return figures.markdowns(view.products, view.search)


@published("colors")
def colors(view: Visit) -> pa.Table:
    """Products by their main colour."""
    return figures.counts(view.products, view.search, "color_family")


def finished_rivals(view: Visit, shop: str, key: int | None = None) -> Rivals:
    view.compared(shop).work.result()  # which tells whether its sample has the product
    (compared := view.compared(shop, key)).work.result()
    if not compared.rivals:
        raise HangtagError(compared.problem)
    return compared.rivals


def against(rivals: Rivals, name: str) -> Against:
    if name not in rivals.against:
        raise Missing(f"there is no rival {name!r}")
    return rivals.against[name]


@published("index")
def index(view: Visit) -> pa.Table:
    """The shop `mine` against all rivals, and against each."""
    summaries = [one.summary for one in finished_rivals(view, view.mine).against.values()]
    rows = [{"rival": one.group or "all"} | asdict(one) for one in summaries]
    return pa.Table.from_pylist(rows).drop_columns(["group", "gap"])


@published("trend")
def trend(view: Visit) -> pa.Table:
    """That index on earlier days, for today's matches. An empty `rival` is all of them."""
    found = finished_rivals(view, view.mine).trend
    assert found
    return found.table


@published("indexed")
def indexed(view: Visit) -> pa.Table:
    """Each product of `mine` against `rival`, or all. `side` is dearer or cheaper."""
    choices = view.choices
    indexes = against(finished_rivals(view, view.mine), choices.rival).indexes
    order = "asc" if choices.side == "cheaper" else "desc"
    query = INDEXED.format(SIDES.get(choices.side, "true"), order)
    return view.products.query(query, indexes=indexes)


def cards_of(view: Visit, indexes: pa.Table) -> list[Row]:
    products = view.snapshot.rows(indexes["product_key"].to_pylist())
    return [products[row["product_key"]] | row for row in indexes.to_pylist()]


@router.get("/")
def market_page(view: View) -> HTMLResponse:
    context = view.snapshot.cached(overview, view.products, view.search, view.currency)
    context = context | {"mine": view.mine, "currency": view.currency, "dearest": []}
    compared = view.compared(view.mine) if len(view.snapshot.shops) > 1 else None
    if rivals := compared and compared.rivals:
        query = f"from indexes where {SIDES['dearer']} order by index desc limit {DEAREST}"
        indexes = rivals.against[EVERY_RIVAL].indexes
        context["dearest"] = cards_of(view, view.products.query(query, indexes=indexes))
    return view.render("market.html", compared=compared, **context)


@router.get("/rivals")
def rivals_page(view: View) -> HTMLResponse:
    rows = cards_of(view, view.page_of(table := indexed(view)))
    return view.render(
        "rivals.html",
        rows=rows,
        total=len(table),
        mine=view.mine,
        left_out=finished_rivals(view, view.mine).left_out,
    )
