"""`compare` and `similar` on a made-up market with photos: `python -m benchmarks.compare`."""

import csv
import tempfile
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import hangtag
from benchmarks.measure import at_each_size, cost_of, in_python
from benchmarks.offers import write_offers
from hangtag.pipeline.text_only import garment_named
from hangtag.shared.embeddings import SIZE
from hangtag.shared.storage.part_writer import PART_RECORDS
from hangtag.shared.storage.results import Extras, Kept, ResultStore
from hangtag.text.lexicon import category_in
from tests.support.helpers import HANGTAG, IMAGES

MINE, SHOPS = 10_000, 10
STYLES = 2000  # photos cluster around so many, so that each product has look-alikes


def stored(offers: Path, count: int) -> Iterator[Kept]:
    """A real record, relabelled. Every other product of ours is also at another shop."""
    (record,), rng = hangtag.run(IMAGES / "jeans.jpg"), np.random.default_rng(0)
    styles = rng.normal(0, 30, (STYLES, SIZE))
    with open(offers) as file:
        for number, row in enumerate(csv.DictReader(file)):
            named = category_in(row["title"].split(), None)
            known = {name: row[name] for name in ("id", "image_url", "title", "brand", "country")}
            one = replace(
                record,
                **known,
                garments=[garment_named(named.superclass, named.subclass)],
                listed_price=float(row["price"]),
                listed_currency=row["currency"],
            )
            vector = (styles[number % STYLES] + rng.normal(0, 25, SIZE)).clip(-127, 127)
            extras = Extras(embedding=vector.astype(np.int8).tobytes())
            is_mine = number % (count // MINE) == 0
            if is_mine:
                yield replace(one, shop="Mine"), extras
            if not is_mine or number // (count // MINE) % 2:
                yield replace(one, shop=f"Shop {number % SHOPS}"), extras


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        store = ResultStore(location := f"{name}/results", write=True)
        offers = write_offers(Path(name, "offers.csv"), count)
        for part in batched(stored(offers, count), PART_RECORDS, strict=False):
            store.write(part)
        compare = [HANGTAG, "compare", location, "--shop", "Mine"]
        print(f"{MINE:,} products against {count:,}")
        for case, command in {
            "making the catalogue": [HANGTAG, "changes", location],
            "compare": compare,
            "compare, as Excel": [*compare, "--out", f"{name}/rivals.xlsx"],
            "compare --by shop": [*compare, "--by", "shop"],
            "hangtag.compare": in_python("compare(*given)", location, "Mine"),
            "similar": [HANGTAG, "similar", IMAGES / "jeans.jpg", location],
        }.items():
            cost = cost_of(*command)
            print(f"  {case:24}{cost.seconds:7.1f} s {cost.peak_megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    at_each_size(measure)
