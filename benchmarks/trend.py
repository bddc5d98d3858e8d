"""Whether a book's trend helps: `python -m benchmarks.trend CRAWLS --from 2026-08-01`."""

import tempfile
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

import hangtag
from hangtag.prices import FIT_NEEDS, read_listed
from hangtag.pricing.book import PriceBook
from hangtag.pricing.fitting.offers import listed_price
from hangtag.pricing.pricer import Pricer
from hangtag.producer.feeds.reader import Reading


@click.command()
@click.argument("crawls", type=click.Path(exists=True))
@click.option("--from", "start", required=True, help="The first day that is held out.")
def main(crawls: str, start: str) -> None:
    offers = list(read_listed([crawls], Reading(FIT_NEEDS)))
    earlier = [offer for offer in offers if offer.date < start]
    later = {(offer.shop, offer.url): offer for offer in offers if offer.date >= start}
    seen = {(offer.shop, offer.url) for offer in earlier}
    for selling in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            hangtag.fit_book(earlier, out=(path := Path(folder, "book")), selling_prices=selling)
            book = PriceBook.load(path)
        timeless = {term: w for term, w in book.weights.items() if not term.startswith("trend|")}
        print(f"{'selling' if selling else 'list'} prices, trend {book.weights.get('trend|')}")
        for name, one in {"with": book, "without": replace(book, weights=timeless)}.items():
            pricer = Pricer(one)
            for kind, is_seen in (("seen", True), ("new", False)):
                pairs = [
                    (listed_price(offer, selling), pricer.quote(offer))
                    for key, offer in later.items()
                    if (key in seen) == is_seen and listed_price(offer)
                ]
                error = np.median([abs(price.amount / truth - 1) for truth, price in pairs])
                covered = np.mean([price.low <= truth <= price.high for truth, price in pairs])
                print(
                    f"  {name:8} {len(pairs):5,} {kind:5} products: "
                    f"median error {error:.3f}, coverage {covered:.2f}"
                )


if __name__ == "__main__":
    main()
