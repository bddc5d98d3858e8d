"""A made-up market whose true prices are known."""

import random

BRANDS = {"H&M": 1, "Maison": 10} | {f"Label {n}": 1.5 + n / 4 for n in range(10)}
GARMENTS = {"T-shirt": 10, "jeans": 30, "coat": 80}
WORDS = {"cotton": 1, "linen": 1.2, "cashmere": 3}


def market(count, seed=0, noise=0.15, **fields):
    rng = random.Random(seed)
    for number in range(count):
        brand, garment, word = (rng.choice(list(table)) for table in (BRANDS, GARMENTS, WORDS))
        price = BRANDS[brand] * GARMENTS[garment] * WORDS[word] * rng.lognormvariate(0, noise)
        yield {
            "id": f"{seed}-{number}",
            "title": f"{word} {garment} no{seed}x{number}",
            "brand": brand,
            "country": "DE",
            "currency": "EUR",
            "price": round(price, 2),
        } | fields
