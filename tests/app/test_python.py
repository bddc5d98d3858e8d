"""hangtag in a program or a notebook: warm models, photos and frames in, frames out."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import ExifTags, Image

import hangtag
from hangtag import warm_engines
from hangtag.engines import loading
from hangtag.engines.model_folder import SHIPPED
from hangtag.shared.settings import Settings
from tests.support.helpers import EXAMPLES, IMAGES, encoded

JEANS, HOODIE = IMAGES / "jeans.jpg", IMAGES / "hoodie.jpg"


@pytest.fixture(scope="module")
def tagger():
    with hangtag.Tagger() as started:
        yield started


def names(records):
    return [r.error.code if r.error else r.garments[0].subclass for r in records]


def test_later_runs_load_no_models_and_give_the_same_records(tagger, monkeypatch):
    hangtag.run(JEANS)
    monkeypatch.setattr(loading, "load_backend", lambda *_: pytest.fail("loaded again"))
    row, untimed = {"image_url": str(HOODIE), "price": "30 EUR"}, {"processed_at": None}
    (ran,), (tagged,) = hangtag.run(row), tagger.run(row)
    assert ran.to_dict() | untimed == tagged.to_dict() | untimed
    assert hangtag.run(JEANS, masks=True)[0].garments[0].mask


def test_changed_models_are_loaded_again_and_old_ones_closed_after_use(tmp_path, monkeypatch):
    loaded, closed = [], []

    def load(_):
        loaded.append(number := len(loaded))
        return loading.Engines(None, None, number, None, close=lambda: closed.append(number))

    monkeypatch.setattr(warm_engines, "loading", SimpleNamespace(load_engines=load))
    shutil.copy(SHIPPED / "models.json", tmp_path)
    warm, settings = warm_engines.WarmEngines(), Settings.load(models=tmp_path)
    first, second = warm.load(settings), warm.load(settings)
    (tmp_path / "head.npz").write_text("trained again")
    warm.load(settings).close()
    first.close()
    first.close()
    assert (loaded, closed) == ([0, 1], [])
    second.close()
    assert closed == [0]
    warm.unload()
    assert closed == [0, 1]


def test_a_tagger_serves_threads_outlives_a_dropped_stream_and_stores(tagger, tmp_path):
    stream = tagger.stream({"id": n, "image_url": str(JEANS)} for n in range(4))
    assert next(stream).id == "0"
    stream.close()
    with ThreadPoolExecutor() as pool:
        assert list(map(names, pool.map(tagger.run, [JEANS, HOODIE]))) == [["jeans"], ["hoodie"]]
    tagger.run(JEANS, out=tmp_path, job="monday")
    assert [record.job for record in hangtag.results(tmp_path)] == ["monday"]


def test_a_tagger_is_pickled_as_its_settings_and_refuses_once_closed():
    with pickle.loads(pickle.dumps(hangtag.Tagger(colors=1))) as copy:
        assert len(copy.run(JEANS)[0].garments[0].colors) == 1
    with pytest.raises(hangtag.HangtagError, match="closed"):
        copy.run(JEANS)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_loads_its_own_models(tagger):
    def work():
        assert names([*tagger.run(HOODIE), *hangtag.run(JEANS)]) == ["hoodie", "jeans"]

    tagger.run(JEANS)
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


FORKING = """
import gc, os, signal, sys, hangtag
from hangtag import warm_engines

gc.disable()
hangtag.run(sys.argv[1])
{}
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(120)
gc.collect()
print(hangtag.run(sys.argv[2])[0].garments[0].subclass)
"""


@pytest.mark.parametrize(
    "before", ["", "warm_engines.unload()", "warm_engines.unload(); gc.collect()"]
)
def test_a_fork_works_and_exits_whether_its_parents_models_are_loaded_or_freed(before):
    command = [sys.executable, "-c", FORKING.format(before), JEANS, HOODIE]
    assert subprocess.check_output(command, text=True) == "hoodie\n"


def test_bytes_and_images_are_photos(tagger):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = Image.open(encoded(Image.open(HOODIE).rotate(90, expand=True), "JPEG", exif=exif))
    turned.load()
    made = [turned, Image.open(HOODIE).convert("CMYK"), Image.open(HOODIE).convert("P")]
    named = {"id": "a", "image": JEANS.read_bytes(), "brand": "Zara"}
    path, given, row, junk, *images = tagger.run(JEANS, JEANS.read_bytes(), named, b"junk", made)
    assert path.garments == given.garments == row.garments
    assert (row.id, row.brand, row.image_url) == ("a", "Zara", given.image_url)
    assert names([junk, *images]) == ["not_an_image", "hoodie", "hoodie", "hoodie"]
    assert images[0].garments[0].box == pytest.approx(images[1].garments[0].box, abs=8)
    (opened,) = tagger.run(Image.open(JEANS))
    assert (opened.id, opened.garments) == (given.id, given.garments)


def test_what_is_no_input_is_named(tagger):
    with Image.open(JEANS) as closed:
        pass
    for wrong, said in ((closed, "image cannot be read"), (7, "is no kind of input")):
        with pytest.raises(hangtag.HangtagError, match=said):
            tagger.run(wrong)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pl.scan_csv])
def test_a_frame_reads_as_its_file_does(read):
    def offers(source):
        return [(r.product, r.price) for r in hangtag.run(source, no_photos=True, base=EXAMPLES)]

    assert offers(read(EXAMPLES / "feed.csv")) == offers(EXAMPLES / "feed.csv")


def test_a_pandas_frame_keeps_its_index_gaps_lists_and_photos(tagger):
    frame = pd.DataFrame(
        {
            "images": [np.array([str(JEANS), "back.jpg"]), HOODIE.read_bytes(), None],
            "brand": pd.array(["Zara", None, "Puma"], dtype="string"),
            "date": pd.to_datetime(["2026-03-04", None, None]),
            "price": [19.99, None, 5],
        },
        index=pd.Index([1, None, 3], dtype=float, name="id"),
    )
    first, second, third = records = tagger.run(frame)
    assert names(records) == ["jeans", "hoodie", "no_image"]
    assert (first.id, first.date, first.listed_price, third.id) == ("1", "2026-03-04", 19.99, "3")
    assert (second.brand, second.date, second.listed_price) == (None, None, None)


def test_results_become_frames(tmp_path):
    def crawl(price, date, shop="a"):
        row = {"id": "1", "title": "Slim jeans", "price": price, "country": "DE", "shop": shop}
        return hangtag.run(row | {"date": date}, out=tmp_path, no_photos=True)

    crawl(50, "2026-01-01")
    crawl(45, "2026-01-08", "b")
    records = crawl(40, "2026-01-08")
    assert isinstance(records, list)
    (row,), (same,) = records.to_pandas().to_dict("records"), records.to_polars().to_dicts()
    assert (row["subclass"], row["price"]) == ("jeans", records[0].price.amount)
    assert (same["listed_price"], str(same["date"])) == (40, "2026-01-08")
    stored = hangtag.results(tmp_path)
    assert hangtag.to_arrow(stored) == hangtag.to_arrow(list(hangtag.results(tmp_path)))
    assert not list(stored) and not len(hangtag.to_pandas(hangtag.results(tmp_path, brand="none")))
    next(stored := hangtag.results(tmp_path))
    assert len(hangtag.to_pandas(stored)) == 2
    changes = hangtag.to_polars(hangtag.changes(tmp_path))
    assert changes.select("change", "new_price").rows() == [("price_down", 40)]
    assert hangtag.to_arrow(hangtag.compare(tmp_path, "a"))["rival_1_shop"].to_pylist() == ["b"]
    assert hangtag.to_pandas(hangtag.classify({"title": "Slim jeans"})).subclass[0] == "jeans"
    assert hangtag.to_pandas(hangtag.quote({"title": "Slim jeans"})).price[0] > 0
    assert list(hangtag.to_pandas([]).columns) == list(row)


def test_pandas_and_polars_are_optional():
    script = """
import sys, hangtag
sys.modules["pandas"] = sys.modules["polars"] = None
records = hangtag.run({"title": "Slim jeans"}, no_photos=True)
records.to_polars()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("polars is not installed: pip install polars\n")


def test_a_record_shows_itself_and_crawled_text_stays_text(tagger):
    (record,) = records = tagger.run({"image_url": str(JEANS), "url": "javascript:alert(1)"})
    assert "jeans" in record._repr_html_() and record.garments[0].colors[0].hex in (
        records._repr_html_()
    )
    markup = '"><script>'
    crawled = record.to_dict() | dict.fromkeys(["title", "brand", "shop"], markup)
    for url, links in (("javascript:alert(1)", 0), (f"https://shop.example/{markup}", 1)):
        stored = msgspec.convert(crawled | {"url": url}, hangtag.Record)
        for html in (stored._repr_html_(), hangtag.Records([stored])._repr_html_()):
            assert ("<script" in html, html.count("href=")) == (False, links)
            assert "&quot;&gt;&lt;script&gt;" in html
