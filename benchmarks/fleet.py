"""The fleet beside `hangtag run`, its latency, the producer's speed, and the load on Redis."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import hangtag
from benchmarks.measure import cost_of, photos_option, write_photos
from benchmarks.offers import write_offers
from tests.fleet import Fleet
from tests.helpers import HANGTAG
from tests.servers import Redis
from tests.shop import Shop

PARTS = ("throughput", "producer", "redis")


@contextmanager
def new_fleet() -> Iterator[Fleet]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis() as redis,
        Fleet(redis, Path(folder), settings={"host_rate": 100_000}) as fleet,
    ):
        yield fleet


def urls_of(shop: Shop, count: int) -> list[str]:
    names = [name for name in shop.files if name[0].isdigit()]
    return [f"{shop.url}/{names[n % len(names)]}?n={n}" for n in range(count)]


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


def throughput(shop: Shop, count: int) -> None:
    """Start-up is left out on both sides."""
    urls = urls_of(shop, count)
    with new_fleet() as fleet:
        one, whole = (
            cost_of(HANGTAG, "run", fleet.feed(some), "--job", f"n{len(some)}", env=fleet.env)
            for some in (urls[:1], urls)
        )
        local = (count - 1) / (whole.seconds - one.seconds)
        fleet.start_both(real=True)
        before = redis_use(fleet)[1]
        rate = count / push(fleet, "all", urls)
        size = (redis_use(fleet)[1] - before) / count
        waits = []
        for number, url in enumerate(urls[:15]):
            time.sleep(0.5 + number / 10)
            waits.append(push(fleet, f"one-{number}", [url]))
    print(f"hangtag run {local:.1f}, the fleet {rate:.1f} products/s: {rate / local:.0%}")
    print(f"{size / 1000:.1f} KB a product go into Redis")
    print(
        f"one product, idle fleet: median {statistics.median(waits):.2f} s, most {max(waits):.2f}"
    )


def producer() -> None:
    for count in (100_000, 1_000_000):
        with new_fleet() as fleet:
            feed = write_offers(fleet.folder / "feed.csv", count)
            unbounded = fleet.env | {"HANGTAG_MAX_QUEUED": str(count)}
            cost = cost_of(HANGTAG, "enqueue", feed, "--job", "all", env=unbounded)
            assert fleet.status("all").queued == count
            held = fleet.redis.client.info()["used_memory"] / count
            offers = fleet.redis.client.memory_usage("hangtag:job:all:offers") / count
        print(
            f"enqueue {count:9,}: {count / cost.seconds:,.0f} products/s, "
            f"{cost.peak_megabytes:.0f} MB; Redis holds {held:.0f} bytes for each, "
            f"{offers:.0f} of them until the job expires"
        )


def redis_load(shop: Shop, count: int) -> None:
    with new_fleet() as fleet:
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
@click.option("--count", default=1000, show_default=True)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
def main(photos: str, count: int, parts: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder, Shop() as shop:
        paths = write_photos(photos, Path(folder), min(count, 300))
        shop.files.update({path.name: path.read_bytes() for path in paths})
        if "throughput" in parts:
            throughput(shop, count)
        if "producer" in parts:
            producer()
        if "redis" in parts:
            redis_load(shop, 5 * count)


if __name__ == "__main__":
    main()
