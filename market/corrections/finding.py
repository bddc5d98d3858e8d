"""Finds the stored products that the rows of a table name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from hangtag.market.catalogue import Catalogue, fetch
from hangtag.market.corrections.overlay import CorrectedRows
from hangtag.market.snapshots import LATEST, POSITION
from hangtag.shared.errors import HangtagError
from hangtag.shared.pages import canonical_page
from hangtag.shared.records import digest

NAMING = ("id", "url", "image_url")  # the first that a row has counts
EDITABLE = ("subclass", "superclass", "zone", "category", "color", "color_family")
SHOPS_LISTED = 5  # in a message
# A spreadsheet drops leading zeros, and may add decimals or group digits.
SPREADSHEET_NUMBER = re.compile(r"(\d+|\d{1,3}([,. \xa0\u202f']\d{3})+)([.,]00?)?")
SIGHTINGS = f"""
select product_key, photo_key, image_url, id, shop, country, url, {", ".join(EDITABLE)},
    max(day) as day, (max({LATEST}) & {POSITION})::bigint as position,
    epoch_ms(min(processed_at)) as first, epoch_ms(max(processed_at)) as last
from offers
where ltrim(lower(id), '0') in (from names) or url in (from names) or image_url in (from names)
group by all order by max({LATEST})"""

type Name = Mapping[str, str | None]  # has any of NAMING, `shop` and `country`
type Cells = dict[str, Any]


@dataclass
class Photo:
    """One of a product's, with each reading of it that is stored, the newest last."""

    readings: list[Cells] = field(default_factory=list)
    shown: Cells = field(default_factory=dict)  # the newest, as corrected

    def __getitem__(self, column: str) -> Any:
        return self.readings[-1][column]


def loose(id: str) -> str:
    return id.lower().lstrip("0")


def folded(text: str | None) -> str:
    return " ".join(normalize("NFKC", text or "").removeprefix("'").casefold().split())


def spellings(column: str, text: str) -> list[str]:
    """What a cell may stand for, the likeliest first."""
    found = [text, text.removeprefix("'"), normalize("NFKC", text)]
    if column == "url":
        found.append(digest(canonical_page(text)))  # the id of a product that had none
    elif column == "id" and (number := SPREADSHEET_NUMBER.fullmatch(text)):
        found.append(re.sub(r"\D", "", number[1]))
    return found


def described(name: Name) -> str:
    cells = ((column, name.get(column)) for column in (*NAMING, "shop", "country"))
    return ", ".join(f"{column} {text[:80]!r}" for column, text in cells if text)


class Finder:
    """One query finds all of `names`."""

    def __init__(self, catalogue: Catalogue, names: Iterable[Name]) -> None:
        named = {pair for name in names if (pair := self._naming(name))}
        texts = {text for pair in named for one in spellings(*pair) for text in (one, loose(one))}
        with catalogue.query() as database:
            database.register("names", pa.table({"name": pa.array(texts, pa.string())}))
            readings = fetch(database, SIGHTINGS).to_pylist()
        photos: dict[int, Photo] = {}
        for reading in readings:
            photo = photos[reading["photo_key"]] = photos.pop(reading["photo_key"], Photo())
            photo.readings.append(reading)
        positions = np.array([one["position"] for one in photos.values()], np.int64)
        shown = CorrectedRows(catalogue, None, for_failures=True).take(positions, EDITABLE)
        self.by: dict[tuple[str, str], list[Photo]] = defaultdict(list)
        for photo, cells in zip(photos.values(), shown.select(EDITABLE).to_pylist(), strict=True):
            photo.shown = cells
            for key in {(column, one[column]) for one in photo.readings for column in NAMING}:
                self.by[key].append(photo)
            self.by["loose", loose(photo["id"])].append(photo)

    @staticmethod
    def _naming(name: Name) -> tuple[str, str] | None:
        return next(((column, text) for column in NAMING if (text := name.get(column))), None)

    def products(self, name: Name) -> list[list[Photo]]:
        """One for each country, as its photos that may be meant, the newest last."""
        if not (naming := self._naming(name)):
            raise HangtagError("it has no id, url or image_url")
        texts = spellings(*naming)
        keys = [(naming[0], text) for text in texts]
        keys += [("loose", loose(text)) for text in texts if naming[0] != "image_url"]
        narrowed = (self._narrowed(self.by.get(key, []), name) for key in keys)
        if not (found := next(filter(None, narrowed), None)):
            raise HangtagError(f"no stored product has {described(name)}")
        if len(shops := sorted({(one["shop"] or "").casefold() for one in found})) > 1:
            listed = ", ".join(shops[:SHOPS_LISTED])
            raise HangtagError(f"{described(name)} is at several shops ({listed}); name the shop")
        if len(ids := sorted({one["id"] for one in found})) > 1 and naming[0] == "id":
            raise HangtagError(f"{described(name)} could be {ids[0]!r} or {ids[1]!r}")
        products = defaultdict(list)
        for photo in found:
            products[photo["product_key"]].append(photo)
        return [self._meant(photos, name.get("image_url")) for photos in products.values()]

    @staticmethod
    def _narrowed(photos: list[Photo], name: Name) -> list[Photo]:
        for column in ("shop", "country"):
            if column in name:
                wanted = folded(name[column])
                having = [one for one in photos if folded(one[column]) == wanted]
                photos = having if having or wanted else photos
        return photos

    @staticmethod
    def _meant(photos: list[Photo], image_url: str | None) -> list[Photo]:
        named = [one for one in photos if one["image_url"] == image_url]
        return named or [one for one in photos if one["day"] == photos[-1]["day"]]
