"""The page on which a browser gives the token, once."""

import re
import time
from html import escape

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from hangtag.web.access import SIGNED_IN_SECONDS, cookie_name, cookie_value, same

PATH = "/sign-in"
MAX_FORM_BYTES = 16_384  # a token and a URL; anyone may send this form
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # to a browser, //host and /\host are other sites

# It has its own style, because the style sheets are behind the token.
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · hangtag</title>
<link rel="icon" href="data:,">
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
form {{ display: grid; gap: .75rem; max-width: 20rem; margin: 20vh auto; padding: 1rem }}
h1, p {{ margin: 0 }}
input, button {{ font: inherit; padding: .6rem .75rem; border: 1px solid; border-radius: .5rem }}
button {{ background: CanvasText; color: Canvas; cursor: pointer }}
[role=alert] {{ color: light-dark(#b3261e, #f2b8b5) }}
</style>
<form method="post" action="{path}">
<h1>hangtag</h1>
<label for="token">This server's token</label>
<input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<input name="next" type="hidden" value="{next}">
<p role="alert">{problem}</p>
<button>Sign in</button>
</form>
</html>
"""


def sign_in_page(wanted: str, problem: str = "") -> Response:
    page = PAGE.format(path=PATH, next=escape(wanted), problem=problem)
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"})


def sign_in_routes(token: str) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get(PATH)
    async def ask() -> Response:
        return sign_in_page("/")

    @routes.post(PATH)
    async def sign_in(request: Request) -> Response:
        form = await request.form(max_files=0)
        if not OWN_PATH.fullmatch(wanted := str(form.get("next"))):
            wanted = "/"
        if not same(str(form.get("token", "")).strip(), token):
            return sign_in_page(wanted, "That is not the token.")
        response = RedirectResponse(wanted, 303)
        response.set_cookie(
            cookie_name(request),
            cookie_value(token, int(time.time()) + SIGNED_IN_SECONDS),
            max_age=SIGNED_IN_SECONDS,
            httponly=True,
            samesite="lax",  # so that a link in a mail opens signed in
            # Behind a proxy that ends TLS, only the browser knows the scheme.
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response

    return routes
