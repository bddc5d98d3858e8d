"""The Products page: search by words, filters or a photo."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Request, UploadFile
from fastapi.responses import HTMLResponse, RedirectResponse

from hangtag import queries
from hangtag.dashboard.products import MARKDOWNS, ORDERS, Products, Search
from hangtag.export import COLUMNS
from hangtag.market.catalogue import Catalogue
from hangtag.market.rivals.assortment import Assortment
from hangtag.market.rivals.look_alikes import assortment_of, nearest
from hangtag.shared.embeddings import SIZE
from hangtag.shared.errors import HangtagError
from hangtag.web.tables import published
from hangtag.web.view import PAGE_ROWS, View, Visit, url

EXPORTED_AT_ONCE = 50_000  # each batch reads its segments again, so not fewer
LOOK_ALIKES = 2 * PAGE_ROWS  # further down they are no longer alike

router = APIRouter()


def pictured_products(catalogue: Catalogue) -> Assortment:
    return assortment_of(queries.select(catalogue, current=True))


def look_alikes(view: Visit) -> pa.Table:
    encoded, _, model = view.choices.like.partition(".")
    try:
        vector = np.frombuffer(urlsafe_b64decode(encoded), np.int8).reshape(SIZE)
    except ValueError:
        raise HangtagError("this link to a photo search is cut off; add the photo again") from None
    products = view.snapshot.kept(pictured_products)
    rows, likeness = nearest(products, vector, model, LOOK_ALIKES)
    return pa.table({"key": products.table["product_key"].take(rows), "likeness": likeness})


def found(view: Visit, columns: str, limit: str = "") -> pa.Table:
    (where, values), order = view.products.where(view.search), ORDERS.get(view.choices.sort)
    by = order[1] if order and view.choices.sort else "likeness desc" * bool(view.choices.like)
    source, tables = "products", {}
    if view.choices.like:
        source, tables = "products join alike on key = product_key", {"alike": look_alikes(view)}
    query = f"select {columns} from {source} where {where} order by {by or 'position'}, position"
    return view.products.query(f"{query} {limit}", *values, **tables)


def count(products: Products, search: Search) -> int:
    where, values = products.where(search)
    return int(
        products.query(f"select count(*) from products where {where}", *values)[0][0].as_py()
    )


@published("products")
def table(view: Visit) -> Iterator[pa.Table]:
    """Each product as last seen, with the columns of `hangtag results`."""
    positions = found(view, "position")["position"].to_numpy()
    columns = [*(name for name in COLUMNS if name != "embedding"), "product_key"]
    for start in range(0, len(positions) or 1, EXPORTED_AT_ONCE):
        some = positions[start : start + EXPORTED_AT_ONCE]
        yield view.snapshot.selected.photos.take(some, columns).select(columns)


@router.get("/products")
def products_page(view: View) -> HTMLResponse:
    if view.choices.like:
        total, keys = len(every := found(view, "product_key")), view.page_of(every)
    else:
        total = view.snapshot.cached(count, view.products, view.search)
        keys = found(view, "product_key", view.limit)
    rows = view.snapshot.rows(wanted := keys["product_key"].to_pylist())
    return view.render(
        "products.html", rows=[rows[key] for key in wanted], total=total, markdowns=list(MARKDOWNS)
    )


@router.post("/products")
def search_by_photo(request: Request, photo: UploadFile) -> RedirectResponse:
    """The embedding goes into the URL, so the search can be shared and nothing is stored."""
    vector, model = request.app.state.embed(photo.file.read())
    like = f"{urlsafe_b64encode(vector.tobytes()).decode()}.{model}"
    return RedirectResponse(url("/products", like=like), 303)
