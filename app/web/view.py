"""One request for a page or a table: what its URL chooses, and the links that lead on from it."""

from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any
from urllib.parse import urlencode

import pyarrow as pa
from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse

from hangtag.dashboard.products import Products, Search
from hangtag.dashboard.rendering import environment, key_text
from hangtag.dashboard.rivals import EVERY_RIVAL
from hangtag.web.market import Compared, Market

PAGE_ROWS = 48  # fills whole rows of two, three, four or six cards


@dataclass(frozen=True)
class Choices(Search):
    sort: str = ""
    page: Annotated[int, Query(ge=1, le=10**6)] = 1
    like: str = ""  # a photo's embedding
    currency: str = ""
    by: str = ""
    mine: str = ""
    rival: str = ""
    side: str = ""
    since: str = ""
    until: str = ""
    change: str = ""
    job: str = ""
    day: str = ""
    product: str = ""
    queue: str = ""


def url(path: str, **values: object) -> str:
    query = urlencode({name: value for name, value in values.items() if value})
    return f"{path}?{query}" if query else path


def product_url(key: int) -> str:
    return f"/products/{key_text(key)}"


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    page = environment("hangtag.web").get_template(template)
    return HTMLResponse(page.render(url=url, product_url=product_url, **context), status)


class Visit:
    def __init__(self, request: Request, choices: Annotated[Choices, Depends()]) -> None:
        self.request, self.choices = request, choices
        self.market: Market = request.app.state.market
        self.snapshot = self.market.snapshot()
        self.products: Products = self.snapshot.products
        self.search = Search(**{one.name: getattr(choices, one.name) for one in fields(Search)})

    @property
    def currency(self) -> str:
        chosen = self.choices.currency
        return chosen if chosen in self.products.rates else self.products.currency

    @property
    def mine(self) -> str:
        return self.choices.mine or next(iter(self.snapshot.shops), "")

    @property
    def limit(self) -> str:
        return f"limit {PAGE_ROWS} offset {(self.choices.page - 1) * PAGE_ROWS}"

    def compared(self, shop: str, key: int | None = None) -> Compared:
        """With a `key`, a comparison that has that product."""
        found = self.market.compared(self.snapshot, shop)
        if key is None or not (found.rivals and found.rivals.left_out):
            return found
        is_in_sample = key in found.rivals.against[EVERY_RIVAL].indexes["product_key"].to_numpy()
        return found if is_in_sample else self.market.compared(self.snapshot, shop, key)

    def link(self, path: str = "", **changes: object) -> str:
        """With this request's choices, on their first page."""
        return url(path or self.request.url.path, **asdict(self.choices) | {"page": 0} | changes)

    def page_of(self, table: pa.Table) -> pa.Table:
        return table.slice((self.choices.page - 1) * PAGE_ROWS, PAGE_ROWS)

    def render(self, template: str, **context: Any) -> HTMLResponse:
        return render(
            template,
            path=self.request.url.path,
            choices=self.choices,
            snapshot=self.snapshot,
            link=self.link,
            page_rows=PAGE_ROWS,
            products_url=lambda **more: url("/products", **asdict(self.search) | more),
            download_url=lambda table, **more: self.link(f"/v1/{table}", **more),
            **context,
        )


type View = Annotated[Visit, Depends()]
