"""Refits the shipped price book: `python -m hangtag.training.starter_book OFFERS`."""

import csv
import sys
from pathlib import Path

import msgspec
import numpy as np

from hangtag.pricing.book import STARTER
from hangtag.pricing.fit import Fitter, Offers, product_number
from hangtag.pricing.item import item_of
from hangtag.shared.records import Product

if __name__ == "__main__":
    items, prices, high_street = [], [], set()
    for table in sorted(Path(sys.argv[1]).glob("*.csv")):
        with open(table, newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if row["split"] == "train":
                    fields = ("id", "title", "brand", "country", "date", "currency")
                    items.append(item_of(Product(image_url="", **{f: row.get(f) for f in fields})))
                    prices.append(float(row["price"]))
                    if table.stem == "highstreet":
                        high_street.add(items[-1].brand)
    products = np.array([product_number(item, str(row)) for row, item in enumerate(items)])
    book = Fitter(Offers(items, np.array(prices), products), {}, min_products=5).book(high_street)
    STARTER.write_bytes(msgspec.json.encode(book))
