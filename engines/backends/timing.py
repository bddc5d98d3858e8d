"""Times networks as the pipeline calls them: from several threads, with copies to and fro."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from hangtag.engines.backends.cpu import Network
from hangtag.engines.backends.graphs import Graph

SECONDS = 1.5  # many batches, yet `engines check` ends within a minute


def images_per_second(
    graphs: Sequence[Graph], networks: Mapping[str, Network], batch: int, callers: int
) -> float:
    """Each image goes through every network. A GPU may merge the callers' batches."""
    probes = [graph.probes(batch) for graph in graphs]

    def call_for(seconds: float) -> int:
        images, end = 0, time.perf_counter() + seconds
        while not images or time.perf_counter() < end:
            for graph, inputs in zip(graphs, probes, strict=True):
                networks[graph.name](*inputs)
            images += batch
        return images

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call_for, [0] * callers))
        started = time.perf_counter()
        return sum(pool.map(call_for, [SECONDS] * callers)) / (time.perf_counter() - started)
