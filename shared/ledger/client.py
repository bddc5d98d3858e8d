"""The fleet's state in Redis. A product stays here from `enqueue` until its record is stored."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec
import redis
from msgspec import Struct
from redis.backoff import NoBackoff
from redis.retry import Retry

from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.ledger.checkpoints import Checkpoint
from hangtag.shared.records import Options, Product, Status, digest

Stage = Literal["gpu", "cpu"]
STAGES: tuple[Stage, ...] = ("gpu", "cpu")
SOCKET_SECONDS = 10  # half a lease, so that a dead connection is noticed before one lapses
OUTAGE_SECONDS = 600  # how long a producer waits for an absent Redis
MAX_WAITING_CROPS = 5000  # about 100 MB of Redis, and 70 more with new thumbnails
STORE_RETRY_SECONDS = 2  # boto3 has already tried three times in quick succession
LIMITS = {"max_crops": MAX_WAITING_CROPS, "store_retry": STORE_RETRY_SECONDS * 1000}
SCRIPTS = {
    "jobs": "add verify retry cancel".split(),
    "leases": "claim finish hand_back suspect tick permits pause".split(),
}
# How Redis refuses while it is busy, cannot save, or waits for a replica or a primary.
PASSING = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ")


class LedgerError(HangtagError):
    """Redis has answered with an error that waiting will not mend."""


def passes(error: redis.RedisError) -> bool:
    kinds = redis.ReadOnlyError, redis.OutOfMemoryError, redis.exceptions.MasterDownError
    is_answer = isinstance(error, redis.ResponseError | redis.DataError)
    return not is_answer or isinstance(error, kinds) or str(error).startswith(PASSING)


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
    previews: int = 0  # this and the next, as in Batch
    redraw: bool = False


class Demand(NamedTuple):
    """A stage's, as of one moment."""

    claimable: bool
    tickets: int


@dataclass(frozen=True)
class Batch:
    id: str
    token: str
    job: str
    spec: JobSpec
    host: str
    lines: list[bytes]  # one for each product: JSON, or with its crops MessagePack
    enqueued: float  # on time.monotonic's scale
    claimed: datetime  # by the clock of Redis, which is the same for every worker
    tries: int  # earlier downloads
    losses: int  # how often a worker vanished with it
    crashes: dict[int, int]  # by line, how often that was while the line was being worked on
    last_of_job: bool
    job_created: int
    job_has_replacements: bool
    behind: Demand  # what was left when it was claimed
    previews: int  # how many of the first lines get one
    redraw: bool  # the location lacks their thumbnails, whatever the vision cache says

    def route(self, to: Stage | Status, lines: Sequence[int], **fields: Any) -> Route:
        """For the lines with those numbers, in rising order."""
        return Route(to, len(lines), previews=sum(n < self.previews for n in lines), **fields)


def key(*parts: str) -> str:
    return ":".join(("hangtag", *parts))


def milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))


def fingerprint(product: Product) -> str:
    """Tells whether an offer has come again with other fields."""
    return digest(product.unsigned)[:8]


class Ledger:
    def __init__(self, url: str) -> None:
        try:
            if not url.startswith(("redis://", "rediss://")):
                raise ValueError
            self.redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=SOCKET_SECONDS,
                socket_connect_timeout=SOCKET_SECONDS,
                # Once more on a new connection: a restart leaves the pooled ones dead, and a
                # failover leaves them with a replica.
                retry=Retry(NoBackoff(), 1),
                retry_on_error=[redis.ReadOnlyError, redis.exceptions.MasterDownError],
            )
            self.redis.connection_pool.make_connection()
        except ValueError, TypeError, redis.RedisError:
            raise HangtagError(
                "HANGTAG_REDIS_URL should read redis://[:PASSWORD@]HOST:PORT/DB, or rediss:// for "
                "TLS, with special characters in the password percent-encoded"
            ) from None
        # A full Redis refuses new products only: the work that empties it has to go on.
        self.scripts = {
            name: self._script(file, name, when_full=name != "add")
            for file, names in SCRIPTS.items()
            for name in names
        } | {"add_when_full": self._script("jobs", "add", when_full=True)}

    def _script(self, file: str, name: str, when_full: bool) -> Any:
        folder = files("hangtag.shared.ledger")
        source = "".join((folder / f"{one}.lua").read_text("utf-8") for one in ("queues", file))
        return self.redis.register_script(
            f"#!lua flags=no-cluster{',allow-oom' * when_full}\n{source}return {name}()"
        )

    @contextmanager
    def reaching(self) -> Iterator[Any]:
        """The client, with its errors turned into ones that hold no password."""
        try:
            yield self.redis
        except redis.RedisError as error:
            where = self.redis.connection_pool.connection_kwargs
            address = f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"
            kind = Unavailable if passes(error) else LedgerError
            raise kind(f"Redis at {address} (HANGTAG_REDIS_URL): {error}") from error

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
            return self.scripts[script](args=[msgspec.json.encode(LIMITS | arguments), *payloads])

    def claim(self, stage: Stage, lease_seconds: float, busy: Sequence[str] = ()) -> Batch | None:
        """The next batch whose host is not in `busy`."""
        token, lease = secrets.token_hex(8), milliseconds(lease_seconds)
        if not (found := self.run("claim", stage=stage, token=token, lease=lease, busy=busy)):
            return None
        number, pairs, (spec, created, replaced), coming, clock, behind = found
        seconds, microseconds = map(int, clock)
        fields = dict(zip(map(bytes.decode, pairs[::2]), pairs[1::2], strict=True))
        spec, payload = msgspec.json.decode(spec, type=JobSpec), fields["payload"]
        has_crops = stage == "cpu" and not spec.options.no_photos
        return Batch(
            id=number.decode(),
            token=token,
            job=fields["job"].decode(),
            spec=spec,
            host=fields["host"].decode(),
            lines=msgspec.msgpack.decode(payload) if has_crops else payload.split(b"\n"),
            enqueued=time.monotonic() - (seconds + microseconds / 1e6 - int(fields["born"]) / 1000),
            claimed=datetime.fromtimestamp(seconds, UTC) + timedelta(microseconds=microseconds),
            tries=int(fields["tries"]),
            losses=int(fields.get("losses", 0)),
            crashes={int(n[8:]): int(v) for n, v in fields.items() if n.startswith("crashes:")},
            last_of_job=not coming,
            job_created=int(created),
            job_has_replacements=bool(replaced),
            behind=Demand(*behind),
            previews=int(fields.get("previews", 0)),
            redraw=fields.get("redraw") == b"1",
        )

    def finish(
        self, batch: Batch, routes: Sequence[tuple[Route, Sequence[bytes]]]
    ) -> Demand | None:
        """The cpu stage's demand. None if the batch has passed on, or its job was cancelled."""
        assert sum(route.size for route, _ in routes) == len(batch.lines)
        payloads = (
            msgspec.msgpack.encode(lines) if route.to == "cpu" else b"\n".join(lines)
            for route, lines in routes
        )
        heads = [route for route, _ in routes]
        left = self.run("finish", *payloads, id=batch.id, token=batch.token, routes=heads, busy=())
        return Demand(*left) if left else None

    def hand_back(self, batch: Batch, problem: Exception) -> None:
        """Holds the batch's job back until one of its batches has been stored."""
        refused = not isinstance(problem, Unavailable)
        self.run("hand_back", id=batch.id, token=batch.token, problem=str(problem), refused=refused)

    def tick(
        self,
        stage: Stage,
        lease_seconds: float,
        held: Sequence[Batch] = (),
        busy: Sequence[str] = (),
    ) -> Demand:
        tokens, lease = {batch.id: batch.token for batch in held}, milliseconds(lease_seconds)
        return Demand(*self.run("tick", stage=stage, lease=lease, held=tokens, busy=busy))

    def verify(self, job: str, seen: Checkpoint | None) -> Checkpoint | None:
        """Marks the job as incomplete if it lacks what was `seen`, and gives a new checkpoint."""
        found = self.run("verify", job=job, seen=seen)
        return Checkpoint.of(*found) if found else None

    def replaced(self, batch: Batch, products: Sequence[Product]) -> list[bool]:
        """Whether each has since been enqueued again, with other fields."""
        if not batch.job_has_replacements:
            return [False] * len(products)
        with self.reaching() as client:
            latest = client.hmget(key("job", batch.job, "products"), [p.offer for p in products])
        return [
            bool(entry) and not entry.decode().startswith(fingerprint(product))
            for entry, product in zip(latest, products, strict=True)
        ]

    def check_writable(self) -> None:
        """Raises Unavailable for a Redis that is full, or is a replica."""
        with self.reaching() as client:
            client.set(key("probe"), 1, px=1)

    def active_jobs(self) -> set[str]:
        with self.reaching() as client:
            return {name.decode() for name in client.smembers(key("active"))}

    def has_job(self, job: str) -> bool:
        with self.reaching() as client:
            return bool(client.hexists(key("job", job), "spec"))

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
