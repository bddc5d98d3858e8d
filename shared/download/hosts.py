"""How each image host is to be treated: HANGTAG_HOST_RATE, and the file HANGTAG_HOSTS."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

HeaderName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
HeaderValue = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]*\Z")]


class HostRule(Struct, frozen=True, forbid_unknown_fields=True):
    rate: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    headers: dict[HeaderName, HeaderValue] = {}


class HostRules:
    def __init__(self, settings: Settings) -> None:
        self.default_rate = settings.host_rate
        try:
            content = Path(settings.hosts).read_bytes() if settings.hosts else b""
            rules = msgspec.toml.decode(content, type=dict[str, HostRule])
        except OSError as error:
            raise HangtagError(f"HANGTAG_HOSTS {settings.hosts}: {error.strerror}") from None
        except ValueError as error:
            raise HangtagError(
                f'{settings.hosts} should hold tables such as ["cdn.shop.example"], with the '
                f"quotes, each with `rate` or `headers`: {error}"
            ) from None
        if odd := [host for host in rules if "/" in host or "*" in host or host.count(":") == 1]:
            raise HangtagError(f"{settings.hosts}: {odd[0]!r} has a scheme, port or wildcard")
        self.rules = {host.lower().rstrip("."): rule for host, rule in rules.items()}

    def rate(self, host: str) -> float:
        return self.rules.get(host, HostRule()).rate or self.default_rate

    def headers(self, host: str) -> dict[str, str]:
        return self.rules.get(host, HostRule()).headers
