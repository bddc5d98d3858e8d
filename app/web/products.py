"""POST /v1/products."""

import asyncio
from collections.abc import Sequence
from functools import cache
from itertools import count
from json.decoder import JSONArray  # type: ignore[attr-defined]
from typing import Annotated, Any

import msgspec
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hangtag.producer.feeds.given_photos import FeedWithPhotos
from hangtag.producer.feeds.reader import Reading, needs_for
from hangtag.producer.feeds.values import DECODER
from hangtag.shared import metrics
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.locations import is_web
from hangtag.shared.records import Product, ProductWithPhoto, Record
from hangtag.shared.settings import Settings
from hangtag.web.guard import MAX_BODY_BYTES
from hangtag.web.schemas import JSON, json_of, json_response, schema_of
from hangtag.web.service import STAGE, Asked, Service

MAX_PRODUCTS = 1000  # about a minute's work for one core, which is as long as proxies wait
AT_ONCE = 64  # requests in work: a GPU's batch even if each has one photo, and 2 GB at the worst
MAX_WAITING = 256  # further requests, whose bodies are not read yet
BODY_SECONDS = 60  # so that a stalled sender does not keep its place
FORM = "multipart/form-data"
# As the home of a feed, any URL makes its rows crawled ones, which may name no file.
HOME = "request:"
TOO_MANY = f"a request may have up to {MAX_PRODUCTS:,} products; send fewer at a time"
REFUSALS = {
    400: "The body is not an array of products, or not a form with photos.",
    413: f"Over {MAX_PRODUCTS:,} products or {MAX_BODY_BYTES:,} bytes.",
    429: "Too many requests are waiting.",
    503: "The models or the prices cannot be loaded.",
}


@cache
def request_body() -> dict[str, Any]:
    names = (one for one in msgspec.structs.fields(Product) if one.name != "signed_url")
    fields = msgspec.defstruct(
        "ProductFields",
        [(one.name, one.type | None, None) for one in names],
        namespace={"__doc__": "Read as a feed's row is, so other usual names and formats work."},
    )
    array = Annotated[list[fields], msgspec.Meta(max_length=MAX_PRODUCTS)]  # type: ignore[valid-type]
    file = {"type": "string", "format": "binary"}
    form = {
        "type": "object",
        "description": "Any other field, such as brand, is for all the photos.",
        "required": ["photo"],
        "properties": {
            "photo": {"type": "array", "items": file, "maxItems": MAX_PRODUCTS},
            "products": {"type": "string", "description": "A JSON array, one for each photo."},
        },
        "additionalProperties": {"type": "string"},
    }
    content = {JSON: {"schema": schema_of(array)}, FORM: {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


def array_in(body: bytes | str) -> list[Any]:
    """Decoded as a feed is, so that one product's NaN or half an emoji costs the rest nothing."""

    def next_item(text: str, at: int) -> tuple[Any, int]:
        if next(positions) > MAX_PRODUCTS:  # before millions are in memory
            raise HTTPException(413, TOO_MANY)
        return DECODER.raw_decode(text, at)

    positions = count(1)
    text = (body if isinstance(body, str) else body.decode("utf-8-sig", "replace")).strip()
    try:
        if not text.startswith("["):
            raise ValueError("it does not begin with [")
        items, end = JSONArray((text, 1), next_item)
        if end < len(text):
            raise ValueError("there is more after its end")
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"send a JSON array of products: {error}") from None
    return list(items)


async def uploads_in(request: Request) -> list[Any]:
    photos, shared = [], {}
    try:
        async with request.form(max_files=MAX_PRODUCTS + 1, max_part_size=MAX_BODY_BYTES) as form:
            for name, part in form.multi_items():
                if isinstance(part, str):
                    shared[name] = part
                elif name == "products":  # curl -F products=@products.json
                    shared[name] = (await part.read()).decode(errors="replace")
                else:
                    photos.append(await part.read())
    except HTTPException as error:
        raise HTTPException(413, TOO_MANY) if "Too many files" in error.detail else error from None
    if len(photos) > MAX_PRODUCTS:
        raise HTTPException(413, TOO_MANY)
    if not photos:
        raise HTTPException(400, "the form has no file; send each photo as a file called photo")
    rows = array_in(shared.pop("products")) if "products" in shared else [{}] * len(photos)
    if len(rows) != len(photos):
        raise HTTPException(400, f"there are {len(photos)} photos and {len(rows)} products")
    return [
        shared | row | {"image_url": photo} if isinstance(row, dict) else row
        for row, photo in zip(rows, photos, strict=True)
    ]


async def rows_in(request: Request) -> list[Any]:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            if request.headers.get("content-type", "").lower().startswith(FORM):
                return await uploads_in(request)
            return array_in(await request.body())
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"the request did not arrive within {BODY_SECONDS} s") from None


def read_products(rows: Sequence[Any], settings: Settings) -> list[Asked]:
    base = settings.base if settings.base and is_web(settings.base) else None
    feed = FeedWithPhotos("request", HOME, Reading(needs_for(settings), base=base))

    def read(position: int, row: Any) -> Asked:
        def failed(error: ProductError) -> Asked:
            return Asked(Product(id=str(position), image_url=""), error)

        if not isinstance(row, dict):
            return failed(ProductError("bad_product", "it is not a JSON object"))
        try:
            product = feed.product(row, position)
        except Exception as error:
            return failed(ProductError.unexpected(error))
        if isinstance(product, str):
            return failed(ProductError("bad_product", product))
        is_opened = not (settings.no_photos or isinstance(product, ProductWithPhoto))
        if is_opened and product.image_url and not is_web(product.image_url):
            problem = "a request may only name an http or https URL; upload any other photo"
            return Asked(product, ProductError("file_refused", problem))
        return Asked(product)

    return [read(position, row) for position, row in enumerate(rows, 1)]


def product_routes(service: Service) -> APIRouter:
    # Threads of its own, so that the pages do not wait for one behind photos.
    routes, places, threads = APIRouter(), asyncio.Semaphore(AT_ONCE), CapacityLimiter(AT_ONCE)
    admitted, in_flight = 0, metrics.IN_FLIGHT.labels(STAGE)

    def answer(rows: Sequence[Any]) -> Response:
        in_flight.inc(len(rows))
        try:
            return json_response(service.records(read_products(rows, service.settings)))
        except HangtagError as error:
            raise HTTPException(503, str(error)) from None
        finally:
            in_flight.dec(len(rows))

    @routes.post("/v1/products", **json_of(list[Record], REFUSALS), openapi_extra=request_body())
    async def tag_products(request: Request) -> Response:
        """A record for each product, in order. One that fails has the status `failed`."""
        nonlocal admitted
        if admitted >= AT_ONCE + MAX_WAITING:
            raise HTTPException(429, "too many requests are waiting", {"Retry-After": "5"})
        admitted += 1
        try:
            async with places:
                return await to_thread.run_sync(answer, await rows_in(request), limiter=threads)
        except asyncio.CancelledError:  # uvicorn would log it as a fault, and answer 500
            raise HTTPException(503, "the server is stopping") from None
        finally:
            admitted -= 1

    return routes
