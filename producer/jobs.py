"""How jobs stand, and retrying or cancelling one."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Ledger, Outage, Unavailable, key
from hangtag.shared.storage.results import check_job_name

POLL_SECONDS = 0.1  # `--wait` ends as the job does, for two small reads each time
RETRY_ENTRIES = 200  # in one call, so that Redis is never held up for long


class JobStatus(Struct, frozen=True, kw_only=True):
    """docs/fleet.md describes each field."""

    job: str
    state: Literal["active", "finished", "cancelled"]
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


def find_status(ledger: Ledger, job: str) -> JobStatus | None:
    with ledger.reaching() as client:
        stored, (seconds, microseconds) = client.hgetall(key("job", job)), client.time()
    if not stored:
        return None
    found = defaultdict(int, {n.decode(): int(v) for n, v in stored.items() if n != b"spec"})
    done = found["ok"] + found["no_garment"]
    left = found["total"] - done - found["failed"]
    active = left and not found["cancelled"]
    until = seconds * 1000 + microseconds / 1000 if active else found["updated"]
    rate = (done + found["failed"] - found["mark_done"]) * 1000 / max(until - found["mark"], 1)
    causes = {name[6:]: n for name, n in found.items() if name.startswith("cause:") and n}
    return JobStatus(
        job=job,
        state="active" if active else "cancelled" if found["cancelled"] else "finished",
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
    ledger: Ledger, job: str, added: int, show: Callable[[JobStatus], object] = lambda _: None
) -> JobStatus:
    """Until every product has a record. `added` is how many the job is known to have held."""
    outage = Outage()
    while True:
        try:
            status = status_of(ledger, job)
        except Unavailable as error:
            outage.tolerate(error)
        else:
            outage.over()
            show(status)
            if status.state == "cancelled":
                raise HangtagError(f"job {job} was cancelled")
            if status.total < added:
                raise HangtagError(f"Redis has lost products of job {job}; enqueue it again")
            if status.state == "finished":
                return status
        time.sleep(POLL_SECONDS)
