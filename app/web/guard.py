"""What every request passes first: access, the size limit, and the headers of its answer."""

import time

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hangtag.shared.metrics import REQUEST_SECONDS
from hangtag.web import sign_in
from hangtag.web.access import has_token, is_from_elsewhere, names_loopback
from hangtag.web.schemas import Refusal, json_response

MAX_BODY_BYTES = 32_000_000  # any camera's JPEG, or a few hundred shop photos
OPEN_PATHS = ("/healthz", sign_in.PATH)  # they need no token
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    # Over plain HTTP to another machine, browsers send no Sec-Fetch-Site.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def body_limit(path: str) -> int:
    return sign_in.MAX_FORM_BYTES if path in OPEN_PATHS else MAX_BODY_BYTES


def too_large(limit: int) -> str:
    return f"the request is over {limit:,} bytes; send less at a time"


def limited(receive: Receive, limit: int) -> Receive:
    """For a body of no stated length. Starlette's own limit does not tell what the limit is."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, too_large(limit))
        return message

    return counted


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                route = getattr(scope.get("route"), "path", "")  # its pattern, so there are few
                seconds = REQUEST_SECONDS.labels(route, message["status"])
                seconds.observe(time.perf_counter() - started)
            await send(message)

        app = self.refusal(Request(scope)) or self.app
        return await app(scope, limited(receive, body_limit(scope["path"])), with_headers)

    def refusal(self, request: Request) -> Response | None:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        # With a token any name will do: a page under a name of its own has no token, nor cookie.
        if not (self.token or names_loopback(request)):
            problem = "without HANGTAG_TOKEN, this server only answers to localhost"
            return json_response(Refusal(problem), 403)
        if is_from_elsewhere(request):
            return json_response(Refusal("another site's page may not use this server"), 403)
        if self.token and path not in OPEN_PATHS and not has_token(request, self.token):
            if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
                raw_path = request.scope["raw_path"].decode("latin-1")
                return sign_in.sign_in_page(f"{raw_path}?{query}" if query else raw_path)
            problem = "send the server's token, as Authorization: Bearer TOKEN"
            return json_response(Refusal(problem), 401, WWW_Authenticate="Bearer")
        if int(request.headers.get("content-length", 0)) > body_limit(path):
            return json_response(Refusal(too_large(body_limit(path))), 413)
        return None
