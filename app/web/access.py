"""Who may use the server: its own pages, and whoever has the token."""

import hmac
import time
from contextlib import suppress
from ipaddress import ip_address

from starlette.requests import HTTPConnection

from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import host_of

SIGNED_IN_SECONDS = 30 * 86400  # a browser is asked again after a month


def is_loopback(host: str) -> bool:
    """By its spelling alone: what another name resolves to is up to that name's owner."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def check_address(host: str, token: str | None) -> None:
    if not (token or is_loopback(host)):
        raise HangtagError(
            f"other machines could reach {host or 'every address'}, so it needs a token: "
            "set HANGTAG_TOKEN to a long random secret"
        )


def names_loopback(request: HTTPConnection) -> bool:
    """False for a page that has pointed its own name at this machine, to read from it."""
    host = request.headers.get("host", "")
    return "@" not in host and is_loopback(host_of(f"http://{host}"))


def is_from_elsewhere(request: HTTPConnection) -> bool:
    """Whether a browser sent it for another site's page. Following a link is allowed."""
    headers = request.headers
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    if headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
        return False
    return (request.scope.get("method"), headers.get("sec-fetch-dest")) != ("GET", "document")


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def cookie_name(request: HTTPConnection) -> str:
    """Browsers share cookies between ports, and two servers may have different tokens."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"hangtag-{port}" if port.isascii() and port.isdecimal() else "hangtag"


def cookie_value(token: str, expires: int) -> str:
    """Not the token itself, which does not expire."""
    return f"{expires}.{hmac.digest(token.encode(), str(expires).encode(), 'sha256').hex()}"


def has_token(request: HTTPConnection, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and same(given.strip(), token):
        return True
    cookie = request.cookies.get(cookie_name(request), "")
    with suppress(ValueError):
        expires = int(cookie.partition(".")[0])
        return expires > time.time() and same(cookie, cookie_value(token, expires))
    return False
