"""The Jobs page: what was crawled when, and what failed."""

import pyarrow as pa
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from hangtag.dashboard.history import jobs
from hangtag.dashboard.products import NO_SHOP
from hangtag.market.crawls import crawls_of
from hangtag.web.tables import published
from hangtag.web.view import View, Visit

CHOSEN = f"""$1 in ('', job) and $2 in ('', day::text)
    and lower($3) in ('', lower(coalesce(shop, '{NO_SHOP}')))"""

router = APIRouter()


def among(view: Visit, query: str, *more: str) -> pa.Table:
    found, choices = view.snapshot.kept(jobs), view.choices
    values = choices.job, choices.day, choices.shop, *more
    return view.products.query(query, *values, **found._asdict())


@published("jobs")
def crawls(view: Visit) -> pa.Table:
    """What each job stored of each shop on each day, by `job`, `day` and `shop`."""
    markets = crawls_of(view.snapshot.catalogue)
    partial = {(one.market_key, one.day) for market in markets for one in market if one.expected}
    table = among(view, f"from crawls where {CHOSEN}")
    pairs = zip(table["market_key"].to_pylist(), table["day"].to_pylist(), strict=True)
    are_partial = pa.array((pair in partial for pair in pairs), pa.bool_())
    return table.drop_columns("market_key").append_column("partial", are_partial)


@published("causes")
def causes(view: Visit) -> pa.Table:
    """Failed offers by cause."""
    query = f"""select error_code, count(*) as offers, min(error_message) as example
        from failures where {CHOSEN} group by all order by offers desc, error_code"""
    return among(view, query)


@published("failures")
def failures(view: Visit) -> pa.Table:
    """Each failed offer, also by `error`."""
    return among(
        view, f"from failures where {CHOSEN} and $4 in ('', error_code)", view.choices.error
    )


@router.get("/jobs")
def jobs_page(view: View) -> HTMLResponse:
    rows = view.page_of(table := crawls(view)).to_pylist()
    return view.render("jobs.html", rows=rows, total=len(table), causes=causes(view).to_pylist())


@router.get("/jobs/failures")
def failures_page(view: View) -> HTMLResponse:
    rows = view.page_of(table := failures(view)).to_pylist()
    return view.render("failures.html", rows=rows, total=len(table))
