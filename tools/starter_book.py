"""Refits the shipped price book: `python -m tools.starter_book DATA`. See docs/pricing.md."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from hangtag.prices import FIT_NEEDS
from hangtag.pricing.book import STARTER
from hangtag.pricing.fitting.assessment import assessed_book
from hangtag.pricing.fitting.books import BookFit
from hangtag.pricing.fitting.offers import gather
from hangtag.producer.feeds.reader import Feed, Reading, opener
from hangtag.shared.countries import currency_of
from hangtag.shared.records import Product
from hangtag.text.brands import Brands, split_line
from tools.starter_holdout import FEWEST, Errors, as_widenings, errors_of, groups, narrowest

MIN_PRODUCTS = 5  # a rarer word would give single offers away
MIN_BRAND_OFFERS = 3  # and so would a smaller brand
TODAY = date(2026, 8, 1)  # the newest source's month
# Round figures for consumer prices since each currency's oldest source, not an official index.
YEARLY_INFLATION = {"INR": 0.05, "GBP": 0.035, "EUR": 0.025, "USD": 0.03}
US = {"country": "US", "currency": "USD"}
# A product of no known brand is priced like these.
HIGH_STREET = frozenset(
    "alcott asos bershka boohooman burtonmenswear hm jackjones livostyle newlook orsay pullbear "
    "riverisland stradivarius topman topshop weekday zara".split()
)
# Each source, and what its rows leave unsaid.
SOURCES = {
    "offers/luxury.csv": {"shop": "Net-a-Porter"},
    "offers/sportswear.csv": {"shop": "Nike"},
    "offers/india.csv": {"shop": "Myntra"},
    "offers/highstreet.csv": {},
    "offers/chains.csv": {},
    "photos/boutique/labels.csv": US | {"shop": "Livostyle", "date": "2026-01"},
    "history.csv.gz": {},
    "feeds/hm_us.csv": US | {"shop": "H&M"},
    "feeds/zara_us.csv": US | {"shop": "Zara"},
    "feeds/scrapy_orsay_de.jl": {"country": "DE", "shop": "Orsay"},
    "feeds/scrapy_alcott_eu.json": {"shop": "Alcott"},
    "feeds/scrapy_drykorn_de.json": {"shop": "Drykorn"},
    "feeds/scrapy_woolrich_us.jl": US | {"shop": "Woolrich"},
}


def offers_in(data: Path, source: str, split: str) -> Iterator[Product]:
    path = data / source
    reading = Reading(FIT_NEEDS, defaults=SOURCES[source], base=str(path.parent))
    reading.cents = "alcott" in source  # that crawl wrote some of its prices so
    for product, row in Feed(path.name, "", reading, opener(path)).with_rows():
        if row.get("split", "train") != split:
            continue
        if source == "offers/highstreet.csv":
            own_shop = product.brand == "H&M" or product.country == "US"
            product = replace(product, shop=product.brand if own_shop else "ASOS")
        if source == "history.csv.gz":
            product = replace(product, id=product.url or product.id)
        # Tables number their rows, so ids would collide between two sources of one shop.
        yield replace(product, id=f"{source} {row.get('group') or product.id}")


def read_sources(data: Path, split: str = "train") -> list[Product]:
    """A product that was crawled daily is taken as it was last seen."""
    newest = {}
    for source in SOURCES:
        for number, product in enumerate(offers_in(data, source, split)):
            key = product.id if source == "history.csv.gz" else (source, number)
            if key not in newest or (product.date or "") >= (newest[key].date or ""):
                newest[key] = product
    return list(newest.values())


def at_todays_level(product: Product) -> Product:
    currency = product.currency or currency_of(product.country, product.date)
    years = max(0, (TODAY - date.fromisoformat(product.date)).days / 365) if product.date else 0
    factor = math.pow(1 + YEARLY_INFLATION.get(currency or "", 0), years)
    price, original = (one and one * factor for one in (product.price, product.original_price))
    return replace(product, price=price, original_price=original)


def fitted(products: Sequence[Product]) -> BookFit:
    sizes = Counter(split_line(product.brand)[0] for product in products if product.brand)
    kept = (p for p in products if not p.brand or sizes[split_line(p.brand)[0]] >= MIN_BRAND_OFFERS)
    return BookFit(gather(((at_todays_level(p), []) for p in kept), Brands()), {}, MIN_PRODUCTS)


def hold_out(data: Path) -> tuple[dict[str, Errors], dict[str, Errors]]:
    """By group, the errors on its training offers, and on its dev offers if it has any."""
    train, dev = read_sources(data), read_sources(data, "dev")
    found: tuple[dict[str, Errors], dict[str, Errors]] = {}, {}
    for name, is_held in groups(train):
        if sum(map(is_held, train)) >= FEWEST:
            book = fitted([p for p in train if not is_held(p)]).book({}, {}, HIGH_STREET)
            for errors, products in zip(found, (train, dev), strict=True):
                if len(held := list(filter(is_held, products))) >= FEWEST:
                    errors[name] = errors_of(replace(book, inflated=True), held)
    return found


def report(title: str, held_out: dict[str, Errors], widenings: np.ndarray) -> None:
    print(f"{title:20} offers  median error  coverage  alarms  high/low")
    for name, errors in held_out.items():
        covered, widths = errors.covered(widenings), errors.intervals(widenings).sum(axis=1)
        print(
            f"{name:20} {len(covered):6} {np.median(np.abs(np.expm1(-errors.logs))):13.2f} "
            f"{covered.mean():9.2f} {(errors.near & ~covered).mean():7.2f} "
            f"{np.exp(np.median(widths)):9.1f}"
        )


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    train, dev = hold_out(data)
    report("Held out, train", train, widenings := narrowest(train))
    report("Held out, dev", dev, widenings)
    book, _ = assessed_book(fitted(read_sources(data)), as_widenings(widenings), HIGH_STREET)
    print(book.widenings)
    replace(book, inflated=True).save(STARTER.resolve())


if __name__ == "__main__":
    main()
