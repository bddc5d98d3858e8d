"""`price fit`, `price quote` and `classify` on a large made-up table."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import at_each_size, cost_of
from benchmarks.offers import write_offers
from tests.support.helpers import HANGTAG


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        offers, book = write_offers(Path(folder, "offers.csv"), count), Path(folder, "book")
        feed = write_offers(Path(folder, "feed.csv"), count, seed=1)
        for name, arguments in {
            "price fit": ["price", "fit", offers, "--out", book],
            "price quote": ["price", "quote", feed, "--book", book],
            "quote, starter": ["price", "quote", feed, "--book", "starter"],
            "quote, default": ["price", "quote", feed],
            "classify": ["classify", feed],
        }.items():
            cost = cost_of(HANGTAG, *arguments)
            print(
                f"{count:9,} {name:15}{cost.seconds:6.1f} s "
                f"{count / cost.seconds:9,.0f} products/s {cost.peak_megabytes:6.0f} MB",
                flush=True,
            )
        # Quotes are made as they are asked for, and none is.
        code = f"import hangtag; hangtag.quote({str(feed)!r})"
        cost = cost_of(sys.executable, "-c", code, env={"OPENBLAS_NUM_THREADS": "1"})
        print(f"{count:9,} reading and learning {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")
        print(f"the book has {book.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    at_each_size(measure)
