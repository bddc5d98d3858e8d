"""Which proxy a request takes: HANGTAG_PROXY, or else that of HTTPS_PROXY, HTTP_PROXY, NO_PROXY."""

from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

SCHEMES = ("http", "https")


def proxy_url(text: str, variable: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).scheme in SCHEMES and url.host:
            return url
    raise HangtagError(f"{variable} should read http://[USER:PASSWORD@]HOST:PORT")


class Proxies:
    def __init__(self, settings: Settings) -> None:
        self.always = proxy_url(settings.proxy, "HANGTAG_PROXY") if settings.proxy else None
        self.by_scheme = {
            scheme: proxy_url(
                text if "://" in text else f"http://{text}", f"{scheme.upper()}_PROXY"
            )
            for scheme, text in getproxies().items()
            if scheme in SCHEMES and not self.always
        }

    def of(self, url: URL) -> URL | None:
        proxy = self.by_scheme.get(url.scheme)
        return proxy if proxy and not proxy_bypass(f"{url.raw_host}:{url.port}") else self.always
