"""`hangtag serve`."""

import logging
from contextlib import suppress
from typing import Any

import click

from hangtag.cli.options import (
    backend_option,
    book_option,
    brands_option,
    models_option,
    record_options,
)
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)


@click.command()
@click.argument("results", metavar="[LOCATION]", required=False)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs HANGTAG_TOKEN.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    help="0 takes any free one.  [default: 8000]",
)
@click.option("--metrics-port", metavar="N", help="Also give the metrics here, without a token.")
@record_options
@book_option
@brands_option
@models_option
@backend_option
@click.option("--threads", metavar="N", help="Cores to use.  [default: all]")
def serve(host: str, port: int, **flags: Any) -> None:
    """Serve the web app and the HTTP API.

    LOCATION holds the results that the pages show, and that prices are learned
    from. Without one, there is the API alone.
    """
    from prometheus_client import start_http_server

    from hangtag.web.server import create_app, listen, server_for, url_of

    settings = Settings.load(**flags)
    with listen(host, port, settings.token) as listener:
        server = server_for(create_app(settings.results, settings))
        if settings.metrics_port:
            start_http_server(settings.metrics_port, host)
        log.info("serving %s at %s", settings.results or "the API", url_of(listener))
        with suppress(KeyboardInterrupt):  # the usual way to end it
            server.run([listener])
