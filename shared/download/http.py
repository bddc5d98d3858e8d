"""Concurrent HTTP downloads with a deadline, a byte cap and the address guard."""

import asyncio
import socket
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import IO, Protocol

import aiohttp
from yarl import URL

from hangtag.shared.credentials import without_credentials
from hangtag.shared.download.addresses import AddressGuard
from hangtag.shared.download.hosts import HostRules
from hangtag.shared.download.proxies import Proxies
from hangtag.shared.download.retries import RetryPolicy
from hangtag.shared.download.urls import as_written
from hangtag.shared.download.validators import Body, Validator
from hangtag.shared.errors import ProductError, TransientError
from hangtag.shared.settings import Settings

HEADERS = {
    "User-Agent": f"hangtag/{version('hangtag')} (product image fetcher)",
    # CDNs choose the format from this, and JPEG alone can be decoded at reduced scale.
    "Accept": "image/jpeg,image/png;q=0.9,*/*;q=0.5",
}
CONNECTIONS_PER_HOST = 16  # a few browsers' worth, which CDNs do not take for abuse
MAX_REDIRECTS = 10  # real chains have two or three; more is a loop
# All within one download's deadline, so they come quickly.
RETRIES = RetryPolicy(max_tries=3, first_seconds=0.25)
MAX_HEADER_BYTES = 65536  # a Content-Security-Policy can run to tens of kilobytes
BYTES_IN_MEMORY = 1_000_000  # larger bodies wait on disk

_requested_host: ContextVar[str] = ContextVar("requested_host")
_requested_url: ContextVar[str] = ContextVar("requested_url")
_proxied: ContextVar[bool] = ContextVar("proxied")
_deadline: ContextVar[asyncio.Timeout] = ContextVar("deadline")
_validator: ContextVar[Validator | None] = ContextVar("validator")


class Pacer(Protocol):
    async def wait(self, name: str) -> None:
        """Returns when a request may go to that host."""

    async def note(self, name: str, error: ProductError | None) -> None: ...


def retry_after_seconds(header: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if header.isdecimal():
            return float(header)
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0


def check_status(response: aiohttp.ClientResponse) -> None:
    status, message = response.status, f"the server answered {response.status}"
    if status in (408, 429) or status >= 500:
        wait = retry_after_seconds(response.headers.get("Retry-After", ""))
        raise TransientError("rate_limited" if status == 429 else "server_error", message, wait)
    if status not in (200, 203):  # 203 is a proxy's copy
        raise ProductError("not_found" if status in (404, 410) else "http_error", message)


class HttpClient:
    """Runs its own event loop, so that callers are plain threads.

    With a `pacer`, each download gets one try, and the caller schedules the next.
    """

    def __init__(self, settings: Settings, pacer: Pacer | None = None) -> None:
        self.settings, self.pacer = settings, pacer
        self.rules, self.proxies = HostRules(settings), Proxies(settings)
        self.guard = AddressGuard(settings.allow_hosts)
        self.slots: dict[str, asyncio.Semaphore] = {}
        self.slot_users: Counter[str] = Counter()
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, name="http", daemon=True)
        self.thread.start()
        self.session = asyncio.run_coroutine_threadsafe(self._open(), self.loop).result()

    def get(
        self, url: str, max_bytes: int, validator: Validator | None = None
    ) -> Future[IO[bytes]]:
        """The body, which the caller closes, or a ProductError. A `validator` may empty it."""
        return asyncio.run_coroutine_threadsafe(self._get(url, max_bytes, validator), self.loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=self._guarded_socket),
            headers=HEADERS | {"User-Agent": self.settings.user_agent or HEADERS["User-Agent"]},
            requote_redirect_url=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            middlewares=[self._prepare],
        )

    async def _close(self) -> None:
        pending = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        await self.session.close()

    async def _prepare(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Runs for each request, so a redirect gets its own host's checks, turn and headers."""
        request.url = as_written(str(request.url))
        _requested_host.set(host := (request.url.raw_host or "").rstrip("."))
        if self.pacer:
            deadline = _deadline.get()
            left = (deadline.when() or 0) - self.loop.time()
            deadline.reschedule(None)  # our own politeness is not the host's slowness
            await self.pacer.wait(host)
            deadline.reschedule(self.loop.time() + left)
        request.headers.update(self.rules.headers(host))
        # A validator outlasts the signature that it came with.
        _requested_url.set(without_credentials(str(request.url)))
        if validator := _validator.get():
            request.headers.update(validator.conditions(_requested_url.get()))
        _proxied.set(bool(proxy := self.proxies.of(request.url)))
        if proxy:
            request.update_proxy(proxy, None, None)
            await self._check_behind_proxy(request, host)
        return await send(request)

    async def _check_behind_proxy(self, request: aiohttp.ClientRequest, host: str) -> None:
        """The proxy makes the connection, so the address is looked up and checked here."""
        try:
            found = await self.loop.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            raise TransientError("unreachable", f"cannot look up {host}") from None
        addresses = sorted((str(entry[4][0]) for entry in found), key=lambda a: ":" in a)
        for address in addresses:
            self.guard.check(host, address)
        # The proxy's own lookup could be told something else. Under TLS the certificate settles it.
        if not request.is_ssl():
            request.url = request.url.with_host(addresses[0])

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection starts here, with the very address that it will be made to."""
        family, kind, protocol, _, address = target
        try:
            if not _proxied.get():
                self.guard.check(_requested_host.get(), str(address[0]))
        except ProductError as refusal:
            # An OSError lets the connector go on to the host's other addresses.
            raise PermissionError(refusal) from None
        return socket.socket(family, kind, protocol)

    @asynccontextmanager
    async def _turn(self, host: str) -> AsyncIterator[None]:
        """Waits for one of the host's connections. The deadline only starts after that."""
        slot = self.slots.setdefault(host, asyncio.Semaphore(CONNECTIONS_PER_HOST))
        self.slot_users[host] += 1
        try:
            async with slot:
                yield
        finally:
            self.slot_users[host] -= 1
            if not self.slot_users[host]:
                del self.slot_users[host], self.slots[host]

    async def _get(self, address: str, max_bytes: int, validator: Validator | None) -> IO[bytes]:
        _requested_host.set("")
        _validator.set(validator)
        try:
            body = await self._fetch(address, max_bytes)
        except ProductError as error:
            if self.pacer:
                await self.pacer.note(_requested_host.get(), error)
            raise
        if self.pacer:
            await self.pacer.note(_requested_host.get(), None)
        return body

    async def _fetch(self, address: str, max_bytes: int) -> IO[bytes]:
        seconds = self.settings.download_seconds
        try:
            url = as_written(address)
            async with self._turn(f"{url.host}:{url.port}"), asyncio.timeout(seconds) as deadline:
                _deadline.set(deadline)
                tries = 0
                while True:
                    try:
                        return await self._attempt(url, max_bytes)
                    except TransientError as error:
                        if self.pacer or not (retry := RETRIES.after(error, tries)):
                            raise
                        tries, wait = retry
                        if self.loop.time() + wait >= (deadline.when() or 0):
                            raise
                        await asyncio.sleep(wait)
        except TimeoutError:
            raise TransientError("timeout", f"not downloaded within {seconds:g} s") from None
        except ValueError:
            raise ProductError("bad_url", "not a valid http or https URL") from None

    async def _attempt(self, url: URL, max_bytes: int) -> IO[bytes]:
        # Messages leave the URL out: its query may hold a signature.
        try:
            async with self.session.get(url, max_redirects=MAX_REDIRECTS) as response:
                if response.status != 304 or not (validator := _validator.get()):
                    check_status(response)
                    return await self._read(response, max_bytes)
                if validator.confirmed_by(_requested_url.get(), response.headers):
                    (body := Body()).not_modified = True
                    return body
            _validator.set(None)
            return await self._attempt(url, max_bytes)
        except aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError:
            raise ProductError("bad_url", "not a valid http or https URL") from None
        except aiohttp.TooManyRedirects:
            raise ProductError("http_error", f"more than {MAX_REDIRECTS} redirects") from None
        except aiohttp.ClientHttpProxyError as error:
            raise TransientError("unreachable", f"the proxy answered {error.status}") from None
        except aiohttp.ClientSSLError as error:
            raise ProductError("tls_error", f"no trusted connection to {error.host}") from None
        except aiohttp.ClientConnectorError as error:
            if isinstance(refusal := next(iter(error.os_error.args), None), ProductError):
                raise refusal from None
            raise TransientError("unreachable", f"cannot connect to {error.host}") from None
        except aiohttp.ClientError:
            raise TransientError("connection_lost", "the answer was cut off or garbled") from None

    async def _read(self, response: aiohttp.ClientResponse, max_bytes: int) -> IO[bytes]:
        too_large = ProductError("file_too_large", f"over {max_bytes:,} bytes")
        if (response.content_length or 0) > max_bytes:
            raise too_large
        body = Body(BYTES_IN_MEMORY)
        body.validator = Validator.of(_requested_url.get(), response.headers)
        try:
            async for chunk in response.content.iter_any():
                if body.tell() + len(chunk) > max_bytes:
                    raise too_large
                body.write(chunk)
        except BaseException:
            body.close()
            raise
        body.seek(0)
        return body
