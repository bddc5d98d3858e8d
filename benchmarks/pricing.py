"""`price fit`, `price quote` and `classify` on a large made-up table."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import at_each_size, cost_of, in_python
from benchmarks.offers import write_offers
from tests.support.helpers import HANGTAG

READING = """
import sys
from hangtag import prices
from hangtag.producer.feeds.reader import Reading
sum(1 for _ in prices.read_listed(sys.argv[1:], Reading(prices.QUOTE_NEEDS)))
"""
# Quotes are made as they are asked for, and none is.
READING_AND_LEARNING = "import sys, hangtag; hangtag.quote(sys.argv[1])"


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        offers, book = write_offers(Path(folder, "offers.csv"), count), Path(folder, "book")
        feed = write_offers(Path(folder, "feed.csv"), count, seed=1)
        for name, command in {
            "price fit": [HANGTAG, "price", "fit", offers, "--out", book],
            "price quote": [HANGTAG, "price", "quote", feed, "--book", book],
            "hangtag.quote": in_python("quote(given[0], book=given[1])", feed, book),
            "quote, starter": [HANGTAG, "price", "quote", feed, "--book", "starter"],
            "quote, default": [HANGTAG, "price", "quote", feed],
            "classify": [HANGTAG, "classify", feed],
            "hangtag.classify": in_python("classify(*given)", feed),
        }.items():
            cost = cost_of(*command)
            print(
                f"{count:9,} {name:17}{cost.seconds:6.1f} s "
                f"{count / cost.seconds:9,.0f} products/s {cost.peak_megabytes:6.0f} MB",
                flush=True,
            )
        reading, both = (
            cost_of(sys.executable, "-c", code, feed, env={"OPENBLAS_NUM_THREADS": "1"})
            for code in (READING, READING_AND_LEARNING)
        )
        print(
            f"{count:9,} reading and learning {both.seconds:.1f} s, {both.peak_megabytes:.0f} MB; "
            f"reading alone {reading.seconds:.1f} s"
        )
        print(f"the book has {book.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    at_each_size(measure)
