"""Refits the shipped price book: `python -m tools.starter_book DATA`. See docs/pricing.md."""

import sys
from collections.abc import Iterator
from pathlib import Path

from hangtag.prices import FIT_NEEDS
from hangtag.pricing.book import STARTER
from hangtag.pricing.fit import Fitter
from hangtag.pricing.offers import gather
from hangtag.producer.feeds.reader import Feed, Reading, opener
from hangtag.shared.records import Product
from hangtag.text.words import brand_key

MIN_PRODUCTS = 5  # a rarer word would give single offers away
US = {"country": "US", "currency": "USD"}
HIGH_STREET = (
    "Alcott, ASOS Design, Bershka, boohooMAN, Burton Menswear, H&M, Jack & Jones, New Look, Orsay, "
    "Pull&Bear, River Island, Topman, Weekday, Zara"
)
# Each source, and what its rows leave unsaid.
SOURCES = {
    "offers/luxury.csv": {},
    "offers/sportswear.csv": {},
    "offers/india.csv": {},
    "offers/highstreet.csv": {},
    "feeds/hm_us.csv": US | {"brand": "H&M"},
    "feeds/zara_us.csv": US,
    "feeds/scrapy_orsay_de.jl": {"country": "DE"},
    "feeds/scrapy_alcott_eu.json": {},
    "feeds/scrapy_drykorn_de.json": {},
    "feeds/scrapy_woolrich_us.jl": US | {"brand": "Woolrich"},
    "feeds/google-merchant-feed.xml": US,
    "feeds/shopify_export_apparel.csv": US,
}


def offers_in(path: Path, defaults: dict[str, str]) -> Iterator[Product]:
    reading = Reading(FIT_NEEDS, defaults=defaults, base=str(path.parent))
    feed = Feed(path.name, "", reading, opener(path))
    for product, row in feed.with_rows():
        # That crawl wrote some prices in cents, and those have no comma.
        in_cents = "alcott" in path.name and "," not in feed.cells(row).get("price", "")
        if row.get("split", "train") == "train" and not in_cents:
            yield product


if __name__ == "__main__":
    products = []
    for name, defaults in SOURCES.items():
        found = list(offers_in(Path(sys.argv[1], name), defaults))
        print(f"{len(found):6} {name}")
        products += found
    offers = gather((product, []) for product in products)
    high_street = set(map(brand_key, HIGH_STREET.split(","))) & {i.brand for i in offers.items}
    book, _ = Fitter(offers, {}, MIN_PRODUCTS).fit(high_street)
    book.save(STARTER.resolve())
