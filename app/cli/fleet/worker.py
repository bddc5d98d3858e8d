"""`hangtag worker`."""

import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from hangtag.cli.options import backend_option, models_option
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.shared.ledger.client import Stage


@click.command()
@click.argument("stage", type=click.Choice(["gpu", "cpu"]))
@click.option("--metrics-port", metavar="N", help="Serve /metrics, /healthz and /readyz here.")
@click.option("--threads", metavar="N", help="gpu: cores to use.  [default: all]")
@click.option("--files-root", metavar="FOLDER", help="gpu: allow photos from files under this.")
@click.option("--out", "results", metavar="LOCATION", help="cpu: where records are stored.")
@click.option("--book", metavar="BOOK", help="cpu: a price book for jobs that name none.")
@models_option
@backend_option
def worker(stage: Stage, **flags: Any) -> None:
    """Run a Celery worker.

    A gpu worker downloads photos and runs the engines, on the CPU if there is no GPU. A cpu worker
    finds colours, complexity and price, and stores the records.
    """
    from hangtag.client import enqueue_products
    from hangtag.shared.logs import log_as_json
    from hangtag.workers.service import Worker

    settings = Settings.load(**flags)
    log_as_json()
    Worker(stage, settings, partial(enqueue_products, settings)).run()


@click.command()
@click.option("--metrics-port", metavar="N", help="[default: 9100]")
def exporter(**flags: Any) -> None:
    """Serve the queues' metrics, which workers cannot once they are scaled to zero."""
    from prometheus_client import REGISTRY

    from hangtag.shared.ledger.client import Ledger
    from hangtag.shared.metrics import QueueCollector
    from hangtag.workers.health import Health

    settings = Settings.load(**flags)
    REGISTRY.register(QueueCollector(Ledger(settings.redis_url)))
    health = Health("exporter", settings.stall_seconds)
    health.ready = True
    health.serve(settings.metrics_host, settings.metrics_port or 9100)
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
