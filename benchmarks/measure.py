"""What the benchmarks share: shop-sized photos, and the cost of a whole command."""

import json
import os
import random
import secrets
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import click
from PIL import Image, ImageOps

from hangtag.engines.loading import load_engines
from hangtag.producer.feeds.inputs import read_inputs
from hangtag.producer.feeds.reader import Reading
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings
from tests.support.helpers import EXAMPLES, encoded
from tests.support.shop import Shop

SIZE = (1200, 1500)
DISTINCT = 500
SIZES = (100_000, 1_000_000)

photos_option = click.option(
    "--photos",
    type=click.Path(exists=True),
    default=str(EXAMPLES / "feed.csv"),
    help="A folder of your own photos, or a feed of them with titles.  [default: the examples]",
)


def products_in(source: str, most: int) -> list[Product]:
    products = list(read_inputs([source], Reading(), Settings.load()))
    return random.Random(0).sample(products, min(most, len(products)))


class Catalogue(Shop):
    """Serves the photos as JPEGs of SIZE, in as many distinct copies as are asked for."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.products, self.requests = products_in(source, DISTINCT), deque(maxlen=0)
        self.photos = []
        for number, product in enumerate(self.products):
            photo = ImageOps.pad(Image.open(product.image_url).convert("RGB"), SIZE, color="white")
            self.photos.append(encoded(photo, "JPEG", quality=90).read())
            self.files[f"{number}.jpg"] = self.photos[-1]

    def rows(self, count: int, titles: bool = False) -> list[dict[str, str | None]]:
        """No cache has met any of them."""
        edition = secrets.token_hex(4)
        return [
            {
                "image_url": f"{self.url}/{number % len(self.products)}.jpg?copy={edition}{number}",
                "title": product.title if titles else None,
            }
            for number, product in enumerate(islice(cycle(self.products), count))
        ]


def write_feed(path: Path, rows: list[dict[str, str | None]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def own_cache(folder: Path) -> dict[str, str]:
    """Variables for a cache that has the models and nothing else."""
    settings = Settings.load()
    load_engines(settings).close()
    (cache := folder / "cache").mkdir()
    for path in settings.cache_folder.iterdir():
        if not path.name.startswith("vision."):
            (cache / path.name).symlink_to(path)
    return {"HANGTAG_CACHE": str(cache), "HANGTAG_ALLOW_HOSTS": "127.0.0.1"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def cost_of(*command: object, env: dict[str, str] | None = None) -> Cost:
    """From start to exit, so imports and loading models count."""
    meter = [sys.executable, "-P", Path(__file__).with_name("meter.py"), *map(str, command)]
    return Cost(*map(float, subprocess.check_output(meter, env=os.environ | (env or {})).split()))


def in_python(call: str, *arguments: object) -> list[object]:
    """The command for `hangtag.CALL`, to its last row. The call finds `arguments` in `given`."""
    code = f"import sys, hangtag; given = sys.argv[1:]; sum(1 for _ in hangtag.{call})"
    return [sys.executable, "-c", code, *arguments]


def at_each_size(measure: Callable[[int], None]) -> None:
    @click.command()
    @click.option("--count", "counts", multiple=True, default=SIZES, show_default=True)
    def main(counts: tuple[int, ...]) -> None:
        for count in counts:
            measure(count)

    main()
