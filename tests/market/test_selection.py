"""`results` over time, and runs without photos."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime

from pyarrow import parquet

import hangtag
from hangtag.market import last_book
from tests.support.helpers import HANGTAG, json_lines
from tests.support.helpers import hangtag as command
from tests.support.locations import at, crawl, day, record, store, text_run


def seen(location, **filters):
    return [(r.id, r.status, r.listed_price) for r in hangtag.results(location, **filters)]


def test_a_failure_hides_no_good_record_and_counts_until_a_try_succeeds(tmp_path):
    store(tmp_path, record("a", price=10, at=at(0)), record("b", "failed", at(0)))
    store(tmp_path, record("a", "failed", at(1), price=9))
    assert seen(tmp_path) == [("a", "ok", 10), ("b", "failed", None)]
    assert seen(tmp_path, status="failed") == [("b", "failed", None), ("a", "failed", 9)]
    (latest,) = hangtag.results(tmp_path, current=True)
    assert (latest.listed_price, latest.garments[0].subclass) == (9, "polo")
    store(tmp_path, record("a", price=9, at=at(1, 1)))
    assert seen(tmp_path, status="failed") == [("b", "failed", None)]


def test_dates_shops_and_history(tmp_path):
    page = "https://acme.example/a"
    for number, price in ((2, 8), (0, 10), (1, 9)):
        store(tmp_path, record("a", price=price, at=at(number), url=page))
    crawl(tmp_path, 0, {"b": 5})
    crawl(tmp_path, 1, {"c": 7}, shop="Other")

    def prices(**filters):
        return [price for *_, price in seen(tmp_path, **filters)]

    assert prices() == [8, 5, 7]
    assert prices(since=day(1), shop="acme") == [8, 9]
    assert prices(current=True) == [8, 7]
    assert prices(current=True, until=date(2026, 9, 1)) == [10, 5]
    assert prices(history="a") == prices(history=f"{page}?utm_medium=x") == [10, 9, 8]
    assert prices(history="nothing") == []
    assert "10.00" in command("results", tmp_path, "--history", "a", "--format", "table").stdout
    command("report", tmp_path, "--out", tmp_path / "report.html")
    assert "<b>3</b> products" in (tmp_path / "report.html").read_text()


def test_exports_are_typed(tmp_path):
    store(tmp_path / "out", record(price=75, original_price=100, date=day(0), at=at(1)))
    command("results", tmp_path / "out", "--out", tmp_path / "all.parquet")
    (row,) = parquet.read_table(tmp_path / "all.parquet").to_pylist()
    assert (row["date"], row["markdown_percent"]) == (date(2026, 9, 1), 25)
    assert row["processed_at"] == datetime(2026, 9, 2, 12, tzinfo=UTC)
    assert at(1)["processed_at"] in command("results", tmp_path / "out", "--format", "csv").stdout


def test_no_photos_names_and_prices_from_the_text_and_loads_no_model(tmp_path):
    feed = tmp_path / "feed.csv"
    feed.write_text("id,title,brand,country\n1,Slim jeans,H&M,GB\n2,Leather belt,,\n3,Beta AR,,\n")
    code = (
        "import hangtag, json, sys; records = hangtag.run(sys.argv[1], no_photos=True)\n"
        "assert not {'onnxruntime', 'openvino', 'cv2', 'aiohttp'} & set(sys.modules)\n"
        "print(json.dumps([record.to_dict() for record in records]))"
    )
    jeans, belt, unknown = json.loads(subprocess.check_output([sys.executable, "-c", code, feed]))
    assert jeans["garments"][0]["subclass"] == "jeans"
    assert jeans["price"] == json_lines("price", "quote", feed)[0]["price"]
    assert [(r["status"], r["price"], r["flags"]) for r in (belt, unknown)] == [
        ("no_garment", None, []),
        ("no_garment", None, ["category_unknown"]),
    ]


def test_no_photos_hides_nothing_that_a_photo_showed(tmp_path):
    red, blue = (record("a", image_url=f"/{c}.jpg", color=c, at=at(0)) for c in ("red", "blue"))
    store(out := tmp_path / "out", red, blue)
    row = {"id": "a", "shop": "Acme", "image_url": "/red.jpg", "title": "Beta AR", "price": 9}
    text_run(out, [row, row | {"id": "b"}])
    _, merged, other = hangtag.results(out)
    assert (merged.status, merged.garments, merged.listed_price) == ("ok", red.garments, 9)
    assert (merged.flags, other.garments) == (["earlier_photo"], [])
    command("results", out, "--current", "--category", "polo", "--out", tmp_path / "now.parquet")
    (flat,) = parquet.read_table(tmp_path / "now.parquet").to_pylist()
    assert [flat[name] for name in ("status", "color", "flags", "listed_price")] == [
        *("ok", "red", "earlier_photo", 9)
    ]


def test_a_rerun_stores_only_what_changed_or_belongs_to_another_day(tmp_path):
    def stored():
        return sum(len(p.read_bytes().splitlines()) for p in tmp_path.glob("job=*/*/part-*"))

    rows = [{"id": str(n), "title": "Jeans", "price": 50, "date": day(n)} for n in range(6)]
    first = text_run(tmp_path, rows)
    assert text_run(tmp_path, rows) == first and stored() == 6
    text_run(tmp_path, [rows[0] | {"price": 40}, *rows[1:]])
    text_run(tmp_path, rows)
    assert stored() == 8 and seen(tmp_path, until=day(0)) == [("0", "ok", 50)]


def test_a_few_products_use_the_last_book_and_ten_are_learned_from(tmp_path, monkeypatch):
    def version(first, count):
        rows = [
            {"id": str(n), "title": f"m{n} jeans", "brand": "Acme", "price": f"{50 + n % 9} EUR"}
            for n in range(first, first + count)
        ]
        return text_run(tmp_path, rows, book=None)[0].versions.book

    monkeypatch.setattr(last_book, "KEPT_FROM_PRODUCTS", 20)
    assert version(0, 30) == version(30, 5) == version(35, 4) != version(39, 1)


def test_a_full_disk_is_not_called_stored(tmp_path):
    limited = "ulimit -f 1; trap '' XFSZ; exec \"$@\""
    rows = "id,title\n" + "".join(f"{n},Jeans\n" for n in range(9))
    arguments = ["run", "-", "--no-photos", "--book", "starter", "--out", tmp_path]
    done = subprocess.run(
        ["sh", "-c", limited, "sh", HANGTAG, *arguments],
        input=rows,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 1 and "cannot write" in done.stderr and "stored" not in done.stderr
