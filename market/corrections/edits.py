"""What a row of a table asks for. In an export of results, that is only what was edited."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from hangtag.market.corrections.finding import NAMING, Finder, Name, Photo
from hangtag.market.corrections.flags import CORRECTED_FLAG, FOLLOWS_FLAG
from hangtag.market.corrections.log import Field
from hangtag.market.corrections.values import KINDS, NO_GARMENT, plain, spelled
from hangtag.shared.errors import HangtagError

IDENTITY = (*NAMING, "shop", "country")


class Row(NamedTuple):
    line: int
    cells: Mapping[str, str | None]  # by the names in app/corrections.py; None for an empty one
    is_export: bool

    def name(self, prefix: str = "") -> Name:
        return {key: self.cells[prefix + key] for key in IDENTITY if prefix + key in self.cells}


class Edit(NamedTuple):
    line: int
    position: int
    field: Field
    value: str
    rival: int | None = None
    exact: bool = False


def milliseconds(text: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text or "")
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000
    return None


def edited(row: Row, photo: Photo, columns: Sequence[str]) -> dict[str, str]:
    """The cells that are neither what is shown now nor what was stored when it was exported."""
    readings, flags = photo.readings, (row.cells.get("flags") or "").split()
    if not row.is_export or CORRECTED_FLAG in flags or FOLLOWS_FLAG in flags:
        readings = []
    if (time := milliseconds(row.cells.get("processed_at"))) is not None:
        # A workbook keeps times to the second or so.
        readings = [
            r for r in readings if r["first"] - 1000 <= time <= r["last"] + 1000
        ] or readings
    return {
        column: text
        for column in columns
        if (text := row.cells.get(column))
        and all(plain(text) != plain(one[column] or "") for one in (photo.shown, *readings))
    }


def check_agreement(subclass: str, superclass: str) -> None:
    narrow, broad = (spelled("category", text, KINDS) for text in (subclass, superclass))
    if narrow and broad and KINDS[narrow].superclass != KINDS[broad].superclass:
        raise HangtagError(f"the subclass {narrow} is no {broad}; correct one of the two")


def category_in_row(row: Row, photo: Photo, confirm: bool) -> str | None:
    """The narrowest cell that was changed. In an export, `category` is the shop's own."""
    cells, changed = row.cells, edited(row, photo, ("subclass", "superclass", "category", "zone"))
    if said := cells.get("correct_category"):
        return said
    if "subclass" in changed and "superclass" in changed:
        check_agreement(changed["subclass"], changed["superclass"])
    if said := changed.get("subclass") or changed.get("superclass"):
        return said
    if said := changed.get("category"):
        # Saving a sheet may mangle the shop's own words, which must not pass for an edit.
        if row.is_export and not spelled("category", said, KINDS):
            raise HangtagError(f"category is the shop's own; to mean {said[:80]!r}, edit subclass")
        return said
    if "zone" in changed:
        raise HangtagError("a zone cannot be corrected alone; name a superclass or subclass")
    if not confirm:
        return None
    said = cells.get("subclass") or cells.get("superclass")
    if row.is_export:
        return said or (NO_GARMENT if cells.get("status") == "no_garment" else None)
    return said or cells.get("category")


def color_in_row(row: Row, photo: Photo, confirm: bool) -> tuple[str | None, bool]:
    """With whether it is the name of one colour, even if a family has that name too."""
    cells, changed = row.cells, edited(row, photo, ("color", "color_family"))
    if said := cells.get("correct_color"):
        return said, False
    if "color" in changed:
        return changed["color"], row.is_export
    if "color_family" in changed:
        return changed["color_family"], False
    return (cells.get("color") or cells.get("color_family") if confirm else None), False


def only(photos: Sequence[Photo]) -> int:
    if len(photos) > 1:
        raise HangtagError(f"the product has {len(photos)} photos; add the image_url of this one")
    return int(photos[0]["position"])


def edits_of(row: Row, field: Field, finder: Finder, confirm: bool) -> Iterator[Edit]:
    """With `confirm`, what is unchanged in an export counts as reviewed and right."""
    confirm = confirm or not row.is_export
    for photos in finder.products(row.name()):
        newest = photos[-1]
        if field == "garment" and (said := row.cells.get("garment")):
            yield Edit(row.line, only(photos), field, said)
        elif field == "category" and (said := category_in_row(row, newest, confirm)):
            yield Edit(row.line, newest["position"], field, said)
        elif field == "color":
            said, exact = color_in_row(row, newest, confirm)
            if said:
                yield Edit(row.line, only(photos), field, said, exact=exact)
        elif field == "match" and (said := row.cells.get("match")):
            if not any((name := row.name("rival_")).get(column) for column in NAMING):
                raise HangtagError("a match needs a rival_id, and better a rival_shop too")
            rivals = [photos[-1] for photos in finder.products(name)]
            rival = max(rivals, key=lambda one: one["country"] == newest["country"])
            yield Edit(row.line, newest["position"], field, said, rival["position"])
