"""The cache of built TensorRT engines, which only fit the machine that they were built for."""

from collections.abc import Callable
from pathlib import Path

from hangtag.engines.backends.graphs import HALF_FORMAT, Graph
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import digest
from hangtag.shared.storage.files import cached_bytes

PLAN_FORMAT = 2  # raise it when the builder's settings change


def plan_name(graph: Graph, runtime_version: str, gpu: str, batch: int) -> str:
    key = digest(graph.version, HALF_FORMAT, PLAN_FORMAT, runtime_version, gpu, batch)
    return f"{graph.name}-fp16-{key}.plan"


def load_plan[Loaded](
    path: Path, build: Callable[[], bytes], load: Callable[[bytes], Loaded]
) -> Loaded:
    """`load` raises HangtagError for a plan that is unusable, and such a plan is not kept."""
    was_cached = path.exists()
    try:
        return load(cached_bytes(path, build))
    except HangtagError:
        path.unlink(missing_ok=True)
        if not was_cached:
            raise
    return load_plan(path, build, load)
