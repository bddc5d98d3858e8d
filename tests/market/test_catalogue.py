"""The catalogue gives the answers of a plain scan of the parts, whatever state it is in."""

import os
import shutil
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from unittest import mock

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hangtag
from hangtag.market import catalogue as catalogues
from hangtag.market import segments, snapshots
from hangtag.market.files import TABLES, CatalogueFiles
from hangtag.market.rows import day_of
from hangtag.market.selection import Selected, Selection
from hangtag.market.tables import BATCH_BYTES
from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.blobs import Folder
from hangtag.shared.storage.results import decode_record
from hangtag.shared.storage.s3 import Bucket
from tests.support.helpers import HANGTAG, IMAGES, json_lines
from tests.support.helpers import hangtag as command
from tests.support.locations import at, crawl, day, record, store

RECORDS = st.builds(
    record,
    id=st.sampled_from("abc"),
    status=st.sampled_from(["ok", "no_garment", "failed"]),
    at=st.builds(at, st.integers(0, 2), st.integers(0, 59)),
    job=st.sampled_from(["x", "y"]),
    date=st.sampled_from([None, day(0), day(1)]),
    country=st.sampled_from([None, "DE"]),
    price=st.none() | st.integers(1, 999).map(float),
)
STEPS = st.lists(RECORDS, min_size=1, max_size=4) | st.sampled_from(
    ["read", "read", "delete it", "lose a file", "cut a file", "delete a part", "backdate a part"]
)


def parts_in(location):
    return sorted(Path(location).glob("job=*/*/part-*"), key=lambda path: path.name)


def files_in(location):
    return sorted(Path(location).glob("_catalogue/*/*/*.parquet"))


def scanned(location, key, first=lambda _: 0, among=lambda _: True):
    lines = [line for part in parts_in(location) for line in part.read_bytes().splitlines()]
    best = {}
    for place, one in enumerate(filter(among, map(decode_record, lines))):
        rank = first(one), one.status != "failed", one.processed_at, place
        best[key(one)] = max(best.get(key(one), ((), None)), (rank, one))
    return [one for _, one in sorted(best.values(), key=lambda pair: pair[0][-1])]


def latest(location, priced):
    selected = Selected(
        catalogues.Catalogue.open(location), Selection(per="product", priced=priced)
    )
    tables = selected.tables(["id", "listed_price", "processed_at"])
    return [
        (row["id"], row["listed_price"], row["processed_at"])
        for t in tables
        for row in t.to_pylist()
    ]


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=3, max_size=14), st.randoms())
def test_it_agrees_with_a_scan_of_the_parts(steps, dice):
    sizes = mock.patch.multiple(segments, SEGMENT_BYTES=6000, MERGED_FROM=2)
    with (
        tempfile.TemporaryDirectory() as location,
        sizes,
        mock.patch.object(snapshots, "FROM_ROWS", 2),
    ):
        for step in steps:
            files, parts = files_in(location), parts_in(location)
            if isinstance(step, list):
                store(location, *step)
            elif step == "read":
                catalogues.Catalogue.open(location)
            elif step == "delete it":
                shutil.rmtree(Path(location, "_catalogue"), ignore_errors=True)
            elif step == "lose a file" and files:
                dice.choice(files).unlink()
            elif step == "cut a file" and files:
                os.truncate(dice.choice(files), 100)
            elif step == "delete a part" and parts:
                dice.choice(parts).unlink()
            elif step == "backdate a part" and parts:
                parts[-1].rename(parts[-1].with_name(f"{dice.choice(parts).stem}-late.jsonl"))
        assert list(hangtag.results(location)) == scanned(location, lambda r: r.offer)
        assert list(hangtag.results(location, all_jobs=True)) == scanned(
            location, lambda r: (r.offer, r.job)
        )
        for priced, among in ((False, bool), (True, lambda r: r.listed_price)):
            found = scanned(location, lambda r: (r.id, r.country), day_of, among)
            assert latest(location, priced) == [
                (r.id, r.listed_price, datetime.fromisoformat(r.processed_at)) for r in found
            ]


# Dies in place of its nth rename, and so leaves whatever it was writing.
KILLED = """
import itertools, os, pathlib, sys, hangtag
from hangtag.market import segments
from hangtag.market.files import TABLES
segments.SEGMENT_BYTES, count, rename = 1, itertools.count(), pathlib.Path.replace
pathlib.Path.replace = lambda *two: os._exit(9) if next(count) == int(sys.argv[2]) else rename(*two)
list(hangtag.changes(sys.argv[1]))
"""


def test_an_update_that_is_killed_or_raced_changes_no_answer(tmp_path):
    crawl(tmp_path, 0, {"a": 10, "b": 20})
    crawl(tmp_path, 1, {"a": 8, "c": 30})
    expected = list(hangtag.results(tmp_path)), list(hangtag.changes(tmp_path))
    for write in range(5):
        shutil.rmtree(tmp_path / "_catalogue")
        assert subprocess.call([sys.executable, "-c", KILLED, tmp_path, str(write)]) == 9
        assert (list(hangtag.results(tmp_path)), list(hangtag.changes(tmp_path))) == expected
    shutil.rmtree(tmp_path / "_catalogue")
    racing = [subprocess.Popen([HANGTAG, "changes", tmp_path], stdout=-1) for _ in range(4)]
    assert [len(process.communicate()[0].splitlines()) for process in racing] == [3] * 4
    assert len(files_in(tmp_path)) == len(TABLES)


def test_processes_make_the_catalogue_that_one_makes(tmp_path):
    for number in range(12):
        crawl(tmp_path, number, {f"{n:0>999}": 50 - number for n in range(400)})
    os.truncate(parts_in(tmp_path)[-2], 5000)

    def made(threads):
        shutil.rmtree(tmp_path / "_catalogue", ignore_errors=True)
        done = subprocess.run(
            [HANGTAG, "changes", tmp_path],
            env=os.environ | {"HANGTAG_THREADS": threads},
            capture_output=True,
            check=True,
        )
        return done.stdout, done.stderr, {path: path.read_bytes() for path in files_in(tmp_path)}

    assert sum(path.stat().st_size for path in parts_in(tmp_path)) > 4 * BATCH_BYTES
    alone = made("1")
    assert b"is cut off" in alone[1] and made("2") == alone


@pytest.mark.parametrize("kind", [Folder, Bucket])
def test_a_short_run_lists_once_and_leaves_nothing_to_take_in(kind, request, tmp_path, monkeypatch):
    location = str(tmp_path / "out")
    if kind is Bucket:
        location = "s3://hangtag/short"
        for name, value in request.getfixturevalue("minio").env.items():
            monkeypatch.setenv(name, value)
    monkeypatch.setattr(catalogues, "FRESH_SECONDS", 3600)
    crawl(location, 0, {"a": 10})
    with mock.patch.object(
        catalogues.Catalogue, "update", autospec=True, side_effect=catalogues.Catalogue.update
    ) as update:
        list(hangtag.run([{"id": "b", "title": "jeans"}], no_photos=True, out=location))
    assert update.call_count == 1
    with mock.patch.object(kind, "get", autospec=True, side_effect=kind.get) as get:
        assert [one.id for one in hangtag.results(location)] == ["a", "b"]
    assert not [call for call in get.call_args_list if call.args[1].endswith(".jsonl")]


def test_small_segments_are_merged_and_the_old_ones_go_later(tmp_path, monkeypatch):
    for number in range(segments.MERGED_FROM + 1):
        store(tmp_path, record(str(number)))
        catalogue = catalogues.Catalogue.open(str(tmp_path))
    assert len(catalogue.segments) == 1 and len(files_in(tmp_path)) > len(TABLES)
    monkeypatch.setattr(catalogues, "GRACE_SECONDS", -5)
    assert len(list(hangtag.results(tmp_path))) == segments.MERGED_FROM + 1
    assert len(files_in(tmp_path)) == len(TABLES)


def test_records_that_the_user_deletes_leave_the_catalogue(tmp_path):
    store(tmp_path, record("secret"))
    list(hangtag.results(tmp_path))
    parts_in(tmp_path)[0].unlink()
    assert list(hangtag.results(tmp_path)) == [] == files_in(tmp_path)


def test_the_present_is_read_from_a_snapshot_which_follows_the_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "FROM_ROWS", 4)
    monkeypatch.setattr(segments, "MERGED_FROM", 100)
    for number in range(10):
        crawl(tmp_path, number, {"a": 50 - number, f"day{number}": 5})
        found = latest(str(tmp_path), priced=True)
    assert [id for id, _, _ in found] == [f"day{n}" for n in range(9)] + ["a", "day9"]
    monkeypatch.setattr(catalogues, "GRACE_SECONDS", -5)
    catalogue, opened, path = catalogues.Catalogue.open(str(tmp_path)), set(), CatalogueFiles.path
    monkeypatch.setattr(CatalogueFiles, "path", lambda *given: opened.add(given[1]) or path(*given))
    assert latest(str(tmp_path), priced=False) == found
    assert opened <= set(catalogue.segments[-3:])
    (before,) = tmp_path.glob("_catalogue/*/latest/*")
    parts_in(tmp_path)[0].unlink()
    assert latest(str(tmp_path), priced=False) == found[1:]
    assert not before.exists()


def test_a_snapshot_keeps_the_photo_that_later_crawls_borrow(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "FROM_ROWS", 2)
    row = {"id": "a", "image_url": str(IMAGES / "jeans.jpg"), "price": "30 EUR"}
    (seen,) = hangtag.run(row | {"date": day(0)}, out=tmp_path)
    for number in range(1, 6):
        hangtag.run(row | {"date": day(number)}, out=tmp_path, no_photos=True)
    assert catalogues.Catalogue.open(str(tmp_path)).snapshot.rows == 2
    (now,) = hangtag.results(tmp_path, current=True)
    assert (now.date, now.garments) == (day(5), seen.garments)


def test_a_read_only_location_is_read_once(tmp_path, monkeypatch):
    def refuse(blobs, key, content, put=Folder.put):
        if blobs.root == location:
            raise HangtagError("read-only file system")
        put(blobs, key, content)

    crawl(location := tmp_path / "results", 0, {"a": 10})
    crawl(location, 1, {"a": 8})
    monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Folder, "put", refuse)
    assert [one.change for one in hangtag.changes(location)] == ["price_down"]
    monkeypatch.setattr(catalogues.Tables, "of_parts", None)
    assert len(list(hangtag.results(location))) == 2
    assert not (location / "_catalogue").exists()


def test_on_s3_parts_are_fetched_once_by_anyone(minio, tmp_path, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    fetched, get = [], Bucket.get
    monkeypatch.setattr(Bucket, "get", lambda self, key: fetched.append(key) or get(self, key))
    for number in range(20):
        crawl("s3://hangtag/out", number, {"a": 50 - number})
    for machine, parts, files in (("one", 20, 0), ("other", 0, 2), ("other", 0, 0)):
        monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / machine))
        fetched.clear()
        assert len(list(hangtag.results("s3://hangtag/out"))) == 20
        assert [sum(key.endswith(end) for key in fetched) for end in ("jsonl", "parquet")] == [
            parts,
            files,
        ]
    assert [one.new_price for one in hangtag.changes("s3://hangtag/out")] == [31]


def test_on_s3_another_machine_needs_only_the_snapshot(minio, tmp_path, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(snapshots, "FROM_ROWS", 4)
    monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / "one"))
    for number in range(4):
        crawl("s3://hangtag/latest", number, {"a": 50 - number})
    found, fetched, get = latest("s3://hangtag/latest", priced=True), [], Bucket.get
    monkeypatch.setattr(Bucket, "get", lambda self, key: fetched.append(key) or get(self, key))
    monkeypatch.setenv("HANGTAG_CACHE", str(tmp_path / "other"))
    assert latest("s3://hangtag/latest", priced=True) == found and found[0][:2] == ("a", 47)
    assert [key.split("/")[2] for key in fetched if key.endswith("parquet")] == ["latest"]


def test_damaged_and_foreign_files_are_named_every_time_and_cost_only_themselves(tmp_path):
    for name in "abc":
        store(tmp_path, record(f"{name}1"), record(f"{name}2"))
    emptied, cut, torn = parts_in(tmp_path)
    list(hangtag.results(tmp_path))
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes().splitlines(keepends=True)[0])
    torn.write_bytes(torn.read_bytes()[:-40])
    (tmp_path / "part-folder.jsonl").mkdir()
    (tmp_path / "part-0.jsonl").write_bytes(b"")
    (tmp_path / "part-1.jsonl").write_bytes(b'{"schema": 7}\n\xff\n' + b"[" * 100_000)
    for _ in range(2):
        done = command("results", tmp_path)
        assert [decode_record(line).id for line in done.stdout.splitlines()] == ["b1", "c1"]
        names = emptied.name, cut.name, torn.name, "part-0.jsonl", "part-1.jsonl"
        assert all(name in done.stderr for name in names)


def test_a_location_whose_name_looks_like_a_pattern(tmp_path):
    store(location := tmp_path / "day=1" / "it's [all]*", record("mine"))
    store(other := tmp_path / "day=1" / "it's a", record("other"))
    assert [[r["id"] for r in json_lines("results", one)] for one in (other, location)] == [
        ["other"],
        ["mine"],
    ]


def test_the_documented_query(tmp_path, monkeypatch):
    crawl(tmp_path / "results", 0, {"a": 10, "b": 30})
    crawl(tmp_path / "results", 0, {"a": 20})
    list(hangtag.results(tmp_path / "results"))
    manual = (Path(__file__).parents[2] / "docs" / "catalogue.md").read_text()
    monkeypatch.chdir(tmp_path)
    (row,) = duckdb.connect().execute(manual.split("```sql")[1].split("```")[0]).fetchall()
    assert (row[0], str(row[1]), *row[2:]) == ("Acme", day(0), "EUR", 2, pytest.approx(25))
