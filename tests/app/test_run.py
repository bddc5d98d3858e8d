"""`hangtag run` and `hangtag results` as users call them, on the real models."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from pyarrow import parquet
from pycocotools import mask as run_lengths

import hangtag as library
from hangtag import local_photos
from hangtag.pipeline import record as record_stage
from hangtag.text.lexicon import Lexicon, category_of_words
from tests.support.helpers import EXAMPLES, HANGTAG, IMAGES, encoded, hangtag, json_lines

pytestmark = pytest.mark.usefixtures("engines")
FEED = EXAMPLES / "feed.csv"
JEANS = IMAGES / "jeans.jpg"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    assert hangtag("run", FEED, "--out", out, "--masks", cwd=out).stdout == ""
    return out


@pytest.fixture(scope="module")
def records(stored):
    return {record["id"]: record for record in json_lines("results", stored)}


@pytest.mark.parametrize(
    ("id", "superclass", "subclass", "family"),
    [
        ("1001", "top", "t-shirt", "red"),
        ("1003", "shirt", "casual-shirt", "green"),
        ("1004", "top", "hoodie", "grey"),
        ("1005", "bottom", "jeans", "blue"),
        ("1006", "dress", "sundress", "yellow"),
    ],
)
def test_the_examples_are_named_and_priced(records, id, superclass, subclass, family):
    record = records[id]
    (garment,) = record["garments"]
    assert (garment["superclass"], garment["subclass"]) == (superclass, subclass)
    assert garment["colors"][0]["family"] == family
    assert 0 < record["price"]["low"] < record["price"]["amount"] < record["price"]["high"]
    assert record["price"]["currency"] == record["listed_currency"]


def test_a_bag_is_no_garment(records):
    bag = records["1008"]
    assert (bag["status"], bag["garments"], bag["price"]) == ("no_garment", [], None)


def test_placeholders_are_no_garment(tmp_path):
    Image.new("RGB", (600, 750), "white").save(tmp_path / "blank.png")
    sign = Image.new("RGB", (600, 750), "#e4e4e4")
    ImageDraw.Draw(sign).text((300, 375), "No image available", "grey", anchor="mm", font_size=44)
    sign.save(tmp_path / "sign.png")
    assert [record.status for record in library.run(tmp_path)] == ["no_garment"] * 2


def test_mask_and_box_are_in_the_originals_pixels(records):
    garment = records["1001"]["garments"][0]
    pixels = np.asarray(Image.open(IMAGES / "t-shirt.jpg")).astype(int)
    red, mask = pixels[..., 0] - pixels[..., 1] > 50, run_lengths.decode(garment["mask"]) > 0
    assert (red & mask).sum() / (red | mask).sum() > 0.93
    assert run_lengths.toBbox(garment["mask"]).tolist() == garment["box"]


def test_a_pattern_is_more_complex_than_plain_cloth(records):
    plain, checked = (records[id]["garments"][0]["complexity"] for id in ("1001", "1003"))
    assert plain < checked


def test_python_gives_the_same_records_in_order(records):
    ours = [record.to_dict() for record in library.run(FEED, masks=True)]
    untimed = {"processed_at": None}
    assert [record | untimed for record in ours] == [
        records[id] | untimed for id in sorted(records)
    ]


def test_every_kind_of_input(shop):
    shop.files["feed.csv"] = b"id,image_url\nremote,hoodie.jpg\n"
    inputs = [JEANS, f"{shop.url}/t-shirt.jpg", f"{shop.url}/feed.csv", "-"]
    piped = json.dumps({"image_url": "sundress.jpg"})
    found = json_lines(
        "run", *inputs, input=piped, cwd=IMAGES, env={"HANGTAG_ALLOW_HOSTS": "127.0.0.1"}
    )
    assert [r["garments"][0]["subclass"] for r in found] == [
        "jeans",
        "t-shirt",
        "hoodie",
        "sundress",
    ]


def test_a_feed_from_the_web_cannot_name_local_files(shop):
    shop.files["feed.csv"] = f"image_url\n{JEANS}\nfile://{JEANS}\n".encode()
    records = library.run(f"{shop.url}/feed.csv", allow_hosts="127.0.0.1")
    assert [record.error.code for record in records] == ["not_found", "bad_url"]


def test_bad_products_fail_alone_and_repeats_count_once(tmp_path):
    (tmp_path / "half.jpg").write_bytes(JEANS.read_bytes()[:9000])
    (tmp_path / "feed.csv").write_text(
        f"id,image_url\n1,gone.jpg\n2,{JEANS}\n3,half.jpg\n4,\n2,{JEANS}\n"
    )
    done = hangtag("run", tmp_path / "feed.csv")
    codes = [(json.loads(line)["error"] or {}).get("code") for line in done.stdout.splitlines()]
    assert codes == ["not_found", None, "image_damaged", "no_image"]
    assert "3 failed, 1 ok" in done.stderr
    assert "1 repeated" in done.stderr


def test_a_rerun_stores_only_what_is_new_changed_or_failed(shop, tmp_path):
    def run(price, **options):
        before = set(tmp_path.glob("job=*/*/part-*"))
        names = {"jeans.jpg": 10, "hoodie.jpg": price, "late.jpg": 10}
        rows = [{"image_url": f"{shop.url}/{name}", "price": cost} for name, cost in names.items()]
        assert len(library.run(rows, out=tmp_path, allow_hosts="127.0.0.1", **options)) == 3
        parts = set(tmp_path.glob("job=*/*/part-*")) - before
        stored = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
        return sorted(record["image_url"].rpartition("/")[2] for record in stored)

    assert len(run(20)) == 3
    shop.files["late.jpg"] = shop.files["jeans.jpg"]
    assert run(15) == ["hoodie.jpg", "late.jpg"]
    assert run(15) == []
    shop.files["late.jpg"] = shop.files["sundress.jpg"]
    assert run(15) == ["late.jpg"]
    assert list(library.results(tmp_path))[-1].garments[0].subclass == "sundress"
    assert len(run(15, masks=True)) == len(run(15, job="tuesday")) == 3
    assert [(r.job, r.status) for r in library.results(tmp_path)] == [("tuesday", "ok")] * 3
    assert len(list(library.results(tmp_path, all_jobs=True))) == 6


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_loses_nothing_finished(tmp_path, stop):
    command = [HANGTAG, "run", "-", "--out", tmp_path, "--format", "jsonl"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # Under a shell's background job, Ctrl-C would be inherited as ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, text=True, preexec_fn=heed, **pipes) as process:
        process.stdin.write("id,image_url\n" + "".join(f"{n},{JEANS}\n" for n in range(3)))
        process.stdin.flush()
        shown = {json.loads(process.stdout.readline())["id"] for _ in range(3)}
        process.send_signal(stop)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert {record.id for record in library.results(tmp_path)} == shown


def test_a_bad_feed_costs_the_other_inputs_nothing(tmp_path):
    (tmp_path / "bad.csv").write_text("id,title\n1,Tee\n")
    assert len(json_lines("run", tmp_path / "bad.csv", JEANS, status=1)) == 1


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["run", "gone.csv"], {}, "no such file"),
        (["run", "."], {}, "no images"),
        (["run", "-"], {}, "no products"),
        (["run", FEED, "--colors", "0"], {}, "colors"),
        (["run", FEED], {"HANGTAG_THREADS": "many"}, "HANGTAG_THREADS"),
        (["run", FEED], {"HANGTAG_ALLOW_HOSTS": "http://a"}, "HANGTAG_ALLOW_HOSTS"),
        (["run", FEED, "--book", FEED], {}, "not a price book"),
        (["run", FEED, "--out", FEED], {}, "not a folder"),
        (["run", FEED, "--job", "../up"], {}, "job's name"),
        (["results", "."], {}, "no results"),
    ],
)
def test_unusable_input_gets_one_line(tmp_path, arguments, env, cause):
    (line,) = hangtag(*arguments, status=1, env=env, cwd=tmp_path, input="").stderr.splitlines()
    assert cause in line


def test_the_status_is_not_zero_when_every_product_fails():
    assert (
        "every product failed"
        in hangtag("run", "-", input="image_url\ngone.jpg\n", status=1).stderr
    )


def test_a_terminal_gets_a_table_and_a_bar_and_crawled_text_stays_text(tmp_path):
    feed = tmp_path / "feed.jsonl"
    feed.write_text(json.dumps({"image_url": str(JEANS), "title": "[red]\x1b[2Jfit"}) + "\n")
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([HANGTAG, "run", feed], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert all(part in screen for part in (b"Complexity", b"jeans", b"[red]fit", b"products"))
    assert b"\x1b[2J" not in screen


def test_csv_and_parquet_are_flat(stored, records, tmp_path):
    hangtag("results", stored, "--out", tmp_path / "all.parquet")
    rows = parquet.read_table(tmp_path / "all.parquet").to_pylist()
    cells = list(csv.DictReader(io.StringIO(hangtag("results", stored, "--format", "csv").stdout)))
    assert [row["id"] for row in rows] == [row["id"] for row in cells] == list(records)
    shirt = next(row for row in rows if row["id"] == "1001")
    assert (shirt["subclass"], shirt["price"]) == ("t-shirt", records["1001"]["price"]["amount"])


def test_csv_keeps_formulas_as_text(tmp_path):
    library.run({"image_url": "gone.jpg", "title": "=1+1"}, out=tmp_path)
    assert ",'=1+1," in hangtag("results", tmp_path, "--format", "csv").stdout


def test_a_damaged_line_costs_only_itself_and_a_newer_schema_is_refused(tmp_path, records):
    part = tmp_path / "part-0.jsonl"
    part.write_text('{"schema": 1, "id\n' + json.dumps(records["1001"]) + "\n")
    assert [record.id for record in library.results(tmp_path)] == ["1001"]
    part.write_text(json.dumps(records["1001"] | {"schema": 2}))
    with pytest.raises(library.HangtagError, match="upgrade"):
        list(library.results(tmp_path))


def test_a_photo_gets_the_same_answer_however_it_was_saved(engines, tmp_path):
    photo, exif = Image.open(IMAGES / "hoodie.jpg"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    copies = {kind: encoded(photo, kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")}
    copies["cmyk"] = encoded(photo.convert("CMYK"), "JPEG")
    copies["turned"] = encoded(photo.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    deep = np.asarray(photo)[..., ::-1].astype(np.uint16) * 257
    copies["16-bit"] = io.BytesIO(cv2.imencode(".png", deep)[1].tobytes())
    for name, content in copies.items():
        (tmp_path / f"{name}.jpg").write_bytes(content.read())
    garments = [record["garments"][0] for record in json_lines("run", tmp_path)]
    assert [(g["subclass"], g["colors"][0]["family"]) for g in garments] == [("hoodie", "grey")] * 8


def test_a_fault_while_a_record_is_made_ends_the_run(engines, monkeypatch, tmp_path):
    monkeypatch.setattr(local_photos, "load_engines", lambda _: engines)
    monkeypatch.setattr(record_stage, "store_results", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        library.run(IMAGES, cache=tmp_path, vision_cache_mb=1)


def test_a_title_is_classified_once(engines, monkeypatch):
    titles, category = [], Lexicon.category
    monkeypatch.setattr(local_photos, "load_engines", lambda _: engines)
    monkeypatch.setattr(
        Lexicon, "category", lambda self, words: titles.append(words) or category(self, words)
    )
    category_of_words.cache_clear()
    library.run({"image_url": str(IMAGES / "jeans.jpg"), "title": "Slim jeans"})
    assert titles.count(("slim", "jeans")) == 1
