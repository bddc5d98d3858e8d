"""`hangtag status`, `retry` and `cancel`."""

import logging
import time
from collections import Counter
from datetime import timedelta
from typing import TYPE_CHECKING

import click
import msgspec

from hangtag.cli.output import counted, print_table
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.producer.jobs import JobStatus
    from hangtag.shared.ledger.checkpoints import Checkpoint
    from hangtag.shared.ledger.client import Ledger

log = logging.getLogger(__name__)

REPORT_SECONDS = 15  # in a log, often enough to show life without flooding it
job_argument = click.argument("named", metavar="[JOB]", required=False)
job_option = click.option("--job", help="The same as JOB.")


def connect() -> Ledger:
    from hangtag.shared.ledger.client import Ledger

    return Ledger(Settings.load().redis_url)


def summary(job: JobStatus) -> str:
    counts = Counter({"ok": job.done - job.no_garment, "no garment": job.no_garment})
    counts.update(failed=job.failed, running=job.running, queued=job.queued)
    failures = f"; failures: {counted(Counter(job.failures))}" if job.failed else ""
    idle = job.queued and not (job.running or job.rate)
    why = job.problem or ("are workers up?" if idle else "")
    return f"job {job.job}: {counted(counts)}{failures}{why and f'; {why}'}"


def follow(ledger: Ledger, job: str, seen: Checkpoint | None = None) -> None:
    """A bar on a terminal, else a line now and then."""
    from hangtag.cli.display import progress_bar
    from hangtag.producer.jobs import wait_for

    reported = time.monotonic()
    with progress_bar() as bar:
        task = bar.add_task("", total=None)

        def show(now: JobStatus) -> None:
            nonlocal reported
            bar.update(task, total=now.total, completed=now.done + now.failed)
            if (bar.disable or not now.rate) and time.monotonic() - reported > REPORT_SECONDS:
                reported = time.monotonic()
                log.info("%s", summary(now))

        final = wait_for(ledger, job, seen, show)
    log.info("%s", summary(final))
    if not final.done:
        raise HangtagError("every product failed")


def print_jobs(jobs: list[JobStatus]) -> None:
    def row(job: JobStatus) -> list[str]:
        counts = (f"{count:,}" for count in (job.queued, job.running, job.done, job.failed))
        left = "?" if job.seconds_left is None else str(timedelta(seconds=job.seconds_left))
        return [job.job, job.state, *counts, f"{job.rate:,.1f}", left * (job.state == "active")]

    figures = ["Queued", "Running", "Done", "Failed", "Per second", "Time left"]
    print_table(["Job", "State"], figures, map(row, jobs))
    for job in jobs:
        if job.failed:
            print(f"Failures in {job.job}: {counted(Counter(job.failures))}")


@click.command()
@job_argument
@job_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, for each job.")
def status(named: str | None, job: str | None, as_json: bool) -> None:
    """Show each job's progress, and its failures by cause."""
    from hangtag.producer.jobs import all_statuses, status_of

    name = named or job
    jobs = [status_of(connect(), name)] if name else all_statuses(connect())
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(jobs), nl=False)
    elif jobs:
        print_jobs(jobs)
    else:
        log.info("no jobs")
    for one in jobs:
        if name and one.state == "incomplete":
            raise HangtagError(one.problem)
        if one.problem:
            log.warning("%s", one.problem)


@click.command()
@job_argument
@job_option
@click.option("--cause", "causes", multiple=True, metavar="CODE", help="Only such failures.")
@click.option("--wait", is_flag=True, help="Show progress until every product has a record.")
def retry(named: str | None, job: str | None, causes: tuple[str, ...], wait: bool) -> None:
    """Queue the failed products of JOB, or of every job, again."""
    from hangtag.producer import jobs

    ledger, name = connect(), named or job
    if name:
        names = [name]
    else:
        names = [s.job for s in jobs.all_statuses(ledger) if s.failed and s.state != "cancelled"]
    requeued = {one: jobs.retry(ledger, one, causes) for one in names}
    for one, count in requeued.items():
        log.info("job %s: %s queued again", one, f"{count:,}")
    if not requeued:
        log.info("no job has failures")
    for one in requeued if wait else ():
        follow(ledger, one)


@click.command()
@job_argument
@job_option
def cancel(named: str | None, job: str | None) -> None:
    """End JOB. Records that are stored stay."""
    from hangtag.producer import jobs

    if not (name := named or job):
        raise click.UsageError("name the JOB to cancel")
    log.info("job %s cancelled; %s dropped", name, f"{jobs.cancel(connect(), name):,}")
