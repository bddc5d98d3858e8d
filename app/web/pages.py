"""Adds the web app's pages, and the tables behind them, to the server."""

from collections.abc import Callable

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from hangtag.dashboard import history
from hangtag.dashboard.products import Search
from hangtag.dashboard.rendering import environment
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.web import tables
from hangtag.web.market import Market, Missing, Snapshot
from hangtag.web.view import render
from hangtag.web.views import changes, jobs, overview, product, products, review

HOMES = "hangtag.web", "hangtag.dashboard"  # of the style sheets and scripts
HEADINGS = {400: "That cannot be done", 404: "Nothing here"}


def warm(snapshot: Snapshot) -> None:
    everything = snapshot.products
    snapshot.cached(overview.overview, everything, Search(), everything.currency)
    snapshot.kept(changes.every_change)
    snapshot.kept(history.jobs)
    history.prices_by_day(snapshot.catalogue, [])
    for name in (templates := environment("hangtag.web")).list_templates():
        templates.get_template(name)
    snapshot.rows(everything.query("select product_key from products limit 1")[0].to_pylist())


async def explain(request: Request, error: Exception) -> Response:
    """As a page to a browser, and as JSON to a program."""
    if not isinstance(error, HTTPException):
        error = HTTPException(404 if isinstance(error, Missing) else 400, str(error))
    if "text/html" not in request.headers.get("accept", ""):
        return await http_exception_handler(request, error)
    heading, message = HEADINGS.get(error.status_code, HEADINGS[400]), error.detail
    message = f"{message[:1].upper()}{message[1:]}."
    return render("problem.html", error.status_code, path="/-", heading=heading, message=message)


def add_pages(
    app: FastAPI,
    location: str,
    settings: Settings,
    embed: Callable[[bytes], tuple[np.ndarray, str]],
) -> None:
    app.state.market, app.state.embed = Market(location, settings, warm), embed
    for page in (overview, products, product, changes, review, jobs):
        app.include_router(page.router, include_in_schema=False)
    app.include_router(tables.router)
    # In an editable install, the files are links.
    files = StaticFiles(packages=[(home, "static") for home in HOMES], follow_symlink=True)
    app.mount("/static", files)
    for kind in (HangtagError, HTTPException):
        app.add_exception_handler(kind, explain)
