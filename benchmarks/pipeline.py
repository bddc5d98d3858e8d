"""`hangtag run` beside the paper's pipeline, on the same 1200x1500 JPEGs."""

import tempfile
import time
from pathlib import Path

import click
import cv2
from threadpoolctl import threadpool_limits

import hangtag
from benchmarks.measure import Catalogue, cost_of, own_cache, photos_option, write_feed
from benchmarks.paper import PaperPipeline
from tests.support.helpers import HANGTAG

PAPER_PHOTOS = 16
BROAD = ["--shortcut", "broad"]


def paper_cpu_seconds(photos: list[bytes]) -> float:
    """For each photo, on one thread, warm and with no download: all in the paper's favour."""
    cv2.setNumThreads(1)
    pipeline = PaperPipeline()
    with threadpool_limits(1):
        pipeline(photos[0])
        started = time.process_time()
        for photo in photos:
            pipeline(photo)
    return (time.process_time() - started) / len(photos)


def priced(rows: list[dict[str, str | None]]) -> list[dict[str, str | None]]:
    """Each as a product of its own, so that all of them are learned from."""
    return [
        row
        | {"title": f"no{n} {row['title']}"}
        | {"brand": f"Brand {n % 50}", "country": "DE", "price": str(10 + n % 50 + n % 7)}
        for n, row in enumerate(rows)
    ]


@click.command()
@photos_option
@click.option("--count", default=300, show_default=True)
@click.option("--large", default=3000, show_default=True, help="0 leaves that case out.")
def main(photos: str, count: int, large: int) -> None:
    with tempfile.TemporaryDirectory() as name, Catalogue(photos) as shop:
        env = own_cache(folder := Path(name))
        paper = paper_cpu_seconds(shop.photos[:PAPER_PHOTOS])
        print(f"{'the paper':28} {paper * 1000:7.1f} CPU ms a product")
        titled = shop.rows(count, titles=True)
        cases = [
            ("photos alone", shop.rows(count), []),
            ("with titles", titled, []),
            ("the next day", titled, []),
            ("priced, starter book", priced(shop.rows(count, titles=True)), ["--book", "starter"]),
            ("priced, default book", priced(shop.rows(count, titles=True)), []),
            ("titles, --shortcut broad", shop.rows(count, titles=True), BROAD),
            *[(f"the same, {large:,}", shop.rows(large, titles=True), BROAD)] * bool(large),
        ]
        for number, (case, rows, flags) in enumerate(cases):
            feed, out = write_feed(folder / "feed.jsonl", rows), folder / str(number)
            cost = cost_of(HANGTAG, "run", feed, "--out", out, *flags, env=env)
            assert sum(record.status != "failed" for record in hangtag.results(out)) == len(rows)
            each = cost.cpu_seconds / len(rows)
            print(
                f"{case:28} {each * 1000:7.1f} CPU ms, {paper / each:5.1f} times less; "
                f"{len(rows) / cost.seconds:5.1f} products/s, {cost.peak_megabytes:.0f} MB",
                flush=True,
            )
        one = cost_of(HANGTAG, "run", shop.rows(1)[0]["image_url"], env=env)
        print(f"one photo {one.seconds:.2f} s, --help {cost_of(HANGTAG, '--help').seconds:.2f} s")


if __name__ == "__main__":
    main()
