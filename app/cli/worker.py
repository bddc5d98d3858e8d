"""`hangtag worker`."""

from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.options import backend_option, book_option
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.shared.ledger import Stage


@click.command()
@click.argument("stage", type=click.Choice(["gpu", "cpu"]))
@click.option("--metrics-port", metavar="N", help="Serve /metrics, /healthz and /readyz here.")
@click.option("--threads", metavar="N", help="gpu: cores to use.  [default: all]")
@click.option("--files-root", metavar="FOLDER", help="gpu: allow photos from files under this.")
@click.option("--out", "results", metavar="LOCATION", help="cpu: where records are stored.")
@book_option
@backend_option
def worker(stage: "Stage", **flags: Any) -> None:
    """Run a Celery worker.

    A gpu worker downloads photos and runs the engines, on the CPU if there is no GPU. A cpu worker
    finds colours, complexity and price, and stores the records.
    """
    from hangtag.shared.logs import log_as_json
    from hangtag.workers.service import Worker

    settings = Settings.load(**flags)
    log_as_json()
    Worker(stage, settings).run()
