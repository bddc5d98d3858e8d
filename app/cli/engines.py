"""`hangtag engines build` and `engines check`."""

import logging
from typing import Any

import click

from hangtag.cli.options import backend_option, models_option
from hangtag.cli.output import print_table
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)

CPU_BATCHES = [1, 8]  # one photo, and the pipeline's batch
GPU_CALLERS = 4  # enough to keep both of a GPU's lanes filled


@click.group()
def engines() -> None:
    """Prepare and check the back ends that run the models."""


@engines.command()
@models_option
@backend_option
@click.option("--for-gpu", is_flag=True, help="Also prepare the fp16 graphs where there is no GPU.")
def build(for_gpu: bool, **flags: Any) -> None:
    """Fetch the weights and build the engines, so that later starts need no network."""
    from hangtag.engines.backends.graphs import graphs
    from hangtag.engines.loading import load_engines
    from hangtag.engines.model_folder import open_models

    settings = Settings.load(**flags)
    for graph in graphs(open_models(settings), settings.model_cache()) if for_gpu else ():
        graph.half()
        graph.reference()
    loaded = load_engines(settings)
    loaded.close()
    log.info("the %s back end is ready in %s", loaded.backend, settings.cache)


@engines.command()
@models_option
def check(**flags: Any) -> None:
    """Show each back end's agreement with float32 and its speed, or why it is unavailable."""
    from hangtag.engines.backends.agreement import agreement
    from hangtag.engines.backends.graphs import graphs
    from hangtag.engines.backends.timing import images_per_second
    from hangtag.engines.loading import BACKENDS, Unusable, load_backend
    from hangtag.engines.model_folder import open_models

    settings, rows = Settings.load(**flags), []
    needed = graphs(models := open_models(settings), settings.model_cache())
    for backend in BACKENDS:
        try:
            loaded = load_backend(backend, models, settings)
        except HangtagError as error:
            rows.append(
                [backend, f"unavailable: {error.reason if isinstance(error, Unusable) else error}"]
            )
            continue
        cosines = (
            f"{one.name} {agreement(one, loaded.networks[one.name]).cosine:.4f}" for one in needed
        )
        sizes, callers = CPU_BATCHES, settings.threads
        if backend != "cpu":
            sizes, callers = sorted({1, 8, 32, settings.gpu_batch}), GPU_CALLERS
        speeds = [
            f"{images_per_second(needed, loaded.networks, n, callers):,.0f} at {n}" for n in sizes
        ]
        rows.append([backend, f"{', '.join(cosines)}; {', '.join(speeds)}"])
        loaded.close()
    print_table(["Back end", "Cosine with float32; images/s through all, by batch size"], [], rows)
