"""What a month of daily crawls costs each command: `python -m benchmarks.history [--s3]`."""

import csv
import os
import random
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple
from datetime import date, timedelta
from itertools import batched, cycle
from pathlib import Path
from statistics import median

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
ANY = re.compile(".*")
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


def in_turn(rounds: int, arguments: list[object], *runs: tuple[Path, str]) -> list[Cost]:
    """The median cost of each feed into its location, which is put back between the rounds.

    They take turns, as a shared machine's speed drifts by more than they differ.
    """
    costs: list[list[Cost]] = [[] for _ in runs]
    for left in reversed(range(rounds)):
        for (feed, location), found in zip(runs, costs, strict=True):
            blobs = ResultStore(location, write=True).blobs
            before = {entry.key for entry in blobs.entries(ANY)}
            found.append(cost_of(HANGTAG, "run", feed, *arguments, "--out", location))
            for key in {entry.key for entry in blobs.entries(ANY)} - before if left else ():
                blobs.delete(key)
    return [Cost(*map(median, zip(*map(astuple, one), strict=True))) for one in costs]


def measure(count: int, root: str, folder: Path, released: str | None, rounds: int) -> None:
    """Day 2 follows a real run, and day 30 the examples' records, relabelled for 29 days."""
    print(f"{DAYS} days of {count:,} products in {root}")
    young, location, one = f"{root}/young", f"{root}/old", folder / "one.csv"
    examples = cycle(record for record in hangtag.run(EXAMPLES / "feed.csv") if record.price)
    store, feeds = ResultStore(location, write=True), {}
    for day, rows in enumerate(crawls(folder, count), 1):
        if day in (1, 2, DAYS):
            feeds[day] = write_feed(folder / f"{day}.csv", rows)
        for part in batched(rows if day < DAYS else (), PART_RECORDS, strict=False):
            store.write([(relabelled(next(examples), row), None) for row in part])
    show(f"taking in {DAYS - 1} days", cost_of(HANGTAG, "changes", location))
    costs = in_turn(1, ["--no-photos"], (feeds[1], young))
    costs += in_turn(rounds, ["--no-photos"], (feeds[2], young), (feeds[DAYS], location))
    for day, cost in zip(feeds, costs, strict=True):
        show(f"run --no-photos, day {day}", cost, f"{count / cost.seconds:,.0f} products/s")
    print(f"  day {DAYS} over day 2: {costs[2].seconds / costs[1].seconds:.2f}")

    for flags in ([], ["--no-photos"]):
        new = {"id": f"one{len(flags)}", "image_url": str(EXAMPLES / "images/jeans.jpg")}
        write_feed(one, [rows[0] | new])
        empty, cost = in_turn(3, [*flags], (one, f"{root}/empty{len(flags)}"), (one, location))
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
@click.option("--rounds", default=3, show_default=True, help="Of days 2 and 30.")
def main(counts: tuple[int, ...], s3: bool, released: str | None, rounds: int) -> None:
    for count in counts:
        with ExitStack() as stack:
            root = folder = stack.enter_context(tempfile.TemporaryDirectory())
            if s3:
                minio = stack.enter_context(Minio())
                os.environ |= minio.env
                root = "s3://hangtag"
            measure(count, root, Path(folder), released, rounds)


if __name__ == "__main__":
    main()
