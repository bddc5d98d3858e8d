"""`hangtag correct`: reads tables of corrections in any of the feeds' formats, and lists them."""

import io
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.edits import IDENTITY, Row
from hangtag.market.corrections.finding import EDITABLE, NAMING
from hangtag.market.corrections.importing import Importer
from hangtag.market.corrections.store import FIELDS, Correction
from hangtag.producer.feeds.columns import NAMES, by_simple_name, matching, names_in
from hangtag.producer.feeds.containers import rows_of
from hangtag.producer.feeds.formats import header
from hangtag.producer.feeds.formats.tables import is_no_product
from hangtag.producer.feeds.frames import FrameFeed, is_frame
from hangtag.producer.feeds.reader import ROWS_REPORTED, Reading, clean
from hangtag.producer.feeds.values import text_of
from hangtag.shared.countries import country_code
from hangtag.shared.credentials import without_credentials
from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.blobs import open_blob

log = logging.getLogger(__name__)

LAST = "last"  # for --undo


def added(*names: str) -> str:
    """What people call a column that they add to an export."""
    words = "correct", "corrected", "new", "right", "true", "actual", "fixed"
    return ",".join(f"{word} {name},{name} {word}" for word in words for name in names)


COLUMNS = {name: NAMES[name] for name in (*IDENTITY, "category")} | names_in(
    {
        name: name
        for name in "subclass superclass zone status flags processed_at field value".split()
    }
    | {"color": "color, colour, Farbe, couleur", "color_family": "color_family, colour_family"}
    | {"garment": "garment, garment_index, garment_for_sale", "match": "match, same"}
    | {"correct_category": added("subclass", "category", "superclass")}
    | {"correct_color": added("color", "colour")}
    | {f"rival_{name}": f"rival_{name}, rival_1_{name}" for name in IDENTITY}
)
VALUES = (*EDITABLE, "correct_category", "correct_color", "garment", "match", "value")
# Only hangtag writes these, so a table with one began as an export.
EXPORTED = {"processedat", "confidence", "colorhex", "colorshare", "complexity", "pricelow", "zone"}
COMPARED = "marketprice"  # `compare` takes some categories from titles, so they are no edits


class Stored(Struct, frozen=True):
    """A correction, as it is listed."""

    id: str
    created_at: str
    field: str
    value: str
    was: str | None
    agrees: bool
    shop: str | None
    country: str | None
    product_id: str
    title: str | None
    image_url: str
    rival_shop: str | None
    rival_id: str | None


class Accuracy(Struct, frozen=True):
    field: str
    right: int
    reviewed: int
    accuracy: float | None


class CorrectionsHeader(header.Header):
    def missing(self, start: str) -> HangtagError:
        return HangtagError(
            "it needs an id column, and one of category, subclass, color, garment or match. "
            f"It begins {start[:200]!r}"
        )


@lru_cache(maxsize=64)
def plan(names: tuple[str, ...]) -> tuple[dict[str, str], bool]:
    """For each of COLUMNS that the table has, its name there; and whether it is an export."""
    present = by_simple_name(names)
    found = {key: columns[0] for key, columns in matching(present, COLUMNS).items()}
    if "field" in found and "productid" in present:  # a listing, whose `id` is the correction's
        found["id"] = present["productid"]
    if COMPARED in present:
        found = {key: column for key, column in found.items() if key not in EDITABLE}
    return found, not EXPORTED.isdisjoint(present)


def score(names: Sequence[str]) -> int:
    found = plan(tuple(names))[0]
    return len(found) * all(any(key in found for key in keys) for keys in (NAMING, VALUES))


def flattened(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """A whole record has its category and colour inside its first garment."""
    match row.get("garments"):
        case [{"colors": [*colors]} as first, *_]:
            color = colors[0] if colors and isinstance(colors[0], dict) else {}
            own = {"color": color.get("name"), "color_family": color.get("family")}
            return {n: first.get(n) for n in ("zone", "superclass", "subclass")} | own | {**row}
    return row


def cell(key: str, value: object) -> str | None:
    if key == "flags" and isinstance(value, list):
        value = " ".join(map(str, value))
    if not (text := text_of(value)):
        return None
    if key.endswith("country"):
        return country_code(text)
    text = str(clean(key.removeprefix("rival_"), text))
    return without_credentials(text) if "://" in text else text


def row_of(line: int, given: Mapping[str, Any]) -> Row:
    given = flattened(given)
    columns, is_export = plan(tuple(given))
    cells = {key: cell(key, given[column]) for key, column in columns.items()}
    if field := (cells.get("field") or "").lower().replace("colour", "color"):
        if field not in FIELDS:
            raise HangtagError(f"the field is one of {', '.join(FIELDS)}, not {field!r}")
        cells[field] = cells.get("value")
    return Row(line, cells, is_export)


def opened(name: str) -> io.BufferedReader:
    if name == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    if "://" in name:
        blobs, key = open_blob(name)
        return io.BufferedReader(io.BytesIO(blobs.get(key)))
    return open(os.path.expanduser(name), "rb")


def given_rows(table: Any) -> Iterator[header.Row]:
    if isinstance(table, str | os.PathLike):
        with opened(os.fspath(table)) as file:
            yield from rows_of(file, CorrectionsHeader(score, ["id"], lambda n: plan((*n,))[0]))
    elif is_frame(table):
        yield from FrameFeed(table, "", "", Reading()).rows()
    else:
        for line, row in enumerate([table] if isinstance(table, Mapping) else table, 1):
            yield line, dict(row) if isinstance(row, Mapping) else "it is no dict"


def read(catalogue: Catalogue, table: Any, confirm: bool) -> tuple[list[Correction], Counter[str]]:
    """The corrections that are new, and counts of what else the table has."""
    is_file = isinstance(table, str | os.PathLike)
    name = without_credentials(os.fspath(table)) if is_file else "input"
    problems: dict[tuple[int, str], None] = {}

    def report(line: int, problem: str) -> None:
        problems[line, problem] = None

    def rows() -> Iterator[Row]:
        for line, row in given_rows(table):
            try:
                if isinstance(row, str):
                    raise HangtagError(row)
                if not is_no_product(row):
                    yield row_of(line, row)
            except HangtagError as error:
                report(line, str(error))

    importer = Importer(catalogue, confirm, report)
    try:
        made = importer.corrections(rows())
    except (HangtagError, OSError) as error:
        raise HangtagError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
    for line, problem in sorted(problems)[:ROWS_REPORTED]:
        log.warning("%s line %d skipped: %s", name, line, problem)
    if not (importer.rows or problems) and is_file:
        raise HangtagError(f"{name} has no rows")
    if problems and not importer.made:
        raise HangtagError(f"{name}: it has no correction that can be stored")
    return made, importer.counts + Counter({"skipped": len(problems)})


def listed(corrections: Iterable[Correction]) -> list[Stored]:
    return [Stored(*(getattr(c, name) for name in Stored.__struct_fields__)) for c in corrections]


def accuracy(catalogue: Catalogue) -> list[Accuracy]:
    return [
        Accuracy(field, right, reviewed, round(right / reviewed, 3) if reviewed else None)
        for field, (right, reviewed) in catalogue.corrections.accuracy().items()
    ]


def correct(
    catalogue: Catalogue,
    table: Any = None,
    undo: Sequence[str] = (),
    confirm: bool = False,
    dry_run: bool = False,
) -> list[Stored]:
    """What was stored or undone; with neither a table nor `undo`, all that are active."""
    corrections = catalogue.corrections
    if undo and (table is not None or dry_run):
        raise HangtagError("--undo goes with neither a FILE nor --dry-run")
    if undo:
        ids = [id for one in undo for id in (corrections.last_added() if one == LAST else [one])]
        undone = corrections.undo_all(ids)
        log.info("undone: %s", f"{len(undone):,}")
        return listed(undone)
    if table is None:
        return listed(corrections.active())
    made, others = read(catalogue, table, confirm)
    if not dry_run:
        corrections.add_all(made)
    agreeing = sum(one.agrees for one in made)
    counts = {"corrected": len(made) - agreeing, "confirmed": agreeing, **others}
    summary = ", ".join(f"{n:,} {name}" for name, n in counts.items() if n or name == "corrected")
    log.info("%s%s", summary, "; nothing is stored, as this is a dry run" * dry_run)
    return listed(made)
