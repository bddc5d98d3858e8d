"""Made-up offers at any scale: many brands, a long tail of words, and a crawler's columns."""

import csv
import random
from itertools import accumulate
from pathlib import Path

from hangtag.shared.taxonomy import SUPERCLASS_OF

MARKETS = {"DE": "EUR", "FR": "EUR", "GB": "GBP", "US": "USD", "SE": "SEK"}
BRANDS, WORDS = 2000, 20_000
COLUMNS = "id image_url title brand country date price currency".split()


def write_offers(path: Path, count: int, seed: int = 0) -> Path:
    """Shop by shop, as crawls come. Prices follow brand, garment and words, with noise."""
    truth, rng = random.Random(-1), random.Random(seed)
    words = {f"w{n:x}": truth.lognormvariate(0, 0.1) for n in range(WORDS)}
    garments = {name.replace("-", " "): truth.uniform(15, 120) for name in SUPERCLASS_OF}
    levels = [truth.lognormvariate(0, 0.8) for _ in range(BRANDS)]
    vocabulary, zipf = list(words), list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
    nouns = list(garments)
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for number in range(count):
            if number % 500 == 0:
                brand, (country, currency) = rng.randrange(BRANDS), rng.choice([*MARKETS.items()])
                day = f"2026-{rng.randint(1, 12):02}-15"
            title, garment = rng.choices(vocabulary, cum_weights=zipf, k=4), rng.choice(nouns)
            price = levels[brand] * garments[garment] * rng.lognormvariate(0, 0.2)
            price *= words[title[0]] * words[title[1]] * (11 if currency == "SEK" else 1)
            url = f"https://cdn{brand}.shop.example/images/{seed}/{number}.jpg?width=1200"
            row = url, f"{' '.join(title)} {garment}", f"Brand {brand}", country, day
            writer.writerow((number, *row, f"{int(price)}.99", currency))
    return path
