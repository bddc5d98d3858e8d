"""Puts the server together, and runs it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

import msgspec
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import ResultStore
from hangtag.web.access import check_address
from hangtag.web.background import State
from hangtag.web.guard import Guard
from hangtag.web.products import product_routes
from hangtag.web.schemas import gather_schemas, json_of, json_response
from hangtag.web.service import Service
from hangtag.web.sign_in import sign_in_routes

SHUTDOWN_SECONDS = 20  # for requests in work; Kubernetes kills after 30


class Health(msgspec.Struct):
    ok: bool
    models: State
    prices: State


class App(FastAPI):
    def __init__(self, token: str | None, **options: Any) -> None:
        super().__init__(**options)
        self.token = token

    def build_middleware_stack(self) -> ASGIApp:
        # Outside all of FastAPI's own, so that the answer to a fault has the headers too.
        return Guard(super().build_middleware_stack(), self.token)

    def openapi(self) -> dict[str, Any]:
        return gather_schemas(self)


def create_app(location: str | None, settings: Settings) -> FastAPI:
    """The API, and with a `location` the pages too. Models load once it is started."""
    settings = replace(settings, results=location)
    if location:
        ResultStore(location)  # a misspelt one is reported now
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        with closing(service):  # also after a second Ctrl-C, which cancels this
            yield

    app = App(
        settings.token,
        title="hangtag",
        version=version("hangtag"),
        lifespan=lifespan,
        docs_url=None,  # both pages load their scripts from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(product_routes(service))
    if settings.token:
        app.include_router(sign_in_routes(settings.token))

    @app.get("/healthz", **json_of(Health))
    async def health() -> Response:
        """The status is 200 while the server can answer, and 503 once it needs a restart."""
        found = Health(not service.is_broken, service.stages.state, service.market.state)
        return json_response(found, 200 if found.ok else 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    if location:
        from hangtag.web.pages import add_pages

        add_pages(app, location, settings, service.embed)
    else:
        app.get("/", include_in_schema=False)(lambda: RedirectResponse("/openapi.json"))
    return app


def listen(host: str, port: int, token: str | None) -> socket.socket:
    check_address(host, token)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        problem = str(error.strerror).partition(" (")[0]
        raise HangtagError(f"cannot listen on {host} port {port}: {problem}") from None
    # asyncio leaves it off on a socket made this way, and a small answer then waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            ws="none",  # the guard only knows HTTP
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
    )
