"""The vision cache saves work, and never answers for a photo, model or option that has changed."""

import io
import re
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hangtag
from hangtag import local_photos
from hangtag.engines import loading
from hangtag.engines.model_folder import SHIPPED
from hangtag.pipeline import pool
from hangtag.pipeline.photos import Downloader
from hangtag.pipeline.vision_cache import cache_version, source_files
from hangtag.shared.download.validators import Validator
from hangtag.shared.ledger.client import Ledger
from hangtag.shared.ledger.key_value import RedisStore
from hangtag.shared.settings import Settings
from hangtag.shared.storage.key_value import SqliteStore
from hangtag.shared.taxonomy import STANDARD
from tests.support.helpers import IMAGES
from tests.support.thumbnails import thumbnail_files, thumbnails_in


@pytest.fixture
def run(engines, tmp_path, monkeypatch):
    """Gives the records, and how many photos went through the engines."""
    for tower in Settings.load().cache_folder.glob("siglip-int8-*"):
        (tmp_path / tower.name).symlink_to(tower)
    seen, find_garments, load = [], pool.find_garments, local_photos.load_engines
    monkeypatch.setattr(
        pool,
        "find_garments",
        lambda e, photos, w: seen.extend(photos) or find_garments(e, photos, w),
    )
    monkeypatch.setattr(
        local_photos, "load_engines", lambda given: load(given) if given.models else engines
    )

    def counted(*products, **settings):
        seen.clear()
        usual = {"cache": tmp_path, "allow_hosts": "127.0.0.1", "vision_cache_mb": 10}
        return hangtag.run(*products, **usual | settings), len(seen)

    return counted


def names(records):
    return [record.garments[0].subclass for record in records]


@pytest.mark.parametrize(("validator", "status"), [("tag", 304), ("date", 304), ("none", 200)])
def test_an_unchanged_photo_is_not_seen_again_and_a_changed_one_is(run, shop, validator, status):
    product = {"image_url": f"{shop.url}/jeans.jpg?validator={validator}"}
    (first,), seen_first = run(product)
    (second,), seen_again = run(product | {"brand": "Gucci", "country": "US"})
    assert (seen_first, seen_again, shop.statuses) == (1, 0, [200, status])
    assert second.garments == first.garments and second.price.amount > 2 * first.price.amount

    # Its new date is the earlier, for which the server still answers 304.
    shop.files["jeans.jpg"], shop.modified = shop.files["hoodie.jpg"], shop.modified - 100
    assert names(run(product)[0]) == ["hoodie"]


def test_a_change_within_the_second_of_the_last_is_noticed(run, shop):
    shop.modified, url = int(time.time()), f"{shop.url}/jeans.jpg?validator=date"
    run(url)
    shop.files["jeans.jpg"] = shop.files["hoodie.jpg"]
    assert names(run(url)[0]) == ["hoodie"]


def test_a_validator_holds_only_where_the_redirect_led(run, shop):
    found = []
    for name in ("jeans", "jeans", "hoodie"):
        shop.moved_to = f"/{name}.jpg?validator=date"
        found += names(run({"image_url": f"{shop.url}/redirect"})[0])
    assert (found, shop.statuses) == (["jeans", "jeans", "hoodie"], [200, 304, 200])


def test_a_photo_that_is_gone_fails(run, shop):
    run(url := f"{shop.url}/jeans.jpg")
    del shop.files["jeans.jpg"]
    assert run(url)[0][0].error.code == "not_found"


def test_one_photo_in_many_countries_is_seen_once(run, shop):
    countries = "DE FR GB US JP ES IT".split()
    offers = [{"image_url": f"{shop.url}/jeans.jpg?in={c}", "country": c} for c in countries]
    records, seen = run(offers, IMAGES / "jeans.jpg", threads=3)
    assert (names(records), seen) == (["jeans"] * 8, 1)


def test_other_models_options_or_titles_are_not_answered_from_it(run, shop, tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "models")
    (folder / "taxonomy.json").write_bytes(STANDARD.written().replace(b'"bottom"', b'"legwear"'))
    url = f"{shop.url}/jeans.jpg"
    run({"image_url": url, "title": "Chinos"}, shortcut="broad")
    changes = [{}, {"models": folder}, {"masks": True}, {"colors": 2}]
    assert [run(url, **change)[1] for change in changes] == [1] * 4
    assert [run(url)[1], run(url, vision_cache_mb=0)[1]] == [0, 1]


def test_thumbnails_are_stored_once_and_drawn_again_without_the_engines(run, shop, tmp_path):
    product, first = {"id": "1", "image_url": f"{shop.url}/jeans.jpg"}, tmp_path / "first"
    (record,), _ = run(product, out=first, job="monday", previews=0)
    assert thumbnails_in(first) == {("monday", "1"): None}
    assert run(product, out=first, job="monday")[1] == 0  # whose record is not stored again
    files = thumbnail_files(first)
    assert run(product, out=first, job="tuesday")[1] == 0
    assert (shop.statuses, thumbnail_files(first)) == ([200, 200, 304], files)

    assert run(product, out=tmp_path / "second")[1] == 0
    run(product, out=tmp_path / "uncached", vision_cache_mb=0)
    others = (tmp_path / name for name in ("first", "second", "uncached"))
    preview, *rest = (one for location in others for one in thumbnails_in(location).values())
    assert rest == [preview] * 3
    assert Image.open(io.BytesIO(preview.jpeg)).size == preview.size == (256, 320)
    ((box, path),) = preview.outlines
    corners = [int(number) * 750 / 320 for number in re.findall(r"\d+", path)]
    xs, ys = corners[::2], corners[1::2]
    assert box == record.garments[0].box
    assert (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)) == pytest.approx(box, abs=8)

    with closing(sqlite3.connect(tmp_path / "vision.sqlite")) as cache:
        assert cache.execute("select sum(length(value)) from entries").fetchone()[0] < 1000


def test_a_changed_photo_gets_a_new_thumbnail_and_its_past_keeps_the_old(run, shop, tmp_path):
    products = [
        {"id": name, "image_url": f"{shop.url}/{name}.jpg"} for name in ("jeans", "handbag")
    ]
    run(products, out=tmp_path / "out", job="monday")
    shop.files["jeans.jpg"] = shop.files["handbag.jpg"]
    run(products, out=tmp_path / "out", job="tuesday")
    found = thumbnails_in(tmp_path / "out")
    assert found["tuesday", "jeans"] == found["monday", "handbag"] != found["monday", "jeans"]
    assert all(found.values())


def test_a_damaged_cache_costs_only_time(run, tmp_path, caplog):
    (tmp_path / "vision.sqlite").write_bytes(b"?" * 5000)
    assert [run(IMAGES / "jeans.jpg")[1] for _ in range(3)] == [1, 1, 0]
    assert len(caplog.messages) == 1


def fill(store):
    """Puts in five times its limit, and uses one entry all along."""
    store.put({"used": b"1", "idle": b"2"})
    for number in range(1000):
        store.put({f"key {number}": bytes(2500)})
        assert store.get(["used"]) == [b"1"]
    assert store.get(["idle", "key 950"]) == [None, bytes(2500)]


def test_the_file_keeps_within_its_limit(tmp_path):
    with closing(SqliteStore(tmp_path / "store", 500_000)) as store:
        fill(store)
    assert 300_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 500_000


@pytest.mark.parametrize(("photos", "warnings"), [(100, 0), (300, 1)])
def test_a_cache_says_when_one_crawl_does_not_fit(tmp_path, caplog, photos, warnings):
    for day in range(4):  # what earlier days left is dropped without a word
        caplog.clear()
        with closing(SqliteStore(tmp_path / "store", 500_000)) as store:
            for number in range(photos):
                store.put({f"{day} {number}": bytes(1800)})
        assert caplog.text.count("too small for this job") == warnings


def test_redis_keeps_within_a_quarter_of_its_memory_and_says_so(redis, caplog):
    redis.client.config_set("maxmemory", 4_000_000)
    fill(RedisStore(Ledger(redis.url), 10**9))
    used = [redis.client.memory_usage(key, samples=0) for key in redis.client.scan_iter()]
    assert 400_000 < sum(used) <= 1_000_000
    assert caplog.text.count("the vision cache of 1 MB is too small") == 1


def test_the_fleet_shares_it(fleet, shop):
    gpu, _ = fleet.start_both()
    feed = fleet.feed(f"{shop.url}/{name}.jpg" for name in ("jeans", "hoodie"))
    fleet.hangtag("enqueue", feed, "--job", "monday", "--wait")
    gpu.process.terminate()
    gpu.process.wait()
    fleet.start("gpu").ready()
    shop.files["hoodie.jpg"] = shop.files["t-shirt.jpg"]
    fleet.hangtag("enqueue", feed, "--job", "tuesday", "--wait")
    before, after = (
        {r["id"]: r["garments"] for r in fleet.records("--job", job)}
        for job in ("monday", "tuesday")
    )
    assert sorted(shop.statuses) == [200, 200, 200, 304]
    assert [before[name] == after[name] for name in sorted(before)] == [True, False]


@given(st.dictionaries(st.sampled_from(["ETag", "Last-Modified", "Date"]), st.text()))
def test_a_validator_is_only_ever_plain_text(headers):
    validator = Validator.of("url", headers)
    assert validator is None or (validator.value.isascii() and validator.value.isprintable())


def test_each_back_end_and_precision_has_its_own_entries(engines, monkeypatch):
    versions = set()
    for backend, bfloat16 in [("cpu", True), ("cpu", False), ("cuda", True), ("tensorrt", True)]:
        monkeypatch.setattr(loading, "has_bfloat16", lambda found=bfloat16: found)
        versions.add(cache_version(replace(engines, backend=backend)))
    assert len(versions) == 4


def test_the_version_covers_the_code_in_sub_packages():
    assert {"images.py", "instances.py", "colors.py", "garments.py"} <= {
        path.name for path in source_files()
    }


def test_not_modified_is_an_answer_and_no_error(shop):
    with closing(Downloader(Settings.load(allow_hosts="127.0.0.1"))) as downloader:
        with downloader.start(url := f"{shop.url}/jeans.jpg").result() as first:
            assert not first.not_modified
        with downloader.start(url, first.validator).result() as second:
            assert second.not_modified and second.read() == b""
