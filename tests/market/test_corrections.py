"""Corrections are stored beside the records, and laid over whatever is read."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

import hangtag
from hangtag.market.corrections import log
from hangtag.market.corrections.store import choices
from hangtag.market.rows import GARMENT, PRICE, row_of, table_of
from hangtag.market.selection import Selected, Selection
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Color
from hangtag.shared.storage.s3 import Bucket
from tests.support.corrections import JEANS, POLO, correct, opened, shown, wearing
from tests.support.locations import crawl, day, record, store, text_run


def test_a_correction_shows_at_once_and_undoing_it_brings_back_the_one_before(tmp_path):
    crawl(tmp_path, 0, {"a": 10, "b": 10})
    catalogue, at = opened(tmp_path)
    selected, corrections = Selected(catalogue, Selection()), catalogue.corrections

    def seen():
        (table,) = selected.tables(["subclass", "flags"])
        return table["subclass"].to_pylist(), table["flags"].to_pylist()

    versions = {catalogue.version}
    first = corrections.add(at["a"], "category", "Henley")
    second = corrections.add(at["a"], "category", "Sweaters")
    assert (first.value, first.was, second.was) == ("henley", "polo", "polo")
    assert seen() == (["sweater", "polo"], ["corrected", None])
    assert corrections.active() == [second, first]
    for undone, left in ((second, "henley"), (first, "polo")):
        versions.add(catalogue.version)
        corrections.undo(undone.id)
        assert seen()[0] == [left, "polo"]
    assert seen()[1] == [None, None] and len(versions | {catalogue.version}) == 4
    assert opened(tmp_path)[0].version == catalogue.version
    with pytest.raises(HangtagError, match="undone already"):
        corrections.undo(first.id)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, "category", "hodie"), "try hoodie"),
        ((0, "color", "sparkly"), "is no color"),
        ((0, "garment", "1"), r"which are 0 \(polo\)"),
        ((0, "garment", "-1"), "not one of its garments"),
        ((0, "match", "same"), "needs a rival"),
        ((0, "match", "same", 1), "another shop"),
        ((1, "color", "red"), "no garment"),
        ((0, "price", "3"), "cannot be corrected"),
        ((2, "category", "polo"), "no record"),
    ],
)
def test_a_bad_value_is_refused_and_stores_nothing(tmp_path, arguments, message):
    store(tmp_path, record("a"), record("b", "no_garment"))
    with pytest.raises(HangtagError, match=message):
        opened(tmp_path)[0].corrections.add(*arguments)
    assert not (tmp_path / "_corrections").exists()


def test_every_choice_is_taken_as_it_is(tmp_path):
    store(tmp_path, record("a"))
    for field in ("category", "color"):
        rows = [{"id": "a", field: value} for value in choices(field)]
        (kept,) = hangtag.correct(tmp_path, rows, dry_run=True)
        assert kept.value == choices(field)[-1]


def test_a_confirmation_counts_as_right_and_marks_nothing(tmp_path):
    doubted = replace(record("a"), flags=["title_disagrees"])
    store(tmp_path, doubted, wearing("b", JEANS), record("c"), record("d"))
    correct(tmp_path, "a", category="polo", garment=0)
    correct(tmp_path, "b", category="bottom", color="blue")
    correct(tmp_path, "c", category="coat", color="navy")
    correct(tmp_path, "c", category="parka")
    assert shown(tmp_path) == {
        "a": ("polo", "red"),
        "b": ("jeans", "denim"),
        "c": ("parka", "navy", "corrected"),
        "d": ("polo", "red"),
    }
    expected = {"category": (2, 3), "color": (1, 2), "garment": (1, 1), "match": (0, 0)}
    assert opened(tmp_path)[0].corrections.accuracy() == expected


def test_corrections_outlive_the_catalogue_a_new_crawl_and_a_new_model(tmp_path):
    store(tmp_path, *(wearing(id, POLO, JEANS, date=day(0)) for id in "abc"))
    correct(tmp_path, "a", garment=1)
    correct(tmp_path, "b", category="polo")
    correct(tmp_path, "c", color="pink")
    assert shown(tmp_path)["a"] == ("jeans", "denim", "corrected")
    shutil.rmtree(tmp_path / "_catalogue")

    coat = replace(POLO, superclass="outerwear", subclass="coat", box=(20, 0, 9, 9))
    misread = replace(JEANS, zone="upper", superclass="top", subclass="tunic", box=(0, 11, 9, 20))
    shirt = replace(POLO, subclass="t-shirt", colors=[Color("rust", "orange", "#b8541e", 1)])
    later = wearing("a", coat, POLO, misread), wearing("b", shirt), wearing("c", shirt)
    store(tmp_path, *(replace(one, date=day(1)) for one in later))
    assert shown(tmp_path, since=day(1)) == {
        "a": ("tunic", "denim", "corrected"),
        "b": ("polo", "rust", "corrected"),
        "c": ("t-shirt", "pink", "corrected"),
    }
    text_run(tmp_path, [{"shop": "Acme", "id": "a", "title": "Coat", "date": day(2)}])
    assert shown(tmp_path, since=day(2)) == {"a": ("tunic", "denim", "earlier_photo", "corrected")}


def test_a_colour_stays_with_its_photo_and_a_category_with_its_product(tmp_path):
    black = replace(POLO, colors=[Color("black", "black", "#0c0c0c", 1)])
    dark = replace(POLO, colors=[Color("black", "black", "#1e2030", 1)])
    photos = {"black.jpg": black, "navy.jpg": dark}
    store(tmp_path, *(wearing("a", g, image_url=url, date=day(0)) for url, g in photos.items()))
    with pytest.raises(HangtagError, match="no correction that can be stored"):
        correct(tmp_path, "a", color="navy")
    correct(tmp_path, "a", image_url="navy.jpg", color="navy", category="henley")
    store(tmp_path, wearing("a", dark, image_url="moved.jpg", date=day(1)))
    firsts = {one.image_url: one.garments[0] for one in hangtag.results(tmp_path)}
    assert {url: (g.subclass, g.colors[0].name) for url, g in firsts.items()} == {
        "black.jpg": ("henley", "black"),
        "navy.jpg": ("henley", "navy"),
        "moved.jpg": ("henley", "navy"),
    }


def test_rows_and_records_agree_whatever_is_corrected(tmp_path):
    failed, empty = record("e", "failed"), record("f", "no_garment")
    store(tmp_path, *(wearing(id, POLO, JEANS) for id in "abcd"), failed, empty, wearing("g", POLO))
    correct(tmp_path, "a", category="shorts")
    correct(tmp_path, "b", category="other")
    correct(tmp_path, "c", category="polo")
    correct(tmp_path, "c", garment="lower", color="black")
    correct(tmp_path, "d", category="dress")
    correct(tmp_path, "e", category="coat")
    correct(tmp_path, "f", category="coat", color="camel")
    correct(tmp_path, "g", category="mini-skirt")
    assert shown(tmp_path) == {
        "a": ("shorts", "denim", "corrected"),
        "b": (None, None, "corrected"),
        "c": ("jeans", "black", "corrected"),
        "d": ("dress", "red", "corrected"),
        "e": ("coat", None, "corrected"),
        "f": ("coat", "camel", "corrected"),
        "g": ("mini-skirt", "red", "corrected"),
    }
    selected = Selected(opened(tmp_path)[0], Selection())
    columns, records = [*GARMENT, *PRICE, "status", "flags"], list(selected.records())
    rows = selected.photos.take(selected.positions, columns).select(columns)
    assert rows.to_pylist() == table_of(list(map(row_of, records))).select(columns).to_pylist()
    assert rows["status"].to_pylist() == ["ok", "no_garment", "ok", "ok", "failed", "ok", "ok"]
    assert np.flatnonzero(rows["price"].is_null()).tolist() == [1, 4]
    assert records[6].garments[0].attributes == {}
    assert list(shown(tmp_path, category="lower")) == ["a", "c", "g"]


def test_a_name_of_the_users_own_taxonomy_is_known(tmp_path):
    store(tmp_path, record("a"), wearing("b", replace(POLO, superclass="robe", subclass="haori")))
    correct(tmp_path, "a", category="Haori")
    assert list(shown(tmp_path, category="robe")) == ["a", "b"]


def test_two_writers_lose_nothing_and_see_each_other(tmp_path):
    crawl(tmp_path, 0, dict.fromkeys(map(str, range(16)), 10))
    (one, at), (other, _) = opened(tmp_path), opened(tmp_path)

    def add(number):
        return (one, other)[number % 2].corrections.add(at[str(number)], "color", "navy")

    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(add, range(16)))
    one.corrections.undo(added[1].id)
    other.update()
    assert {c.id for c in other.corrections.active()} == {c.id for c in added} - {added[1].id}
    assert one.version == other.version


def test_the_later_correction_wins_though_its_clock_is_behind(tmp_path):
    store(tmp_path, record("a"))
    correct(tmp_path, "a", category="coat")
    (path,) = (tmp_path / "_corrections").iterdir()
    path.rename(path.with_name(f"2999{path.name[4:]}"))
    correct(tmp_path, "a", category="parka")
    assert shown(tmp_path)["a"][0] == "parka"


def test_a_damaged_file_costs_only_itself_and_a_later_format_is_refused(tmp_path, caplog):
    crawl(tmp_path, 0, {"a": 10, "b": 10})
    for id in "ab":
        correct(tmp_path, id, category="coat")
    path = min((tmp_path / "_corrections").iterdir())
    path.write_bytes(path.read_bytes()[:50])
    assert [one[0] for one in shown(tmp_path).values()] == ["polo", "coat"]
    assert f"{path.name} is damaged" in caplog.text
    path.write_text('{"format": 2, "added": 1}')
    with pytest.raises(HangtagError, match="upgrade hangtag"):
        shown(tmp_path)


def test_on_s3_many_corrections_are_read_in_one_request(minio, tmp_path, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / "one"))
    monkeypatch.setattr(log, "SUMMARIZED_FROM", 3)
    crawl(location := "s3://hangtag/out", 0, dict.fromkeys("abcd", 10))
    catalogue, at = opened(location)
    added = [catalogue.corrections.add(at[id], "category", "coat") for id in "abc"]
    assert hangtag.correct(location, undo=added[0].id)[0].product_id == "a"

    monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / "other"))
    fetched, get = [], Bucket.get
    monkeypatch.setattr(Bucket, "get", lambda self, key: fetched.append(key) or get(self, key))
    assert [one[0] for one in shown(location).values()] == ["polo", "coat", "coat", "polo"]
    assert sum(key.startswith("_corrections") for key in fetched) == 1  # the undoing
