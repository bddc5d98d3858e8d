"""Corrections in prices, changes and comparisons, and on near-identical photos."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

import hangtag
from hangtag.shared.embeddings import SIZE
from hangtag.shared.records import Versions
from hangtag.shared.storage.results import Extras, ResultStore
from tests.support.corrections import correct, shown
from tests.support.helpers import IMAGES
from tests.support.locations import crawl, day, record, text_run
from tests.support.market import market

MISNAMED = {"id": "x", "title": "cotton T-shirt", "brand": "Maison", "price": 800}


def feed(number):
    common = {"shop": "Acme", "date": day(number), "country": "DE", "currency": "EUR"}
    return [*market(300, **common), MISNAMED | common]


def latest(location, id):
    return list(hangtag.results(location, history=id))[-1]


def test_a_corrected_product_is_priced_as_its_new_category_in_its_own_market(tmp_path):
    before = text_run(tmp_path, feed(0), book=None)[-1].price
    assert (before.amount, before.verdict) == (pytest.approx(100, rel=0.3), "above")
    correct(tmp_path, "x", category="coat")
    after = latest(tmp_path, "x").price
    assert (after.amount, after.verdict) == (pytest.approx(800, rel=0.35), "within")
    assert list(hangtag.quote(tmp_path))[-1].price.amount == pytest.approx(800, rel=0.35)

    made = text_run(tmp_path, feed(1), book=None)[-1]
    assert made == latest(tmp_path, "x") and made.flags == ["corrected"]
    assert made.price.amount == pytest.approx(800, rel=0.35)
    earlier = next(hangtag.results(tmp_path, history="x")).price  # whose book is replaced
    assert earlier.amount == pytest.approx(800, rel=0.35) and "correction" in earlier.reason

    hangtag.correct(tmp_path, undo="last")
    assert latest(tmp_path, "x").price.amount == pytest.approx(100, rel=0.3)


def test_books_learn_from_corrected_categories(tmp_path):
    common = {"shop": "Acme", "brand": "Nordvik", "currency": "EUR", "country": "DE"}
    rows = [
        common | {"id": f"{n}", "title": f"T-shirt no{n}", "price": (20, 400)[n % 2] + n}
        for n in range(60)
    ]
    text_run(location := tmp_path / "results", rows)
    hangtag.correct(location, [{"id": row["id"], "category": "coat"} for row in rows[1::2]])
    new = [common | {"id": kind, "title": kind} for kind in ("T-shirt", "coat")]
    hangtag.fit_book(location, out=(book := tmp_path / "book.json"))
    for quotes in (hangtag.quote(new, book=book), hangtag.quote(rows + new, results=location)):
        *_, shirt, coat = (one.price.amount for one in quotes)
        assert shirt < 90 and coat > 250


def test_changes_are_filtered_and_marked_as_corrected(tmp_path):
    for number, price in enumerate((10, 8)):
        crawl(tmp_path, number, dict.fromkeys("ab", price))
    correct(tmp_path, "a", category="coat")
    found = [(one.id, one.subclass, one.flags) for one in hangtag.changes(tmp_path)]
    assert found == [("a", "coat", ["corrected"]), ("b", "polo", [])]
    assert [one.id for one in hangtag.changes(tmp_path, category="outerwear")] == ["a"]


@pytest.fixture
def shops(tmp_path):
    listed = [
        ("Mine", "jacket", "Fellwalk Ridgeline SL Jacket", 200),
        ("Theirs", "same", "Fellwalk Ridgeline SL Jacket", 100),
        ("Theirs", "other", "Fellwalk Summit Jacket", 400),
        ("Theirs", "jeans", "Straight jeans", 50),
    ]
    rows = [dict(zip(("shop", "id", "title", "price"), row, strict=True)) for row in listed]
    text_run(tmp_path, [row | {"currency": "EUR", "brand": "Fellwalk"} for row in rows])
    return tmp_path


def rivals(location, shop="Mine"):
    row = next(hangtag.compare(location, shop))
    return [(one.id, one.same, *one.flags) for one in row.rivals], row.market_price, row.flags


@pytest.mark.parametrize(
    ("rival", "match", "expected"),
    [
        ("same", "same", ([("same", True), ("other", False)], 100, [])),
        ("same", "different", ([("other", False)], 400, ["corrected"])),
        (
            "jeans",
            "similar",
            ([("same", True), ("jeans", False, "corrected"), ("other", False)], 100, ["corrected"]),
        ),
    ],
)
def test_a_corrected_match_changes_the_rivals(shops, rival, match, expected):
    (made,) = correct(shops, "jacket", rival_shop="theirs", rival_id=rival, match=match)
    assert made.was == {"same": "same", "jeans": "different"}[rival]
    assert rivals(shops) == expected


def test_a_match_holds_both_ways_and_sets_the_market_price(shops):
    correct(shops, "same", rival_id="jacket", match="no")
    correct(shops, "jeans", rival_id="jacket", match="yes")
    assert rivals(shops) == ([("jeans", True, "corrected"), ("other", False)], 50, ["corrected"])
    assert rivals(shops, "Theirs")[0] == []


def test_rivals_are_of_the_corrected_category(shops):
    correct(shops, "jacket", category="jeans")
    correct(shops, "other", category="other")
    assert rivals(shops) == ([("jeans", False)], 50, ["corrected"])


def test_copies_of_a_photo_follow_its_category_but_not_its_colour(tmp_path):
    shutil.copy(IMAGES / "t-shirt.jpg", tmp_path / "shirt.jpg")
    shutil.copy(IMAGES / "hoodie.jpg", tmp_path)
    photo = Image.open(IMAGES / "t-shirt.jpg")
    photo.resize([side * 4 // 5 for side in photo.size]).save(tmp_path / "copy.jpg", quality=70)

    def run(*names, **fields):
        rows = [{"id": n, "shop": n, "image_url": str(tmp_path / f"{n}.jpg")} for n in names]
        return hangtag.run([row | fields for row in rows], out=location, book="starter")

    location = tmp_path / "results"
    run("shirt", "copy", "hoodie")
    correct(location, "shirt", category="polo", color="orange")
    assert shown(location) == {
        "shirt": ("polo", "orange", "corrected"),
        "copy": ("polo", "red", "follows_correction"),
        "hoodie": ("hoodie", "light grey"),
    }
    (made,) = run("copy", id="new")
    assert made == latest(location, "new") and made.flags == ["follows_correction"]
    found = hangtag.similar(IMAGES / "t-shirt.jpg", location, shop="shirt")
    assert [(one.subclass, one.flags) for one in found] == [("polo", ["corrected"])]
    correct(location, "copy", category="t-shirt")
    assert shown(location)["copy"] == ("t-shirt", "red")
    hangtag.correct(location, undo=[one.id for one in hangtag.correct(location)])
    assert shown(location)["new"] == ("t-shirt", "red")


def test_a_photo_is_followed_under_a_new_model_unless_the_title_objects(tmp_path):
    def crawled(number, model, titles):
        vector = np.random.default_rng(number).bytes(SIZE)
        versions = Versions(segmenter="s", classifier=model, book="b")
        records = (record(id, title=title, date=day(number)) for id, title in titles.items())
        kept = [(replace(one, versions=versions), Extras(None, vector)) for one in records]
        ResultStore(str(tmp_path), write=True).write(kept)

    crawled(0, "old", {"a": "Polo"})
    correct(tmp_path, "a", category="coat")
    crawled(1, "new", {"a": "Polo", "b": "Polo", "c": "Wool coat", "d": None, "e": "Midi skirt"})
    found = {id: one[0] for id, one in shown(tmp_path, since=day(1)).items()}
    assert found == dict.fromkeys("abcd", "coat") | {"e": "polo"}
