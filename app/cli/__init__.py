"""The `hangtag` command. Each subcommand imports what it needs when it runs, to start quickly."""

import gc
import logging
import os
import signal
import sys

import click

from hangtag.cli.changes import changes
from hangtag.cli.classify import classify, classify_fit
from hangtag.cli.compare import compare, similar
from hangtag.cli.correct import correct
from hangtag.cli.engines import engines
from hangtag.cli.fleet.enqueue import enqueue
from hangtag.cli.fleet.jobs import cancel, retry, status
from hangtag.cli.fleet.worker import exporter, worker
from hangtag.cli.price import price
from hangtag.cli.results import report, results
from hangtag.cli.run import run
from hangtag.cli.serve import serve
from hangtag.cli.training.evaluate import evaluate
from hangtag.cli.training.label import label
from hangtag.cli.training.train import train
from hangtag.shared.errors import HangtagError
from hangtag.shared.parallel import allow_forking

INTERRUPTED = 130  # as shells report SIGINT


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hangtag")
def hangtag() -> None:
    """Category, colours, design complexity and a fair price for each garment in a crawl."""


for command in (
    run,
    results,
    changes,
    compare,
    similar,
    correct,
    report,
    serve,
    enqueue,
    worker,
    exporter,
    status,
    retry,
    cancel,
    price,
    classify,
    classify_fit,
    engines,
    train,
    label,
    evaluate,
):
    hangtag.add_command(command)


class StandardError(logging.Handler):
    """Looks the stream up each time: a progress bar swaps it to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class WithoutPandas:
    """PyArrow imports pandas wherever it is installed, for half a second and 50 MB."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> None:
    if sys.argv[1:2] not in (["train"], ["label"], ["evaluate"]):  # their libraries may use it
        sys.meta_path.insert(0, WithoutPandas())
    if sys.argv[1:2] not in (["serve"], ["worker"], ["exporter"]):
        allow_forking()
    # Work is spread over cores by our own threads; a library's pool would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # at Python's 2,000, looking for cycles is 4% of a run without photos
    log = logging.getLogger("hangtag")
    log.addHandler(StandardError())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(hangtag(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        log.error("hangtag: %s", error.format_message())
        sys.exit(error.exit_code)
    except (HangtagError, OSError) as error:
        log.error("hangtag: %s", error)
        sys.exit(1)
    except click.Abort:
        log.error("hangtag: interrupted")
        sys.exit(INTERRUPTED)
