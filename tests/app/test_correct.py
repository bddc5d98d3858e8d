"""`hangtag correct`, with tables as analysts save them."""

import csv
import io
import json

import pytest
from msgspec.structs import replace
from pyarrow import parquet

import hangtag
from hangtag.export import write_tables
from hangtag.shared.errors import HangtagError
from tests.support.corrections import POLO, correct, shown, wearing
from tests.support.helpers import hangtag as command
from tests.support.helpers import in_process, json_lines
from tests.support.locations import at, day, record, store

PLAIN = "polo", "red"
IDS = "007", "-8", "9"


@pytest.fixture
def location(tmp_path):
    fields = {"category": "Men > Tops", "date": day(0), "at": at(0)}
    store(tmp_path / "results", *(record(id, **fields) for id in IDS))
    return tmp_path / "results"


def exported(location, path, edits):
    """As CSV, with `edits` by row."""
    in_process("results", location, "--out", path)
    rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
    rows = [row | edits.get(number, {}) for number, row in enumerate(rows)]
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(
            file, list({name: 0 for row in rows for name in row}), delimiter=";"
        )
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_the_command_stores_lists_and_undoes(location, tmp_path):
    (table := tmp_path / "fixes.csv").write_text(
        "Review of Monday\n\nShop,SKU,Category,Colour\n"
        "ACME,7,Hoodies,\nAcme,404,coat,\nAcme,9,coat,sparkly\nAcme,-8,polo,Light Gray\n"
    )
    done = command("correct", location, table)
    assert "line 5 skipped: no stored product has id '404', shop 'Acme'" in done.stderr
    assert "line 6 skipped: 'sparkly' is no color" in done.stderr
    assert "3 corrected, 1 confirmed, 2 skipped" in done.stderr and "category 1 of 3" in done.stderr
    assert shown(location) == {
        "007": ("hoodie", "red", "corrected"),
        "-8": ("polo", "light grey", "corrected"),
        "9": ("coat", "red", "corrected"),
    }
    assert hangtag.correct(location, table) == []

    first = json.loads(done.stdout.split("\n")[0])
    assert json_lines("correct", location, "--undo", first["id"]) == [first]
    assert shown(location)["007"] == PLAIN
    in_process("correct", location, "--accuracy", "--out", out := tmp_path / "accuracy.parquet")
    counts = {"field": "category", "right": 1, "reviewed": 2, "accuracy": 0.5}
    assert parquet.read_table(out).to_pylist()[0] == counts


def test_a_listing_carries_corrections_to_another_location(location, tmp_path):
    correct(location, "9", category="coat", color="navy")
    in_process("correct", location, "--out", listing := tmp_path / "listing.xlsx")
    store(other := tmp_path / "other", record("9"))
    hangtag.correct(other, listing)
    assert shown(other) == {"9": ("coat", "navy", "corrected")}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"subclass": "parka"}, ("parka", "red")),
        ({"superclass": "dress"}, ("dress", "red")),
        ({"category": "jeans"}, ("jeans", "red")),
        ({"Corrected category": "coat"}, ("coat", "red")),
        ({"color": "brick"}, ("polo", "brick")),
        ({"color_family": "green"}, ("polo", "green")),
    ],
)
def test_only_the_edited_cells_of_an_export_count(location, tmp_path, edit, expected):
    assert len(hangtag.correct(location, exported(location, tmp_path / "a.csv", {1: edit}))) == 1
    assert shown(location) == {"007": PLAIN, "-8": (*expected, "corrected"), "9": PLAIN}


def test_an_old_export_undoes_nothing_that_happened_since(location, tmp_path):
    path = exported(location, tmp_path / "old.csv", {})
    correct(location, "9", category="coat")
    store(location, wearing("007", replace(POLO, subclass="henley"), date=day(1), at=at(1)))
    assert hangtag.correct(location, path) == []

    path = exported(location, tmp_path / "new.csv", {2: {"subclass": "polo", "superclass": "top"}})
    assert [(c.product_id, c.agrees) for c in hangtag.correct(location, path)] == [("9", True)]


def test_an_export_can_be_confirmed_whole(location, tmp_path):
    path = exported(location, tmp_path / "a.csv", {0: {"subclass": "coat"}})
    figures = hangtag.correct(location, path, confirm=True, accuracy=True)
    assert [(one.right, one.reviewed) for one in figures[:2]] == [(2, 3), (3, 3)]


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "jsonl"])
def test_exports_of_every_format_are_read(location, tmp_path, kind):
    table = hangtag.to_arrow(hangtag.results(location))
    assert table == hangtag.to_arrow(list(hangtag.results(location)))
    column = table.column_names.index("subclass")
    with open(path := tmp_path / f"edited.{kind}", "wb") as file:
        edited = table.set_column(column, "subclass", [["polo", "polo", "coat"]])
        write_tables([edited.drop_columns("embedding")], kind, file, True)
    assert [(c.product_id, c.value) for c in hangtag.correct(location, path)] == [("9", "coat")]


def test_a_whole_record_can_be_edited(location):
    records = [one.to_dict() for one in hangtag.results(location)]
    records[0]["garments"][0]["subclass"] = "coat"
    assert [(c.product_id, c.value) for c in hangtag.correct(location, records)] == [
        ("007", "coat")
    ]


def test_a_product_is_found_by_its_page_and_in_every_country(tmp_path):
    page = "https://acme.example/polo"
    text = [{"url": page, "title": "Polo", "country": country} for country in ("DE", "FR")]
    hangtag.run(text, out=tmp_path, no_photos=True, book="starter")
    made = hangtag.correct(tmp_path, {"link": f"{page}?utm_source=mail", "category": "coat"})
    assert sorted(one.country for one in made) == ["DE", "FR"]
    made = hangtag.correct(tmp_path, {"url": page, "country": "France", "category": "parka"})
    assert [one.country for one in made] == ["FR"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "9", "category": "coat"}, "several shops (acme, other)"),
        ({"id": "007", "subclass": "coat", "superclass": "dress"}, "coat is no dress"),
        ({"id": "007", "match": "same"}, "needs a rival_id"),
        ({"id": "007", "field": "price", "value": "3"}, "not 'price'"),
        ({"id": "007", "category": "M?n > Tops", "confidence": 1}, "the shop's own"),
        ({"category": "coat"}, "no id, url or image_url"),
    ],
)
def test_an_unclear_row_is_named_and_costs_the_others_nothing(location, caplog, row, message):
    store(location, record("9", shop="Other"))
    assert len(hangtag.correct(location, [row, {"id": "-8", "color": "navy"}])) == 1
    assert "line 1 skipped" in caplog.text and message in caplog.text


def test_names_are_found_as_other_programs_write_them(tmp_path):
    store(tmp_path, record("12345", shop="Müller Mode"), record("12345"))
    (made,) = correct(tmp_path, "12,345.00", shop="MU\u0308LLER\xa0Mode", category="Ｃoats")
    assert (made.shop, made.value) == ("Müller Mode", "coat")


def test_a_table_of_something_else_is_refused(location, tmp_path):
    (path := tmp_path / "prices.csv").write_text("id,price\n9,10\n")
    for name, message in ((path, "it needs an id column, and one of"), ("none.csv", "No such")):
        with pytest.raises(HangtagError, match=message):
            hangtag.correct(location, name)
