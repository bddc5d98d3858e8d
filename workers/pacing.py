"""Keeps the whole fleet within each host's rate, and stops waiting on a host that is down."""

import asyncio
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from hangtag.shared.download.hosts import HostRules
from hangtag.shared.errors import Postponed, ProductError, TransientError, Unavailable
from hangtag.shared.ledger.client import Ledger, milliseconds

HOSTS_REMEMBERED = 10_000  # bounds memory when a feed has a host for each photo
PAUSE_SAT_OUT = 2  # seconds; for a longer one, products go back to Redis
DEFAULT_PAUSE, MAX_PAUSE = 1, 3600  # seconds; a wild Retry-After must not stop a job for days
SILENCE = ("timeout", "unreachable")
# Both must hold, so that neither a restart nor a few dead URLs condemn a host.
DOWN_AFTER_SECONDS, DOWN_AFTER_FAILURES = 300, 100
PROBE_SECONDS = 5  # a host that is back is noticed soon, for few wasted tries


@dataclass
class Host:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0
    permits: int = 0
    failures: int = 0  # in a row
    failing_since: float = 0
    tried: float = 0


class FleetPacer:
    """Lives on the HTTP client's event loop."""

    def __init__(self, ledger: Ledger, rules: HostRules) -> None:
        self.ledger, self.rules = ledger, rules
        self.hosts: OrderedDict[str, Host] = OrderedDict()

    def _host(self, name: str) -> Host:
        self.hosts.setdefault(name, Host())
        self.hosts.move_to_end(name)
        if len(self.hosts) > HOSTS_REMEMBERED:
            self.hosts.popitem(last=False)
        return self.hosts[name]

    async def wait(self, name: str) -> None:
        host, now = self._host(name), time.monotonic()
        if now - host.tried > DOWN_AFTER_SECONDS:
            host.failures = 0
        down = (
            host.failures >= DOWN_AFTER_FAILURES and now - host.failing_since > DOWN_AFTER_SECONDS
        )
        if down and now - host.tried < PROBE_SECONDS:
            raise ProductError("host_down", f"{name} has not answered for minutes; not tried")
        host.tried = now
        host.waiting += 1
        try:
            async with host.lock:
                while not host.permits:
                    await self._ask(name, host)
                host.permits -= 1
        finally:
            host.waiting -= 1

    async def _ask(self, name: str, host: Host) -> None:
        try:
            host.permits, wait, paused = await asyncio.to_thread(
                self.ledger.run,
                "permits",
                host=name,
                rate=self.rules.rate(name),
                wanted=host.waiting,
            )
        except Unavailable:
            raise Postponed(DEFAULT_PAUSE) from None
        if paused and wait > PAUSE_SAT_OUT * 1000:
            raise Postponed(wait / 1000)
        await asyncio.sleep(wait / 1000)

    async def note(self, name: str, error: ProductError | None) -> None:
        """Takes how a download from the host ended."""
        host = self._host(name)
        if isinstance(error, Postponed) or (error and error.code == "host_down"):
            return
        if not host.failures:
            host.failing_since = time.monotonic()
        host.failures = host.failures + 1 if error and error.code in SILENCE else 0
        if isinstance(error, TransientError) and (
            error.wait_seconds or error.code == "rate_limited"
        ):
            wait = milliseconds(min(error.wait_seconds or DEFAULT_PAUSE, MAX_PAUSE))
            with suppress(Unavailable):
                await asyncio.to_thread(self.ledger.run, "pause", host=name, wait=wait)
