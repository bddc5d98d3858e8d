"""Records as HTML, for notebooks. All text is escaped, and nothing is fetched."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from hangtag.shared.locations import is_web

if TYPE_CHECKING:
    from hangtag.shared.records import Color, Garment, Record

ROWS_SHOWN = 20  # a screenful
LEFT = 'style="text-align:left"'
SWATCH = "display:inline-block;width:.8em;height:.8em;border-radius:50%;border:1px solid #888"


def color_html(color: Color) -> str:
    fill = "".join(filter(str.isalnum, color.hex))  # a stored record may have been edited
    swatch = f'<span style="{SWATCH};background:#{fill}"></span>'
    return f"{swatch}&nbsp;{escape(color.name)}&nbsp;{color.share:.0%}"


def garment_html(garment: Garment) -> str:
    sure = "" if garment.confidence is None else f" ({garment.confidence:.0%})"
    return escape(garment.subclass or garment.superclass) + sure


def cells_of(record: Record) -> dict[str, str]:
    name = escape(record.title or record.id)
    if record.url and is_web(record.url):
        name = f'<a href="{escape(record.url)}" target="_blank" rel="noreferrer">{name}</a>'
    first, error, price = record.garments[:1], record.error, record.price
    outcome = f"failed: {error.message} ({error.code})" if error else "no garment"
    listed = f"{record.listed_price or 0:,.2f} {record.listed_currency or ''}".strip()
    verdict = f", {price.verdict} the fair range" if price and price.verdict else ""
    return {
        "Product": name,
        "Brand": escape(record.brand or ""),
        "Shop": escape(record.shop or ""),
        "Garments": ", ".join(map(garment_html, record.garments)) or escape(outcome),
        "Colours": " ".join(color_html(color) for one in first for color in one.colors),
        "Complexity": "".join(str(one.complexity) for one in first if one.complexity is not None),
        "Listed price": escape(listed + verdict) if record.listed_price else "",
        "Fair price": escape(str(price or "")),
        "Flags": escape(", ".join(record.flags)),
    }


def record_html(record: Record) -> str:
    cells = cells_of(record) | {"Reason": escape((record.price and record.price.reason) or "")}
    rows = (f"<tr><th>{name}<td {LEFT}>{cell}" for name, cell in cells.items() if cell)
    return f"<table>{''.join(rows)}</table>"


def records_html(records: Sequence[Record]) -> str:
    rows = list(map(cells_of, records[:ROWS_SHOWN]))
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    head = "".join(f"<th {LEFT}>{name}" for name in names)
    body = "".join("<tr>" + "".join(f"<td {LEFT}>{row[name]}" for name in names) for row in rows)
    count = f"{len(records):,} record{'s' * (len(records) != 1)}"
    shown = f"The first {len(rows)} of {count}" if len(rows) < len(records) else count
    return f"<table><thead><tr>{head}<tbody>{body}</table><p>{shown}</p>"
