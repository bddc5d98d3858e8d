"""How long each page of `hangtag serve` takes: `python -m benchmarks.pages [--days 1]`."""

import re
import statistics
import subprocess
import tempfile
import time
from itertools import batched, cycle
from pathlib import Path

import click
import httpx
from msgspec.structs import replace

import hangtag
from benchmarks.history import DAYS, crawls, relabelled
from hangtag.market.catalogue import Catalogue
from hangtag.market.thumbnails import Thumbnails
from hangtag.shared.storage.part_writer import PART_RECORDS
from hangtag.shared.storage.results import Extras, ResultStore
from tests.support.helpers import EXAMPLES, HANGTAG

TRIES = 5  # each asks something new where {} stands, so that no cached answer serves it
PAGES = (
    "/",
    "/?shop=Shop+{n}",
    "/products",
    "/products?q=w{n}+jeans",
    "/products?sort=cheapest&page={n}",
    "/products/{product}",
    "/rivals?page={n}",
    "/changes",
    "/changes?since=2026-09-2{n}&until=2026-09-2{n}",
    "/changes?since=2026-09-0{n}",
    "/review?page={n}",
    "/review?queue=matches&page={n}",
    "/jobs",
)


def build(folder: Path, count: int, days: int) -> None:
    """The examples' records, relabelled. Each product has a thumbnail of its own."""
    examples = [r for r in hangtag.run(EXAMPLES / "feed.csv", out=folder / "examples") if r.price]
    previews = Thumbnails(Catalogue.open(str(folder / "examples"))).get(range(len(examples)))
    store, seen, models = ResultStore(str(folder / "results"), True), set(), cycle(examples)
    for rows in crawls(folder, count // days, days):
        for part in batched(rows, PART_RECORDS, strict=False):
            kept = []
            for row in part:
                preview = previews[int(row["id"]) % len(previews)]
                own = replace(preview, jpeg=preview.jpeg + row["id"].encode())
                extras = None if row["id"] in seen else Extras(own)
                kept.append((relabelled(next(models), row), extras))
                seen.add(row["id"])
            store.write(kept)
    Catalogue.open(store.location)


def measure(location: Path) -> None:
    command = [HANGTAG, "serve", location, "--port", "0", "--no-photos", "--book", "starter"]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            client = httpx.Client(base_url=url, timeout=None, trust_env=False)
            found = client.get("/v1/products?sort=dearest&limit=9").json()
            print(f"ready after {time.perf_counter() - started:.1f} s")
            client.get("/v1/trend").raise_for_status()
            print(f"one shop compared with nine after {time.perf_counter() - started:.1f} s")
            for page in PAGES:
                paths = [page.format(n=n + 1, product=found[n]["product"]) for n in range(TRIES)]
                times = [client.get(path).raise_for_status().elapsed for path in paths]
                ms = [one.total_seconds() * 1000 for one in times]
                print(f"  {page:50}median {statistics.median(ms):5.0f} ms, worst {max(ms):5.0f}")
            peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            print(f"the server's peak: {int(peak[1]) / 1000:,.0f} MB")
        finally:
            server.terminate()


@click.command()
@click.option("--count", default=1_000_000, show_default=True, help="Stored offers.")
@click.option("--days", default=DAYS, show_default=True, help="Crawls that they are spread over.")
@click.option("--keep", type=Path, help="A folder that keeps the location for the next time.")
def main(count: int, days: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        if not ((folder := keep or Path(name)) / "results").exists():
            build(folder, count, days)
        measure(folder / "results")


if __name__ == "__main__":
    main()
