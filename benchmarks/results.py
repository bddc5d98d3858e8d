"""`results` and `report` on a large store: the examples' records, over and over."""

import tempfile
from itertools import cycle
from pathlib import Path

from msgspec.structs import replace

import hangtag
from benchmarks.measure import at_each_size, cost_of
from hangtag.shared.storage.results import PART_RECORDS, ResultStore
from tests.support.helpers import EXAMPLES, HANGTAG


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        records = hangtag.run(EXAMPLES / "feed.csv", out=Path(folder, "examples"))
        previews = ResultStore(f"{folder}/examples").previews()
        kept = cycle([(record, previews[record.job + record.offer]) for record in records])
        store, page = ResultStore(f"{folder}/large", write=True), Path(folder, "report.html")
        for start in range(0, count, PART_RECORDS):
            numbered = zip(range(start, start + PART_RECORDS), kept, strict=False)
            store.write([(replace(r, id=str(n)), None if start else p) for n, (r, p) in numbered])
        for name, arguments in {
            "results": ["results"],
            "results as CSV": ["results", "--format", "csv"],
            "report": ["report", "--out", page],
        }.items():
            cost = cost_of(HANGTAG, *arguments, store.location)
            print(f"{count:9,} {name:15}{cost.seconds:6.1f} s {cost.peak_megabytes:6.0f} MB")
        print(f"the page has {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    at_each_size(measure)
