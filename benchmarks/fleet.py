"""The fleet beside `hangtag run` and Ray Data, its latency, the producer, and the load on Redis."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import click

import hangtag
from benchmarks.measure import Catalogue, cost_of, own_cache, photos_option
from benchmarks.offers import write_offers
from hangtag.shared.settings import Settings
from tests.support.fleet import Fleet
from tests.support.helpers import HANGTAG
from tools.servers import Minio, Redis

PARTS = ("throughput", "producer", "redis")


@contextmanager
def new_fleet(minio: Minio | None = None) -> Iterator[Fleet]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis() as redis,
        Fleet(redis, Path(folder), minio, settings={"host_rate": 100_000}) as fleet,
    ):
        yield fleet


def urls_of(shop: Catalogue, count: int) -> list[str]:
    return [str(row["image_url"]) for row in shop.rows(count)]


def push(fleet: Fleet, job: str, urls: list[str]) -> float:
    started = time.perf_counter()
    with hangtag.Client(job, redis_url=fleet.redis.url) as client:
        for url in urls:
            client.add({"image_url": url})
        assert client.wait().done == len(urls)
    return time.perf_counter() - started


def redis_use(fleet: Fleet) -> tuple[float, float]:
    """CPU seconds, and bytes received."""
    info = fleet.redis.client.info()
    return info["used_cpu_sys"] + info["used_cpu_user"], info["total_net_input_bytes"]


def ray_per_second(shop: Catalogue, count: int, folder: Path, recipe: str) -> float:
    # Without this file, Ray calls cloud metadata addresses, even with its statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    env = os.environ | quiet | {"HOME": str(folder), "HANGTAG_CACHE": Settings.load().cache}
    command = [sys.executable, "-m", "benchmarks.ray_data", recipe]
    urls = "\n".join(urls_of(shop, count))
    return float(subprocess.check_output(command, input=urls, env=env, text=True).split()[-1])


def throughput(shop: Catalogue, count: int) -> None:
    """Start-up is left out on every side."""
    with Minio() as minio, new_fleet(minio) as fleet:
        env = fleet.env | own_cache(fleet.folder)
        one, whole = (
            cost_of(HANGTAG, "run", fleet.feed(urls_of(shop, n)), "--job", f"n{n}", env=env)
            for n in (1, count)
        )
        local = (count - 1) / (whole.seconds - one.seconds)
        ray, staged = (
            ray_per_second(shop, count // 2, fleet.folder, name) for name in ("pytorch", "stages")
        )
        fleet.start_both(real=True)
        before, urls = redis_use(fleet)[1], urls_of(shop, count)
        rate = count / push(fleet, "all", urls)
        size = (redis_use(fleet)[1] - before) / count
        again = count / push(fleet, "again", urls)
        waits = []
        for number, url in enumerate(urls_of(shop, 11)):
            time.sleep(0.5 + number / 10)
            waits.append(push(fleet, f"one-{number}", [url]))
    print(f"Ray Data {ray:.1f} products/s with PyTorch, {staged:.1f} with our stage functions")
    for name, ours in (("hangtag run", local), ("the fleet", rate)):
        print(f"{name:11} {ours:.1f} products/s, {ours / ray:.2f} and {ours / staged:.2f} times")
    print(f"the fleet, the next day: {again:.0f} products/s")
    print(f"{size / 1000:.1f} KB a product go into Redis")
    print(
        f"one product, idle fleet: median {statistics.median(waits):.2f} s, most {max(waits):.2f}"
    )


def producer() -> None:
    for count, flags in product((100_000, 1_000_000), ([], ["--book", "starter"])):
        with new_fleet() as fleet:
            feed = write_offers(fleet.folder / "feed.csv", count)
            unbounded = fleet.env | {"HANGTAG_MAX_QUEUED": str(count)}
            cost = cost_of(HANGTAG, "enqueue", feed, "--job", "all", *flags, env=unbounded)
            assert fleet.status("all").queued == count
            held = fleet.redis.client.info()["used_memory"] / count
            offers = fleet.redis.client.memory_usage("hangtag:job:all:products") / count
        print(
            f"enqueue {count:9,} {' '.join(flags):14}: {count / cost.seconds:,.0f} products/s, "
            f"{cost.peak_megabytes:.0f} MB; Redis holds {held:.0f} bytes for each, "
            f"{offers:.0f} of them until the job expires"
        )


def redis_load(shop: Catalogue, count: int) -> None:
    with Minio() as minio, new_fleet(minio) as fleet:
        fleet.start_both(real=False)
        before = redis_use(fleet)
        seconds = push(fleet, "all", urls_of(shop, count))
        cpu, received = ((b - a) / count for a, b in zip(before, redis_use(fleet), strict=True))
    print(
        f"no-op engines, {count / seconds:.0f} products/s: {cpu * 1e6:.0f} us of Redis CPU and "
        f"{received / 1000:.1f} KB a product, so one Redis carries {1 / cpu:,.0f} products/s"
    )


@click.command()
@photos_option
@click.option("--count", default=240, show_default=True)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
def main(photos: str, count: int, parts: tuple[str, ...]) -> None:
    with Catalogue(photos) as shop:
        if "throughput" in parts:
            throughput(shop, count)
        if "producer" in parts:
            producer()
        if "redis" in parts:
            redis_load(shop, 5 * count)


if __name__ == "__main__":
    main()
