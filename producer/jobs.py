"""How jobs stand, and retrying or cancelling one."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from hangtag.producer.enqueue import LOST
from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.ledger.checkpoints import Checkpoint
from hangtag.shared.ledger.client import Ledger, Outage, key
from hangtag.shared.storage.results import check_job_name

POLL_SECONDS = 0.1  # `--wait` ends as the job does, for two small reads each time
BLOCKED_SECONDS = 10  # several tries, so that `--wait` sits out a store that has just been mended
RETRY_ENTRIES = 200  # in one call, so that Redis is never held up for long
State = Literal["active", "blocked", "finished", "incomplete", "cancelled"]


class JobStatus(Struct, frozen=True, kw_only=True):
    """docs/fleet.md describes each field."""

    job: str
    state: State
    created: str
    total: int
    queued: int
    running: int
    done: int
    no_garment: int
    failed: int
    failures: dict[str, int]
    rate: float
    seconds_left: int | None
    problem: str | None = None


def find_status(ledger: Ledger, job: str) -> JobStatus | None:
    with ledger.reaching() as client:
        state = key("job", job)
        # Redis refuses a transaction when it is full.
        reads = client.pipeline(transaction=False).hgetall(state).exists(f"{state}:missing").time()
        stored, lost, (seconds, microseconds) = reads.execute()
    if not stored:
        return None
    stored.pop(b"spec", None)
    unstored = stored.pop(b"problem", b"").decode()
    found = defaultdict(int, {name.decode(): int(value) for name, value in stored.items()})
    done = found["ok"] + found["no_garment"]
    left = found["total"] - done - found["failed"]
    active = left and not found["cancelled"]
    until = seconds * 1000 + microseconds / 1000 if active else found["updated"]
    rate = (done + found["failed"] - found["mark_done"]) * 1000 / max(until - found["mark"], 1)
    causes = {name[6:]: n for name, n in found.items() if name.startswith("cause:") and n}
    states: dict[State, object] = {
        "cancelled": found["cancelled"],
        "blocked": found["refused"],
        "active": active,
        "incomplete": lost,
        "finished": True,
    }
    problems = [f"the records of job {job} cannot be stored: {unstored}"] * bool(unstored)
    return JobStatus(
        job=job,
        state=next(name for name, holds in states.items() if holds),
        created=datetime.fromtimestamp(found["created"] // 1000, UTC).isoformat(),
        total=found["total"],
        queued=found["gpu:queued"] + found["cpu:queued"],
        running=found["gpu:running"] + found["cpu:running"],
        done=done,
        no_garment=found["no_garment"],
        failed=found["failed"],
        failures=dict(sorted(causes.items(), key=lambda pair: -pair[1])),
        rate=round(rate, 1),
        seconds_left=0 if not active else round(left / rate) if rate else None,
        problem="; ".join(problems + [LOST.format(job)] * lost) or None,
    )


def status_of(ledger: Ledger, job: str) -> JobStatus:
    if status := find_status(ledger, check_job_name(job)):
        return status
    raise HangtagError(f"Redis has no job {job}: it never was, has expired, or Redis lost its data")


def all_statuses(ledger: Ledger) -> list[JobStatus]:
    """Oldest first."""
    with ledger.reaching() as client:
        names = client.zrange(key("jobs"), 0, -1)
    return [status for name in names if (status := find_status(ledger, name.decode()))]


def retry(ledger: Ledger, job: str, causes: Collection[str] = ()) -> int:
    """Queues the job's failed products again, and says how many they were."""
    status_of(ledger, job)
    with ledger.reaching() as client:
        entries = client.llen(key("job", job, "failed"))
    wanted = "".join(f" {cause} " for cause in causes)
    return sum(
        ledger.run("retry", job=job, causes=wanted, entries=min(RETRY_ENTRIES, entries - start))
        for start in range(0, entries, RETRY_ENTRIES)
    )


def cancel(ledger: Ledger, job: str) -> int:
    """Ends the job, and says how many products it drops. Stored records stay."""
    status_of(ledger, job)
    return int(ledger.run("cancel", job=job))


def wait_for(
    ledger: Ledger,
    job: str,
    seen: Checkpoint | None = None,
    show: Callable[[JobStatus], object] = lambda _: None,
) -> JobStatus:
    """Until every product has a record. `seen` is what the job is known to have held."""
    outage, unblocked = Outage(), time.monotonic()
    while True:
        try:
            seen = ledger.verify(job, seen)
            status = status_of(ledger, job)
        except Unavailable as error:
            outage.tolerate(error)
        else:
            outage.over()
            show(status)
            if status.state != "blocked":
                unblocked = time.monotonic()
            elif time.monotonic() - unblocked > BLOCKED_SECONDS:
                raise HangtagError(f"{status.problem}; the job goes on once that is mended")
            if status.state == "cancelled":
                raise HangtagError(f"job {job} was cancelled")
            if status.state == "incomplete":
                raise HangtagError(status.problem)
            if status.state == "finished":
                return status
        time.sleep(POLL_SECONDS)
