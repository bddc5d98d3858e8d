"""Sums stored results up as one HTML page that needs no network."""

import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import chain
from urllib.parse import urlencode

import pyarrow as pa
from msgspec.structs import replace
from PIL import Image

from hangtag.dashboard import figures
from hangtag.dashboard.products import DISAGREES, Products, Row, Search, with_previews
from hangtag.dashboard.rendering import environment
from hangtag.market.rows import OFFERS, row_of
from hangtag.market.selection import Selected
from hangtag.market.thumbnails import Thumbnails
from hangtag.shared.records import Preview
from hangtag.shared.storage.results import decode_record

UNITS = 12  # currencies that cannot be converted into one another; each has three ladders
LISTED = 20  # of the most over- and underpriced: about a screen of each
FAULTS_LISTED = 100  # of each kind: enough to see a pattern, and `results` has them all
PHOTO_BYTES = 4_000_000  # with more, the file would near the 10 MB that many mail servers allow
FIELDS = "position, lender, shop, brand, category, unit, unit_rank, amount"
# Of the latest crawls, in runs of neighbours: scattered records would each cost a row group.
SAMPLE = "day desc, hash(position // 20), position"
LISTS = {
    "above": f"where price_verdict = 'above' order by gap_percent desc, position limit {LISTED}",
    "below": f"where price_verdict = 'below' order by gap_percent, position limit {LISTED}",
    "flagged": f"where {DISAGREES} order by position limit {FAULTS_LISTED}",
    "failed": f"""where status = 'failed'
        qualify row_number() over (partition by error_code order by position) <= {FAULTS_LISTED}""",
}
ASSETS = {
    "style": ("hangtag.dashboard", "static/style.css"),
    "tables_script": ("hangtag.dashboard", "static/tables.js"),
    "cards_script": ("hangtag.report", "cards.js"),
}


def halved(preview: Preview) -> Preview:
    """It is drawn at its old size, so the outlines still fit."""
    image, file = Image.open(io.BytesIO(preview.jpeg)), io.BytesIO()
    image.draft("RGB", (image.width // 2 or 1, image.height // 2 or 1))
    image.save(file, "JPEG")
    return replace(preview, jpeg=file.getvalue())


def cards_of(selected: Selected, rows: pa.Table) -> dict[int, Row]:
    """By position."""
    found = with_previews(rows, Thumbnails(selected.catalogue))
    pictured = [row for row in found if row["preview"]]
    if sum(len(row["preview"].jpeg) for row in pictured) > PHOTO_BYTES:
        with ThreadPoolExecutor(selected.catalogue.settings.threads) as pool:
            list(pool.map(lambda row: row.update(preview=halved(row["preview"])), pictured))
    records = map(decode_record, selected.lines_of(rows))
    return {
        row["position"]: dict(zip(OFFERS.names, row_of(one), strict=True)) | row | {"record": one}
        for row, one in zip(found, records, strict=True)
    }


def page(selected: Selected, tables: Iterable[pa.Table], most_cards: int) -> bytes:
    """`tables` have COUNTED. Figures cover every product, and cards those listed and a sample."""
    products, everything = Products(tables), Search()
    lists = {
        name: products.query(f"select {FIELDS} from products {q}") for name, q in LISTS.items()
    }
    listed = {row["position"]: row for table in lists.values() for row in table.to_pylist()}
    sample = products.query(f"select {FIELDS} from products order by {SAMPLE} limit {most_cards}")
    others = [row for row in sample.to_pylist() if row["position"] not in listed]
    rows = [*listed.values(), *others[: max(0, most_cards - len(listed))]]
    cards = cards_of(selected, pa.Table.from_pylist(rows, sample.schema).sort_by("position"))
    units = products.units
    ladders = (
        [figures.ladder(products, everything, group, unit) for group in figures.GROUPS]
        for unit in units[:UNITS]
    )
    template = environment("hangtag.report").get_template("report.html")
    return template.render(
        totals=figures.totals(products, everything),
        shops=figures.counts(products, everything, "shop")["name"].to_pylist(),
        ladders=[one for one in chain.from_iterable(ladders) if one.rows],
        units=units,
        units_shown=UNITS,
        converted=len(units) < len(products.rates),
        markdowns=figures.markdowns(products, everything).to_pylist(),
        colors=figures.counts(products, everything, "color_family").to_pylist(),
        failures=figures.counts(products, everything, "error_code").to_pylist(),
        lists={
            name: [cards[n] for n in one["position"].to_pylist()] for name, one in lists.items()
        },
        cards=list(cards.values()),
        products_url=lambda **filters: "#" + urlencode(filters | {"show": "cards"}),
        download_url=None,
        **{
            name: files(home).joinpath(path).read_text("utf-8")
            for name, (home, path) in ASSETS.items()
        },
    ).encode()
