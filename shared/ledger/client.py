"""The fleet's state in Redis. A product stays here from `enqueue` until its record is stored."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal

import msgspec
import redis
from msgspec import Struct
from redis.backoff import NoBackoff
from redis.retry import Retry

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Options, Status, digest

Stage = Literal["gpu", "cpu"]
STAGES: tuple[Stage, ...] = ("gpu", "cpu")
SOCKET_SECONDS = 10  # half a lease, so that a dead connection is noticed before one lapses
OUTAGE_SECONDS = 600  # how long a producer waits for an absent Redis
MAX_WAITING_CROPS = 5000  # about 100 MB of Redis
SCRIPTS = "add claim finish suspect tick permits pause retry cancel".split()


class Unavailable(HangtagError):
    """Redis cannot be reached, or refuses for now."""


class Outage:
    """Lets a producer wait for an absent Redis, but not for ever."""

    def __init__(self) -> None:
        self.reached = time.monotonic()

    def over(self) -> None:
        self.reached = time.monotonic()

    def tolerate(self, error: Unavailable) -> None:
        if time.monotonic() - self.reached > OUTAGE_SECONDS:
            raise error


class JobSpec(Struct, frozen=True):
    options: Options
    book: str | None = None  # the version of the job's own book
    book_is_default: bool = False  # nobody named it

    @property
    def choices(self) -> int:
        """Producers must agree on these to share a job. The first one's default book stays."""
        return int(digest(self.options, None if self.book_is_default else self.book)[:10], 16)


class Route(Struct, frozen=True):
    """Products of a finished batch that go the same way."""

    to: Stage | Status
    size: int
    tries: int = 0
    delay: float = 0
    cause: str = ""


@dataclass(frozen=True)
class Batch:
    id: str
    token: str
    job: str
    spec: JobSpec
    host: str
    lines: list[bytes]  # JSON, one for each product
    enqueued: float  # on time.monotonic's scale
    tries: int  # earlier downloads
    losses: int  # how often a worker vanished with it
    crashes: dict[int, int]  # by line, how often that was while the line was being worked on
    last_of_job: bool
    previews: int  # how many of the first lines get one


def key(*parts: str) -> str:
    return ":".join(("hangtag", *parts))


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


class Ledger:
    def __init__(self, url: str) -> None:
        try:
            if not url.startswith(("redis://", "rediss://")):
                raise ValueError
            self.redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=SOCKET_SECONDS,
                socket_connect_timeout=SOCKET_SECONDS,
                # Once more at once, as a restart leaves every pooled connection dead.
                retry=Retry(NoBackoff(), 1),
            )
            self.redis.connection_pool.make_connection()
        except ValueError, TypeError, redis.RedisError:
            raise HangtagError(
                "HANGTAG_REDIS_URL should read redis://[:PASSWORD@]HOST:PORT/DB, or rediss:// for "
                "TLS, with special characters in the password percent-encoded"
            ) from None
        source = files("hangtag.shared.ledger").joinpath("ledger.lua").read_text("utf-8")
        # A full Redis refuses new products only: the work that empties it has to go on.
        self.scripts = {
            name: self.redis.register_script(
                f"#!lua flags=no-cluster{',allow-oom' * (name != 'add')}\n{source}return {name}()"
            )
            for name in SCRIPTS
        }

    @contextmanager
    def reaching(self) -> Iterator[Any]:
        """The client, with its errors turned into ones that hold no password."""
        try:
            yield self.redis
        except redis.RedisError as error:
            where = self.redis.connection_pool.connection_kwargs
            address = f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"
            raise Unavailable(f"Redis at {address} (HANGTAG_REDIS_URL): {error}") from error

    def check(self) -> None:
        with self.reaching() as client:
            info = client.info()
        if int(str(info["redis_version"]).partition(".")[0]) < 7 or info.get("cluster_enabled"):
            raise HangtagError("hangtag needs Redis 7 or newer, or Valkey, without cluster mode")
        if info.get("maxmemory") and info["maxmemory_policy"].startswith("allkeys"):
            raise HangtagError(
                f"Redis would drop queued products under {info['maxmemory_policy']}; "
                "set its maxmemory-policy to noeviction"
            )

    def run(self, script: str, *payloads: bytes, **arguments: object) -> Any:
        with self.reaching():
            return self.scripts[script](args=[msgspec.json.encode(arguments), *payloads])

    def claim(self, stage: Stage, lease_seconds: float, busy: Sequence[str] = ()) -> Batch | None:
        """The next batch whose host is not in `busy`."""
        token, lease = secrets.token_hex(8), milliseconds(lease_seconds)
        found = self.run(
            "claim", stage=stage, token=token, lease=lease, busy=busy, max_crops=MAX_WAITING_CROPS
        )
        if not found:
            return None
        number, spec, age, coming, pairs = found
        fields = dict(zip(map(bytes.decode, pairs[::2]), pairs[1::2], strict=True))
        return Batch(
            id=number.decode(),
            token=token,
            job=fields["job"].decode(),
            spec=msgspec.json.decode(spec, type=JobSpec),
            host=fields["host"].decode(),
            lines=fields["payload"].split(b"\n"),
            enqueued=time.monotonic() - age / 1000,
            tries=int(fields["tries"]),
            losses=int(fields.get("losses", 0)),
            crashes={int(n[8:]): int(v) for n, v in fields.items() if n.startswith("crashes:")},
            last_of_job=not coming,
            previews=int(fields.get("previews", 0)),
        )

    def finish(self, batch: Batch, routes: Sequence[tuple[Route, Sequence[bytes]]]) -> bool:
        """False if the batch has passed to another worker, or its job was cancelled."""
        assert sum(route.size for route, _ in routes) == len(batch.lines)
        payloads = (b"\n".join(lines) for _, lines in routes)
        heads = [route for route, _ in routes]
        return bool(self.run("finish", *payloads, id=batch.id, token=batch.token, routes=heads))

    def tick(self, stage: Stage, lease_seconds: float, held: Sequence[Batch] = ()) -> None:
        tokens = {batch.id: batch.token for batch in held}
        self.run("tick", stage=stage, lease=milliseconds(lease_seconds), held=tokens)

    def has_job(self, job: str) -> bool:
        with self.reaching() as client:
            return bool(client.exists(key("job", job)))

    def book(self, job: str) -> bytes | None:
        with self.reaching() as client:
            content: bytes | None = client.get(key("job", job, "book"))
        return content

    def totals(self) -> dict[str, int]:
        """Products of all jobs, under `gpu:queued`, `gpu:running` and the same for `cpu`."""
        with self.reaching() as client:
            return {name.decode(): int(n) for name, n in client.hgetall(key("totals")).items()}

    def oldest_wait(self, stage: Stage) -> float:
        with self.reaching() as client:
            oldest = client.zrange(key(stage, "waiting"), 0, 0, withscores=True)
            seconds, microseconds = client.time()
        return max(0.0, seconds + microseconds / 1e6 - oldest[0][1] / 1000) if oldest else 0.0
