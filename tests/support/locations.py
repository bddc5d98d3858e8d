"""Results locations made without any model."""

from datetime import date, timedelta

from msgspec.structs import replace

import hangtag
from hangtag.shared.records import (
    Color,
    Failure,
    Garment,
    Options,
    Product,
    Record,
    Versions,
)
from hangtag.shared.storage.results import ResultStore


def day(number):
    return str(date(2026, 9, 1) + timedelta(number))


def record(id="1", status="ok", at=None, job="local", color="red", **fields):
    """As a run with photos makes it."""
    fields = {"image_url": f"/photos/{id}.jpg", "shop": "Acme", "currency": "EUR"} | fields
    garment = Garment(
        zone="upper",
        superclass="top",
        subclass="polo",
        confidence=0.9,
        alternatives=[],
        box=(0, 0, 9, 9),
        colors=[Color(color, color, "#aa0000", 1.0)],
        complexity=2.0,
    )
    made = Record.of(
        Product(id=id, **fields),
        status=status,
        error=Failure("not_found", "HTTP 404") if status == "failed" else None,
        garments=[garment] * (status == "ok"),
        job=job,
        options=Options(),
        versions=Versions(segmenter="s", classifier="c", book="b"),
    )
    return replace(made, **at or {})


def at(number, second=0):
    return {"processed_at": f"{day(number)}T12:00:{second:02}.000000Z"}


def store(location, *records):
    ResultStore(str(location), write=True).write([(one, None) for one in records])


def crawl(location, number, prices, **fields):
    """`prices` are by id."""
    store(location, *(record(id, date=day(number), price=p, **fields) for id, p in prices.items()))


def text_run(location, rows, **settings):
    return hangtag.run(rows, out=location, no_photos=True, **{"book": "starter"} | settings)
