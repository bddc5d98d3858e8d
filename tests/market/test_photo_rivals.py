"""Embeddings are stored beside the records, and products are matched by them."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image, ImageOps

import hangtag
from hangtag.market.rivals import photos
from hangtag.shared.embeddings import SIZE
from hangtag.shared.records import Versions
from hangtag.shared.storage.results import Extras, ResultStore
from tests.support.helpers import IMAGES, json_lines
from tests.support.helpers import hangtag as command
from tests.support.locations import day, record, text_run

NAMES = ["t-shirt", "hoodie", "jeans", "sundress"]


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    """Their photos are mirrored and smaller, and one is of another colourway."""
    folder = tmp_path_factory.mktemp("photos")
    for name in NAMES[:3]:
        photo = ImageOps.mirror(Image.open(IMAGES / f"{name}.jpg")).reduce(2)
        photo.save(folder / f"{name}.jpg")
    Image.merge("RGB", Image.open(IMAGES / "t-shirt.jpg").split()[::-1]).save(folder / "blue.jpg")
    listed = [("Mine", IMAGES / f"{name}.jpg", 30) for name in NAMES]
    listed += [("Theirs", path, 20) for path in sorted(folder.iterdir())]
    return [
        {"shop": shop, "id": path.stem, "image_url": str(path), "price": price, "date": day(0)}
        for shop, path, price in listed
    ]


@pytest.fixture(scope="module")
def location(feed, tmp_path_factory):
    hangtag.run(feed, out=(out := tmp_path_factory.mktemp("results")))
    return out


def best(location):
    rows = hangtag.compare(location, "Mine")
    return {row.id: [(r.id, r.likeness) for r in row.rivals[:1]] for row in rows}


def test_photos_alone_find_the_same_garment_in_the_same_colour(location):
    found = best(location)
    assert [found[name][0][0] for name in NAMES[:3]] == NAMES[:3] and found["sundress"] == []
    (shirt,) = (row for row in hangtag.compare(location, "Mine") if row.id == "t-shirt")
    assert [rival.id for rival in shirt.rivals[:2]] == ["t-shirt", "blue"]
    assert shirt.rivals[0].score > 0.5 > shirt.rivals[1].score and not shirt.rivals[0].same
    assert all("embedding" not in line for line in command("results", location).stdout.split())


def test_the_fleet_stores_the_same_embeddings(location, feed, fleet, shop):
    fleet.start_both(real=True)
    with hangtag.Client("photos", redis_url=fleet.redis.url) as client:
        for row in feed:
            with open(row["image_url"], "rb") as file:
                shop.files[name := f"{row['shop']}-{row['id']}.jpg"] = file.read()
            client.add(row | {"image_url": f"{shop.url}/{name}"})
        client.wait()
    assert best(fleet.results) == best(location)


def test_they_outlast_the_catalogue_and_a_crawl_without_photos(location, feed, tmp_path):
    shutil.copytree(location, copy := tmp_path / "copy", ignore=lambda *_: ["_catalogue"])
    text_run(copy, [row | {"date": day(1), "image_url": None} for row in feed])
    assert best(copy) == best(location)


def test_damaged_embeddings_cost_no_record(location, feed, tmp_path, caplog):
    shutil.copytree(location, copy := tmp_path / "copy", ignore=lambda *_: ["_catalogue"])
    for path in copy.rglob("_embeddings-*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert len(list(hangtag.results(copy))) == len(feed)
    assert "is damaged, so its products are compared by text" in caplog.text
    with pytest.raises(hangtag.HangtagError, match="no photo embeddings"):
        list(hangtag.similar(IMAGES / "jeans.jpg", copy))


def test_embeddings_of_other_models_are_never_compared(tmp_path, caplog):
    other = Versions(segmenter="s", classifier="other", book="b")
    records = [record("1", shop="Mine"), record("2"), replace(record("3"), versions=other)]
    kept = [(one, Extras(embedding=bytes(range(SIZE)))) for one in records]
    ResultStore(str(tmp_path), write=True).write(kept)
    (row,) = hangtag.compare(tmp_path, "Mine")
    assert [(rival.id, rival.score > 0.9) for rival in row.rivals] == [("2", True), ("3", False)]
    assert "different models" in caplog.text
    with pytest.raises(hangtag.HangtagError, match="other models saw its photos"):
        list(hangtag.similar(IMAGES / "jeans.jpg", tmp_path))


def test_a_photo_that_is_nearer_to_another_of_ours_ranks_lower(tmp_path):
    angles = {("Mine", "a"): 0, ("Mine", "b"): 22, ("Acme", "like b"): 20, ("Acme", "like a"): -25}
    kept = []
    for (shop, id), degrees in angles.items():
        vector = np.zeros(SIZE, np.int8)
        vector[[0, 1, -1]] = 120 * np.cos(np.radians([degrees, degrees - 90, 0]))
        kept.append((record(id, shop=shop, brand=None), Extras(embedding=vector.tobytes())))
    ResultStore(str(tmp_path), write=True).write(kept)
    found = {row.id: [one.id for one in row.rivals] for row in hangtag.compare(tmp_path, "Mine")}
    assert found == {"a": ["like a", "like b"], "b": ["like b", "like a"]}


def test_similar(location):
    first, *others = json_lines("similar", IMAGES / "jeans.jpg", location, "--shop", "theirs")
    assert (first["id"], first["listed_price"], others) == ("jeans", 20, [])
    for photo, cause in [(IMAGES / "handbag.jpg", "shows no garment"), ("gone.jpg", "gone.jpg: ")]:
        with pytest.raises(hangtag.HangtagError, match=cause):
            hangtag.similar(photo, location)


@given(st.integers(0, 99), st.sampled_from([1, 7, 64, 640, 1000]), st.integers(1, 12))
def test_the_search_by_groups_is_exact(seed, width, most):
    scores = np.random.default_rng(seed).random((3, width))
    found = np.sort(photos.best_columns(scores, most))
    assert np.array_equal(found, np.sort(np.argsort(-scores)[:, :most]))
