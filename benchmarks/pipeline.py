"""`hangtag run` beside the paper's pipeline, on the same 1200x1500 JPEGs."""

import tempfile
import time
from pathlib import Path

import click
import cv2
from threadpoolctl import threadpool_limits

import hangtag
from benchmarks.measure import cost_of, photos_option, write_photos
from benchmarks.paper import PaperPipeline
from hangtag.shared.settings import usable_cores
from tests.helpers import HANGTAG

PAPER_PHOTOS = 16


def paper_cpu_seconds(paths: list[Path]) -> float:
    """For each photo, on one thread and after a warm-up: both are in the paper's favour."""
    cv2.setNumThreads(1)
    pipeline = PaperPipeline()
    with threadpool_limits(1):
        pipeline(paths[0])
        started = time.process_time()
        for path in paths:
            pipeline(path)
    return (time.process_time() - started) / len(paths)


@click.command()
@photos_option
@click.option("--count", default=1000, show_default=True)
def main(photos: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        paths = write_photos(photos, Path(folder), count)
        cost_of(HANGTAG, "run", paths[0])  # the first use converts the classifier
        one = cost_of(HANGTAG, "run", paths[0])
        ours = cost_of(HANGTAG, "run", folder, "--out", out)
        assert sum(record.status != "failed" for record in hangtag.results(out)) == count
        paper = paper_cpu_seconds(paths[:: max(1, count // PAPER_PHOTOS)])
    each = ours.cpu_seconds / count
    print(f"paper's pipeline  {paper * 1000:7.1f} CPU ms a product")
    print(f"hangtag run       {each * 1000:7.1f} CPU ms a product, {paper / each:.1f} times less")
    print(f"                  {count / ours.seconds:7.1f} products/s")
    print(f"                  {ours.cpu_seconds / ours.seconds:7.2f} of {usable_cores()} cores")
    print(f"                  {ours.peak_megabytes:7.0f} MB at its peak")
    print(f"one photo         {one.seconds:7.2f} s")


if __name__ == "__main__":
    main()
