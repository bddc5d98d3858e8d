"""`python -m examples.market FOLDER`: four made-up shops, crawled weekly, as results in FOLDER."""

import random
import re
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import hangtag
from examples.market_photos import draw

CRAWLS = 6
OWN_PRODUCTS = 24  # of each shop's own label, in all
BRANDED_PRODUCTS = 26  # each is sold by one to three shops
MARKDOWNS = (0.15, 0.3, 0.4, 0.5)  # a step every second week


class Shop(NamedTuple):
    name: str
    label: str  # its own brand
    country: str
    currency: str
    level: float  # of its own label's prices
    markup: float  # on other brands' usual price, with the exchange rate
    on_sale: float  # the share of its products that get marked down
    zoom: float
    title: str


class Style(NamedTuple):
    shape: str
    patterns: str
    names: tuple[str, ...]
    price: float  # in euros, for a label of level 1
    gender: str | None = None


class Design(NamedTuple):
    brand: str
    name: str
    color: str
    style: Style
    pattern: str
    price: float
    gtin: str | None = None
    mpn: str | None = None


class Offer(NamedTuple):
    fields: dict[str, object]
    prices: list[tuple[float, float] | None]  # at each crawl, the selling and the list price


SHOPS = (
    Shop("Northside", "Northside", "DE", "EUR", 1.0, 1.0, 0.3, 1.0, "{name} - {color}"),
    Shop("Harbour & Co", "Harbour", "GB", "GBP", 1.1, 0.9, 0.25, 0.92, "{name} in {lower}"),
    Shop("Pennywell", "Pennywell", "DE", "EUR", 0.55, 0.9, 0.5, 1.05, "{name}, {color}"),
    Shop("Maison Orle", "Orle", "DE", "EUR", 2.3, 1.1, 0.15, 0.86, "{name} ({lower})"),
)
BRANDS = {"Fellwalk": 1.7, "Juno Vale": 2.4, "Tarn & Tide": 1.3, "Okapa": 0.9, "Sorrelli": 3.6}
MODELS = """Ridgeline Alder Marlow Tove Isla Corrie Bracken Lido Sable Wren Harlow Nevis Cove Elba
Skerry Linden Porto Arden Fallow Mistral Juniper Calder Romy Tamar Brae Solent""".split()
STYLES = (
    Style("t-shirt", "plain plain striped", ("Organic cotton T-shirt", "Crew-neck T-shirt"), 19),
    Style("t-shirt", "plain striped", ("Heavyweight T-shirt", "Relaxed-fit T-shirt"), 24, "men"),
    Style("long sleeve", "striped plain", ("Long-sleeve T-shirt", "Long-sleeve jersey top"), 32),
    Style("long sleeve", "ribbed", ("Merino crew-neck jumper", "Cotton knit jumper"), 62),
    Style("shirt", "checked", ("Flannel shirt", "Brushed cotton shirt"), 45, "men"),
    Style("shirt", "plain", ("Linen shirt", "Utility shirt"), 49),
    Style("hoodie", "plain", ("Fleece pullover hoodie", "Oversized hoodie"), 52),
    Style("jeans", "denim", ("Straight-leg jeans", "Slim-fit jeans", "Selvedge jeans"), 64),
    Style("shorts", "plain", ("Chino shorts", "Cotton twill shorts"), 34, "men"),
    Style("puffer", "plain", ("Down puffer jacket", "Recycled puffer jacket"), 129),
    Style("sundress", "floral dotted plain", ("Strappy sundress", "Cotton sundress"), 55, "women"),
    Style(
        "skirt", "plain plain dotted", ("Pleated midi skirt", "Satin pleated skirt"), 48, "women"
    ),
)
COLORS = {
    "Black": "26262a",
    "Navy": "22305a",
    "Grey": "9a9ca1",
    "Cream": "e9dfc8",
    "Red": "c4262e",
    "Burgundy": "6e1f30",
    "Pink": "e7a3b4",
    "Rust": "b5552b",
    "Mustard": "e2b22c",
    "Olive": "6b7040",
    "Green": "2f7048",
    "Teal": "1f7078",
    "Sky blue": "8db8de",
    "Lilac": "ae98cc",
    "Camel": "b98d5c",
}
DENIM = {"Indigo": "27385e", "Mid blue": "3f6496", "Light blue": "7d9cc2", "Washed black": "303034"}
PATTERN_WORDS = {
    "striped": "Striped",
    "checked": "Checked",
    "dotted": "Polka-dot",
    "floral": "Floral",
}
# What a crawler may get in place of a photo. None is a file that is not there.
BAD_PHOTOS = (None, b"<!doctype html><title>Not found</title>", b"sold out", None)


def gtin_of(number: int) -> str:
    """With the prefix 952, which GS1 keeps for examples."""
    digits = f"952{number:09}"
    return digits + str(-sum(int(d) * (3 if n % 2 else 1) for n, d in enumerate(digits)) % 10)


def design_of(rng: random.Random, brand: str, level: float, style: Style, model: str) -> Design:
    pattern, name = rng.choice(style.patterns.split()), rng.choice(style.names)
    if words := f"{model} {PATTERN_WORDS.get(pattern, '')}".strip():
        name = f"{words.capitalize()} {name[0].lower()}{name[1:]}"
    color = rng.choice([*(DENIM if pattern == "denim" else COLORS)])
    price = style.price * level * rng.lognormvariate(0, 0.14)
    return Design(brand, name, color, style, pattern, price)


def ranges(rng: random.Random) -> Iterator[tuple[Shop, Design]]:
    for shop in SHOPS:
        designs: dict[tuple[str, str], Design] = {}
        while len(designs) < OWN_PRODUCTS:
            one = design_of(rng, shop.label, shop.level, STYLES[len(designs) % len(STYLES)], "")
            designs[one.name, one.color] = one
        yield from ((shop, design) for design in designs.values())
    for number, model in enumerate(MODELS[:BRANDED_PRODUCTS]):
        brand, level = [*BRANDS.items()][number % len(BRANDS)]
        design = design_of(rng, brand, level, STYLES[number % len(STYLES)], model)
        if number % 3:  # the rest can only be matched by their titles
            design = design._replace(
                gtin=gtin_of(number), mpn=f"{model[:3].upper()}-{4100 + number}"
            )
        for shop in rng.sample(SHOPS, rng.choice([1, 2, 2, 3])):
            markup = shop.markup * rng.uniform(0.94, 1.06)
            yield shop, design._replace(price=design.price * markup)


def price_point(amount: float) -> float:
    step = 1 if amount < 40 else 5
    return max(1, round(amount / step)) * step - 0.01


def prices_of(rng: random.Random, shop: Shop, usual: float) -> list[tuple[float, float] | None]:
    def week_if(chance: float, first: int = 1) -> int:
        return rng.randrange(first, CRAWLS) if rng.random() < chance else CRAWLS

    sale, rise, absent = week_if(shop.on_sale, -2), week_if(0.12), week_if(0.06)
    arrives = week_if(0.16) % CRAWLS
    leaves = CRAWLS if arrives else week_if(0.12)
    prices: list[tuple[float, float] | None] = []
    for week in range(CRAWLS):
        listed = price_point(usual * (1.1 if week >= rise and sale == CRAWLS else 1))
        selling = (
            price_point(listed * (1 - MARKDOWNS[(week - sale) // 2])) if week >= sale else listed
        )
        prices.append((selling, listed) if arrives <= week < leaves and week != absent else None)
    return prices


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def offers_in(photos: Path) -> list[Offer]:
    """Also draws their photos."""
    rng, offers = random.Random(20), []
    for number, (shop, design) in enumerate(ranges(rng)):
        id, style = f"{shop.name[0]}{10400 + 7 * number}", design.style
        photo = photos / f"{id}.jpg"
        shown = style.shape, design.pattern
        if number % 31 == 14:  # the shop has put up another product's photo
            shown = (
                ("hoodie", "plain") if style.shape in ("jeans", "shorts") else ("shorts", "plain")
            )
        if number % 37 != 9:
            draw(photo, *shown, (COLORS | DENIM)[design.color], shop.zoom)
        elif content := BAD_PHOTOS[number // 37 % len(BAD_PHOTOS)]:
            photo.write_bytes(content)
        title = shop.title.format(name=design.name, color=design.color, lower=design.color.lower())
        fields = {
            "id": id,
            "shop": shop.name,
            "country": shop.country,
            "currency": shop.currency,
            "title": title,
            "brand": design.brand,
            "gender": style.gender,
            "gtin": design.gtin,
            "mpn": design.mpn,
            "image_url": photo.name,
            "url": f"https://{slug(shop.name)}.example/products/{slug(title)}-{id.lower()}",
        }
        offers.append(Offer(fields, prices_of(rng, shop, design.price)))
    return offers


def crawl(offers: list[Offer], week: int, day: date) -> Iterator[dict[str, object]]:
    for fields, prices in offers:
        if seen := prices[week]:
            selling, listed = (round(amount, 2) for amount in seen)
            before = listed if listed > selling else None
            yield fields | {"date": day.isoformat(), "price": selling, "original_price": before}


def make_market(folder: Path) -> None:
    (photos := folder.absolute() / "_photos").mkdir(parents=True, exist_ok=True)
    print("Drawing the photos of a made-up market", file=sys.stderr)
    offers, today = offers_in(photos), datetime.now(UTC).date()
    for week in range(CRAWLS):
        day = today - timedelta(weeks=CRAWLS - 1 - week)
        # Without `base`, a path in a row with a `url` would be looked for on the shop's site.
        records = hangtag.run(crawl(offers, week, day), out=folder, job=f"crawl-{day}", base=photos)
        print(f"Crawl of {day}: {len(records)} products", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m examples.market FOLDER")
    make_market(Path(sys.argv[1]))
