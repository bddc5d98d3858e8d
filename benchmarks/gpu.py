"""Checks and times the GPU back ends: the networks beside the paper's, then `hangtag run`."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.measure import Catalogue, cost_of, own_cache, photos_option, write_feed
from benchmarks.paper import SIDE, PaperPipeline
from hangtag.engines.backends.agreement import agreement
from hangtag.engines.backends.graphs import TOWER_TENSORS, graphs
from hangtag.engines.backends.timing import images_per_second
from hangtag.engines.loading import Unusable, load_backend
from hangtag.engines.model_folder import Models
from hangtag.shared.settings import Settings
from tests.support.helpers import HANGTAG

PARTS = ("buffers", "networks", "run")
CALLERS = 4  # enough to keep both of a GPU's lanes filled


def check_buffers() -> str:
    """Sends a batch to the GPU and back through the buffers that TensorRT would be given."""
    from pycuda import driver

    from hangtag.engines.backends.cuda_buffers import Buffers, Context

    context, rows, rounds = Context(), 100, 200
    try:
        buffers = Buffers([TOWER_TENSORS[0]] * 2, 128)
        sent = buffers.host[0][:rows]
        sent[:] = np.random.default_rng(0).integers(0, 256, sent.shape)
        started = time.perf_counter()
        for _ in range(rounds):
            buffers.upload(rows)
            driver.memcpy_dtod_async(*buffers.device[::-1], sent.nbytes, buffers.stream)
            buffers.download(rows)
            received = buffers.wait()
        seconds = time.perf_counter() - started
        assert np.array_equal(received[:rows], sent)
        return f"{2 * rounds * sent.nbytes / seconds / 1e9:.1f} GB/s to and from {context.gpu}"
    finally:
        context.close()


@torch.inference_mode()
def paper_per_second(rounds: int = 50) -> float:
    """Its three networks in eager PyTorch, a photo at a time."""
    paper, image = PaperPipeline(), torch.rand(1, 3, SIDE, SIDE, device="cuda")
    networks = [network.cuda() for network in (paper.detector, paper.skin, paper.subclass)]
    for count in (5, rounds):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for network in networks * count:
            network(image)
        torch.cuda.synchronize()
    return rounds / (time.perf_counter() - started)


def time_networks(backend: str, paper: float) -> None:
    settings, started = Settings.load(), time.perf_counter()
    both = graphs(Models(), settings.cache_folder)
    with closing(load_backend(backend, Models(), settings)) as engines:
        print(f"{backend}: loaded in {time.perf_counter() - started:.1f} s")
        for graph in both:
            alone = images_per_second([graph], engines.networks, settings.gpu_batch, CALLERS)
            found = agreement(graph, engines.networks[graph.name])
            print(f"{backend}, the {graph.name} alone: {alone:,.0f} images/s; {found}")
        for batch, callers in [(1, 1), (8, CALLERS), (settings.gpu_batch, CALLERS)]:
            rate = images_per_second(both, engines.networks, batch, callers)
            print(
                f"{backend}, {callers} calling with {batch}: {rate:,.0f} images/s, "
                f"{rate / paper:.0f} times the paper's"
            )


def time_run(photos: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as name, Catalogue(photos) as shop:
        env = own_cache(folder := Path(name))
        feeds = [write_feed(folder / f"{n}.jsonl", shop.rows(n, titles=True)) for n in (1, count)]
        one, whole = (
            cost_of(HANGTAG, "run", feed, "--out", feed.with_suffix(""), env=env) for feed in feeds
        )
    print(
        f"run: one photo in {one.seconds:.1f} s; after that, "
        f"{(count - 1) / (whole.seconds - one.seconds):,.0f} products/s and "
        f"{(whole.cpu_seconds - one.cpu_seconds) / (count - 1) * 1000:.1f} CPU ms each; "
        f"the main process takes {whole.peak_megabytes:,.0f} MB"
    )


@click.command()
@photos_option
@click.option("--count", default=20_000, show_default=True)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(photos: str, count: int, parts: tuple[str, ...]) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no CUDA device")
    print(torch.cuda.get_device_name())
    if "buffers" in (parts := parts or PARTS):
        try:
            print("pycuda buffers:", check_buffers())
        except ImportError as error:
            print(f"pycuda buffers: not run ({error})")
    if "networks" in parts:
        print(f"the paper's networks: {(paper := paper_per_second()):.0f} images/s")
        for backend in ("cuda", "tensorrt"):
            try:
                time_networks(backend, paper)
            except Unusable as error:
                print(f"{backend}: not run ({error.reason})")
    if "run" in parts:
        time_run(photos, count)


if __name__ == "__main__":
    main()
