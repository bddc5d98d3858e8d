"""What a month of daily crawls costs each command: `python -m benchmarks.history [--s3]`."""

import csv
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, timedelta
from itertools import batched, cycle
from pathlib import Path

import click
from msgspec.structs import replace

import hangtag
from benchmarks.measure import Cost, cost_of, in_python
from benchmarks.offers import write_offers
from hangtag.shared.records import Record, timestamp
from hangtag.shared.storage.part_writer import PART_RECORDS
from hangtag.shared.storage.results import ResultStore
from tests.support.helpers import EXAMPLES, HANGTAG
from tools.servers import Minio

DAYS, SHOPS = 30, 10
REPLACED, REPRICED = 0.01, 0.03  # of the products, each day


def crawls(folder: Path, count: int, days: int = DAYS) -> Iterator[list[dict[str, str]]]:
    with open(write_offers(folder / "all.csv", round(count * (1 + days * REPLACED)))) as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["shop"] = f"Shop {int(row['brand'].split()[1]) % SHOPS}"
    dice = random.Random(0)
    dice.shuffle(rows)
    listed, spare = rows[:count], rows[count:]
    for day in range(days):
        for place in dice.sample(range(count), int(count * REPLACED)):
            listed[place] = spare.pop()
        for row in dice.sample(listed, int(count * REPRICED)):
            row["price"] = f"{float(row['price']) * dice.choice([0.7, 0.8, 1.25]):.2f}"
        for row in listed:
            row["date"] = str(date(2026, 9, 1) + timedelta(day))
        yield sorted(listed, key=lambda row: int(row["id"]))


def write_feed(path: Path, rows: list[dict[str, str]]) -> Path:
    with open(path, "w", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(rows)
    return path


def relabelled(record: Record, row: dict[str, str]) -> Record:
    return replace(
        record,
        **{name: row[name] for name in row.keys() - {"price", "currency"}},
        listed_price=float(row["price"]),
        listed_currency=row["currency"],
        processed_at=timestamp(),
    )


def show(name: str, cost: Cost, more: str = "") -> Cost:
    print(f"  {name:32}{cost.seconds:7.1f} s {cost.peak_megabytes:6.0f} MB  {more}", flush=True)
    return cost


def measure(count: int, root: str, folder: Path, released: str | None) -> None:
    """Days 1, 2 and 30 are real runs. The days between are the examples' records, relabelled."""
    print(f"{DAYS} days of {count:,} products in {root}")
    location, one = f"{root}/{count}", folder / "one.csv"
    examples = cycle(record for record in hangtag.run(EXAMPLES / "feed.csv") if record.price)
    store, costs = ResultStore(location, write=True), {}
    for day, rows in enumerate(crawls(folder, count), 1):
        if day == DAYS:
            show("taking in 27 days", cost_of(HANGTAG, "changes", location))
        if day in (1, 2, DAYS):
            feed = write_feed(folder / "feed.csv", rows)
            costs[day] = cost = cost_of(HANGTAG, "run", feed, "--no-photos", "--out", location)
            show(f"run --no-photos, day {day}", cost, f"{count / cost.seconds:,.0f} products/s")
            continue
        for part in batched(rows, PART_RECORDS, strict=False):
            store.write([(relabelled(next(examples), row), None) for row in part])
    print(f"  day {DAYS} over day 2: {costs[DAYS].seconds / costs[2].seconds:.2f}")

    write_feed(one, [rows[0] | {"id": "one", "image_url": str(EXAMPLES / "images/jeans.jpg")}])
    for flags in ([], ["--no-photos"]):
        empty = cost_of(HANGTAG, "run", one, *flags, "--out", f"{root}/empty{count}{len(flags)}")
        cost = cost_of(HANGTAG, "run", one, *flags, "--out", location)
        ratio = f"{cost.seconds / empty.seconds:.2f} times an empty location's"
        show(f"one product {' '.join(flags)}", cost, ratio)
    export = ["results", location, "--out", folder / "all.parquet"]
    for name, arguments in {
        "changes": ["changes", location],
        "changes, the whole month": ["changes", location, "--since", "2026-09-01"],
        "report": ["report", location, "--out", folder / "report.html"],
        "report --cards 0": ["report", location, "--cards", 0, "--out", folder / "report.html"],
        "results --current": ["results", location, "--current"],
        "results --history": ["results", location, "--history", rows[0]["id"]],
        "results --current, as CSV": ["results", location, "--current", "--out", folder / "a.csv"],
        "results, as CSV": ["results", location, "--out", folder / "all.csv"],
        "price fit": ["price", "fit", location, "--out", folder / "book.json"],
        "results, as Parquet": export,
    }.items():
        cost = show(name, cost_of(HANGTAG, *arguments))
    if released:
        before = cost_of(released, *export)
        show("the same, by --released", before, f"{before.seconds / cost.seconds:.1f} times")
    for name, call in {
        "hangtag.changes": "changes(*given)",
        "hangtag.results, current": "results(*given, current=True)",
        "hangtag.to_pandas, current": "to_pandas(hangtag.results(*given, current=True))",
    }.items():
        show(name, cost_of(*in_python(call, location)))


@click.command()
@click.option("--count", "counts", multiple=True, default=[30_000, 300_000], show_default=True)
@click.option("--s3", is_flag=True, help="In MinIO on localhost, not in a folder.")
@click.option("--released", metavar="COMMAND", help="An earlier hangtag, to compare exports with.")
def main(counts: tuple[int, ...], s3: bool, released: str | None) -> None:
    for count in counts:
        with ExitStack() as stack:
            root = folder = stack.enter_context(tempfile.TemporaryDirectory())
            if s3:
                minio = stack.enter_context(Minio())
                os.environ |= minio.env
                root = "s3://hangtag"
            measure(count, root, Path(folder), released)


if __name__ == "__main__":
    main()
