"""Makes a correction from what someone says of a stored record."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from operator import or_
from typing import Any

import numpy as np

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.log import Correction, Field
from hangtag.market.corrections.overlay import CorrectedRows
from hangtag.market.corrections.patch import BARE
from hangtag.market.corrections.values import (
    KINDS,
    NO_GARMENT,
    Kind,
    category_named,
    kinds_of,
    named,
    spelled,
)
from hangtag.market.photos import EarlierPhotos, photo_positions
from hangtag.shared.errors import HangtagError
from hangtag.shared.palette import FAMILY_OF, PALETTE
from hangtag.shared.records import Garment, timestamp
from hangtag.shared.storage.results import decode_record

IDENTITY = {name: name for name in "shop country title image_url product_key photo_key".split()}
IDENTITY["product_id"] = "id"

type Fields = dict[str, Any]


def category_of(garments: Sequence[Garment]) -> str:
    return (garments[0].subclass or garments[0].superclass) if garments else NO_GARMENT


class Maker:
    """Reads the records at `positions` once, for any number of corrections to them."""

    def __init__(self, catalogue: Catalogue, positions: Sequence[int]) -> None:
        if outside := [one for one in positions if not 0 <= one < len(catalogue)]:
            raise HangtagError(f"there is no record at position {outside[0]}")
        self.catalogue, at = catalogue, np.unique(np.array(positions, np.int64))
        earlier = EarlierPhotos(catalogue, None, for_failures=True)
        table = earlier.take(at, list(IDENTITY.values()))
        lenders, keys = table["lender"].to_numpy(), at.tolist()
        vectors = catalogue.take(photo_positions(table), ["model", "vector"])
        shown = CorrectedRows(catalogue, None, for_failures=True).lines(at, lenders, priced=False)
        photos = catalogue.take(photo_positions(table), ["image_url", "photo_key"]).to_pylist()
        self.rows = dict(zip(keys, map(or_, table.to_pylist(), photos), strict=True))
        self.chosen: dict[int, list[Garment]] = {}  # for sale, by corrections not yet stored
        self.vectors = dict(zip(keys, vectors.to_pylist(), strict=True))
        self.stored, self.shown = (
            {key: decode_record(line).garments for key, line in zip(keys, lines, strict=True)}
            for lines in (earlier.lines(at, lenders), shown)
        )

    def make(
        self,
        position: int,
        field: Field,
        value: str,
        rival: int | None = None,
        was: str | None = None,
        exact: bool = False,
    ) -> Correction:
        """With `exact`, a family's name means the one colour of that name."""
        value = value.strip()
        match field:
            case "category":
                said = self._category(position, value)
            case "color":
                said = self._color(position, value, exact)
            case "garment":
                said = self._garment(position, value)
            case "match":
                said = self._match(position, value, rival, was)
            case _:
                raise HangtagError(f"{field!r} cannot be corrected")
        identity = {name: self.rows[position][column] for name, column in IDENTITY.items()}
        return Correction(
            id=secrets.token_hex(6), created_at=timestamp(), field=field, **identity, **said
        )

    @cached_property
    def all_kinds(self) -> dict[str, Kind]:
        """Records may be in a taxonomy of the user's own."""
        with self.catalogue.query() as database:
            found = database.execute("select distinct zone, superclass, subclass from offers")
            return kinds_of([Kind(*row) for row in found.fetchall()]) | KINDS

    def _category(self, position: int, text: str) -> Fields:
        kinds = KINDS if spelled("category", text, KINDS) else self.all_kinds
        kind, stored = kinds[value := category_named(text, kinds)], self.stored[position]
        before = Kind(None, None, None)
        if stored:
            before = Kind(stored[0].zone, stored[0].superclass, stored[0].subclass)
        if value == before.subclass:
            kind = before
        if kind.zone and not self.shown[position]:
            self.chosen[position] = [BARE]  # so that it can be given a colour too
        return kind._asdict() | {
            "value": value,
            "was": category_of(stored),
            "agrees": kind in (before, before._replace(subclass=None)),
            "model": self.vectors[position]["model"],
            "embedding": self.vectors[position]["vector"],
        }

    def _color(self, position: int, text: str, exact: bool) -> Fields:
        value, stored, shown = named("color", text), self.stored[position], self.shown[position]
        if not (shown := self.chosen.get(position, shown)):
            raise HangtagError("it has no garment to give a colour; correct its category first")
        same = (one for one in stored if one.box == shown[0].box)
        seen = next(iter(next(same, stored[0]).colors), None) if stored else None
        name = None if value in PALETTE and not exact else value
        return {
            "value": value,
            "was": seen and seen.name,
            "agrees": bool(seen and value == (seen.name if name else seen.family)),
            "color": name,
            "color_family": FAMILY_OF[value],
            "seen_hex": stored[0].colors[0].hex if stored and stored[0].colors else None,
        }

    def _garment(self, position: int, text: str) -> Fields:
        """By its index, or else by its category."""
        stored, shown = self.stored[position], self.shown[position]
        if not (shown := [one for one in shown if one.box]):
            raise HangtagError("no garment was found in its photo; correct its category instead")
        indexes = [n for n in range(len(shown)) if text == str(n)]
        if not text.lstrip("-").isdigit():
            zone = spelled("zone", text, [one.zone for one in shown])
            kind = Kind(zone, None, None) if zone else KINDS[category_named(text)]
            for level in reversed(Kind._fields):
                having = (n for n, one in enumerate(shown) if getattr(one, level) in kind)
                indexes = indexes or [n for n in having if getattr(shown[n], level)]
        if len(indexes) != 1:
            listed = ", ".join(f"{n} ({category_of([one])})" for n, one in enumerate(shown))
            raise HangtagError(f"{text!r} is not one of its garments, which are {listed}")
        boxes = [one.box for one in stored]
        chosen = stored[boxes.index(shown[indexes[0]].box)]
        self.chosen[position] = [chosen]
        return {name: getattr(chosen, name) for name in (*Kind._fields, "box")} | {
            "value": str(indexes[0]),
            "was": str(next(n for n, one in enumerate(shown) if one.box == boxes[0])),
            "agrees": chosen is stored[0],
        }

    def _match(self, position: int, text: str, rival: int | None, was: str | None) -> Fields:
        if rival is None:
            raise HangtagError("a match needs a rival")
        value, ours, theirs = named("match", text), self.rows[position], self.rows[rival]
        if (ours["shop"] or "").casefold() == (theirs["shop"] or "").casefold():
            raise HangtagError("a rival has to be at another shop")
        pair = "match", *sorted((ours["product_key"], theirs["product_key"]))
        # Once a pair is corrected, the comparison shows that, not what hangtag itself said.
        earlier = self.catalogue.corrections.state.holding.get(pair)
        was = earlier.was if earlier else was and named("match", was)
        rival_fields = {"rival_shop": "shop", "rival_id": "id", "rival_key": "product_key"}
        said = {"value": value, "was": was, "agrees": value == was}
        return said | {name: theirs[column] for name, column in rival_fields.items()}
