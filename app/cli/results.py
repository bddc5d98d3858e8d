"""`hangtag results`."""

import sys
from itertools import chain
from pathlib import Path

import click

from hangtag.shared.errors import HangtagError
from hangtag.shared.files import atomic_write
from hangtag.shared.settings import Settings

FORMATS = ("jsonl", "csv", "parquet")


@click.command()
@click.argument("location", required=False)
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS),
    help="[default: as the file's name says, else jsonl]",
)
@click.option("--out", "-o", type=Path, metavar="FILE", help="Write here, not to standard output.")
@click.option("--job", help="Only this job's records.")
@click.option("--all", "all_jobs", is_flag=True, help="Each job's record of each offer.")
def results(
    location: str | None, kind: str | None, out: Path | None, job: str | None, all_jobs: bool
) -> None:
    """Print the newest record of each offer stored in LOCATION."""
    from hangtag.export import export
    from hangtag.shared.store import ResultStore

    location = Settings.load(results=location).results
    if not location:
        raise HangtagError("name a LOCATION, or set HANGTAG_RESULTS")
    suffix = out.suffix[1:].lower() if out else ""
    kind = kind or (suffix if suffix in FORMATS else "jsonl")
    if kind == "parquet" and not out and sys.stdout.isatty():
        raise HangtagError("Parquet is not text; add --out FILE")
    lines = ResultStore(location).newest(job, all_jobs).lines()
    if (first := next(lines, None)) is None:
        raise HangtagError(f"{location} holds no results" + (f" of job {job}" if job else ""))
    if out is None:
        export(chain([first], lines), kind, sys.stdout.buffer, for_spreadsheet=False)
    else:
        # A device or pipe such as /dev/stdout must be written to, not replaced.
        special = out.is_symlink() or (out.exists() and not out.is_file())
        with open(out, "wb") if special else atomic_write(out) as file:
            export(chain([first], lines), kind, file, for_spreadsheet=True)
