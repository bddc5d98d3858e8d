"""The Review page, and the forms that store and undo corrections."""

import re
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Form
from fastapi.responses import HTMLResponse, RedirectResponse

from hangtag.dashboard.products import DISAGREES
from hangtag.dashboard.rivals import EVERY_RIVAL
from hangtag.market.corrections.store import Field, choices
from hangtag.shared.records import Record
from hangtag.text.lexicon import category_in
from hangtag.text.words import title_words
from hangtag.web.market import Snapshot
from hangtag.web.tables import published
from hangtag.web.view import View, Visit
from hangtag.web.views.overview import finished_rivals

QUEUES = {"": "Least sure", "conflict": "Text and photo in conflict", "matches": "Doubtful matches"}
CATEGORIES = """
select {} from products where is_current and {} and product_key not in (from reviewed)"""
DOUBTED = {"": "confidence is not null", "conflict": DISAGREES}
DOUBTFUL_PAIRS = """
select product_key, rival_key, score, same from pairs
anti join reviewed using (product_key, rival_key)
where score between 0.2 and 0.8 order by abs(score - 0.5), product_key, rival_key"""
LISTED = "id, shop, title, subclass, confidence, flags, url, product_key"
WRITTEN = "id created_at shop product_id title field value was rival_shop rival_id".split()
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")  # a path on this server, and no other site

type Text = Annotated[str, Form()]

router = APIRouter()


def reviewed(view: Visit, field: Field) -> pa.Table:
    found = view.snapshot.catalogue.corrections.state.of(field)
    pairs = [(one.product_key, one.rival_key) for one in found]
    pairs += [(rival, own) for own, rival in pairs if rival]
    names = "product_key", "rival_key"
    return pa.table({n: pa.array([p[at] for p in pairs], pa.int64()) for at, n in enumerate(names)})


def categories(view: Visit, queue: str, columns: str, end: str = "") -> pa.Table:
    query = CATEGORIES.format(columns, DOUBTED.get(queue, DOUBTED[""]))
    return view.products.query(f"{query} {end}", reviewed=reviewed(view, "category").select([0]))


def doubtful_pairs(view: Visit) -> pa.Table | None:
    rivals = view.compared(view.mine).rivals if len(view.snapshot.shops) > 1 else None
    if not rivals:
        return None
    pairs = rivals.against[EVERY_RIVAL].pairs
    return view.products.query(DOUBTFUL_PAIRS, pairs=pairs, reviewed=reviewed(view, "match"))


@published("review")
def review(view: Visit) -> pa.Table:
    """What waits in a `queue`: the least sure, `conflict`, or the `matches` of `mine`."""
    if view.choices.queue != "matches":
        return categories(view, view.choices.queue, LISTED, "order by confidence, position")
    finished_rivals(view, view.mine)
    return doubtful_pairs(view)


@published("corrections")
def corrections(view: Visit) -> pa.Table:
    """Those that are not undone, the newest first."""
    found = view.snapshot.catalogue.corrections.active()
    return pa.table({n: pa.array((getattr(one, n) for one in found), "string") for n in WRITTEN})


def candidates(record: Record) -> dict[str, str]:
    """What the category may be, with who says so."""
    found, garment = dict[str, str](), record.garments[0] if record.garments else None
    if garment:
        found[garment.subclass or garment.superclass] = "as it is"
    else:
        found["other"] = "no garment, as it is"
    for source, text in (("title", record.title), ("shop", record.category)):
        said = category_in(title_words(text, record.brand), None)
        if (name := said.subclass or said.superclass) in choices("category"):
            found.setdefault(name, f"says the {source}")
    for one in garment.alternatives if garment else ():
        found.setdefault(one.subclass, f"{one.confidence:.0%} by the photo")
    return found | {"other": found.get("other", "no garment")}


def next_up(view: Visit) -> dict[str, Any]:
    """The page's number counts the items that were skipped."""
    skipped, snapshot = view.choices.page - 1, view.snapshot
    if view.choices.queue == "matches":
        pairs = doubtful_pairs(view)
        if not (pair := pairs and next(iter(pairs.slice(skipped, 1).to_pylist()), None)):
            return {"waiting": len(pairs or ()), "row": None}
        rows = snapshot.rows([pair["product_key"], pair["rival_key"]])
        both = {"row": rows[pair["product_key"]], "rival": rows[pair["rival_key"]]}
        return {"waiting": len(pairs), "pair": pair} | both
    queue, end = view.choices.queue, f"order by confidence, position limit 1 offset {skipped}"
    waiting = categories(view, queue, "count(*)")[0][0].as_py()
    keys = categories(view, queue, "product_key", end)[0].to_pylist()
    if not (row := next(iter(snapshot.rows(keys).values()), None)):
        return {"waiting": waiting, "row": None}
    record = snapshot.record(row)
    return {"waiting": waiting, "row": row, "record": record, "candidates": candidates(record)}


@router.get("/review")
def review_page(view: View) -> HTMLResponse:
    stored, has_rivals = view.snapshot.catalogue.corrections, len(view.snapshot.shops) > 1
    return view.render(
        "review.html",
        queues=QUEUES,
        mine=view.mine,
        compared=view.compared(view.mine)
        if has_rivals and view.choices.queue == "matches"
        else None,
        accuracy=stored.accuracy(),
        corrections=stored.active(),
        categories=choices("category"),
        **next_up(view),
    )


def back_to(page: str) -> RedirectResponse:
    return RedirectResponse(page if OWN_PAGE.fullmatch(page) else "/review", 303)


@router.post("/corrections")
def correct(
    view: View,
    product: Text,
    field: Annotated[Field, Form()],
    value: Text,
    rival: Text = "",
    was: Text = "",
    back: Text = "",
) -> RedirectResponse:
    def add(snapshot: Snapshot) -> int:
        row, other = snapshot.product(product), snapshot.product(rival) if rival else None
        position: int = row["position"]
        snapshot.catalogue.corrections.add(
            position, field, value, other["position"] if other else None, was or None
        )
        return position

    view.market.correct(add)
    return back_to(back)


@router.post("/corrections/undo")
def undo(view: View, id: Text, back: Text = "") -> RedirectResponse:
    def remove(snapshot: Snapshot) -> int:
        key = snapshot.catalogue.corrections.undo(id).product_key
        return int(snapshot.rows([key])[key]["position"])

    view.market.correct(remove)
    return back_to(back)
