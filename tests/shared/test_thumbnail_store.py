"""Each thumbnail is stored once, and found again with few requests."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Preview
from hangtag.shared.storage import thumbnail_index, thumbnails
from hangtag.shared.storage.blobs import Folder, open_blobs
from hangtag.shared.storage.thumbnails import MERGED_FROM, ThumbnailStore, thumbnail_id
from tests.support.thumbnails import thumbnail_files


def preview(number, box=(0, 0, 9, 9)):
    return Preview(random.Random(number).randbytes(5000), (4, 5), [(box, "M0 0 4 0 4 5Z")])


def seen(url, day=1):
    return f"https://shop.example/{url}.jpg", f"2026-09-{day:02}T12:00:00.000000Z"


def opened(location):
    (store := ThumbnailStore(open_blobs(str(location)))).refresh()
    return store


def test_a_record_gets_the_photo_of_its_own_time(tmp_path):
    for day, number in [(2, 1), (3, 1), (4, 2), (6, 1)]:
        opened(tmp_path).add([(seen("a", day), preview(number))])
    found = opened(tmp_path).read([*(seen("a", day) for day in range(1, 8)), seen("b")])
    assert found == [*map(preview, [1, 1, 1, 2, 2, 1, 1]), None]
    assert len([*tmp_path.glob("*/*/packs/*")]) == 2


def test_another_crawl_stores_nothing_and_another_url_no_picture(tmp_path):
    opened(tmp_path).add([(seen(n), preview(n % 2)) for n in range(4)])
    index, pack = thumbnail_files(tmp_path)
    assert 10_000 < pack.stat().st_size < 10_200
    opened(tmp_path).add([(seen(0, 2), preview(0)), (seen(1, 2), thumbnail_id(preview(1)))])
    assert thumbnail_files(tmp_path) == [index, pack]

    opened(tmp_path).add([(seen("moved", 2), thumbnail_id(preview(1)))])
    assert opened(tmp_path).read([seen("moved", 2)]) == [preview(1)]
    assert [*pack.parent.iterdir()] == [pack]


def test_other_boxes_make_another_thumbnail(tmp_path):
    both = [preview(1), preview(1, box=(1, 1, 8, 8))]
    opened(tmp_path).add([(seen("a", day), one) for day, one in enumerate(both, 1)])
    assert opened(tmp_path).read([seen("a", 1), seen("a", 2)]) == both


def test_writers_merge_the_index_and_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "FULL_LINKS", 40)
    monkeypatch.setattr(thumbnail_index, "IN_MEMORY_BYTES", 500)

    def write(first):
        store = opened(tmp_path)
        for number in range(first, 150, 3):
            store.add([(seen(number), preview(number))])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    reader = opened(tmp_path)
    assert reader.read(list(map(seen, range(150)))) == list(map(preview, range(150)))
    assert len(reader.files) < 2 * MERGED_FROM
    assert len([*tmp_path.glob("*/*/index/*")]) < 75


def test_an_index_that_may_not_be_deleted_from_is_still_merged(tmp_path):
    class Undeletable(Folder):
        def delete(self, key):
            raise HangtagError("Access Denied")

    for number in range(3 * MERGED_FROM):
        ThumbnailStore(Undeletable(str(tmp_path))).add([(seen(number), preview(number))])
    assert len((reader := opened(tmp_path)).files) == 3
    assert reader.read([seen(0), seen(47)]) == [preview(0), preview(47)]


def test_damage_costs_only_the_thumbnails_that_it_touches(tmp_path, caplog):
    opened(tmp_path).add([(seen(n), preview(n)) for n in range(3)])
    index, pack = thumbnail_files(tmp_path)
    opened(tmp_path).add([(seen(3), preview(3))])

    def found():
        return [one is not None for one in opened(tmp_path).read(list(map(seen, range(4))))]

    pack.write_bytes(pack.read_bytes()[:100] + b"??" + pack.read_bytes()[102:-10])
    assert found() == [False, True, False, True]
    pack.unlink()
    assert found() == [False, False, False, True]
    index.write_bytes(index.read_bytes()[:-8])
    opened(tmp_path).add([(seen(0, 2), preview(0))])
    assert found() == [True, False, False, True] and index.name in caplog.text


@pytest.fixture
def bucket(minio, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return "s3://hangtag/results"


def test_s3_is_asked_for_ranges_and_not_for_each_thumbnail(bucket):
    store, requests = opened(bucket), []
    events = store.blobs.client.meta.events
    events.register("before-send", lambda request, **_: requests.append(request))
    store.add([(seen(n), preview(n)) for n in range(500)])
    assert [request.method for request in requests] == ["GET", "PUT", "PUT"]

    requests.clear()
    wanted = [400, *range(60), 400]
    assert store.read(list(map(seen, wanted))) == list(map(preview, wanted))
    spans = [request.headers["Range"][6:].split(b"-") for request in requests]
    assert sorted((int(last) - int(first)) // 5000 for first, last in spans) == [1, 60]

    opened(bucket).add([(seen("new"), preview(999))])
    store.refresh(since=time.monotonic())
    assert store.has(thumbnail_id(preview(999))) and not store.has(thumbnail_id(preview(998)))
