"""What each release stored opens whole. Its files, and what it made of them, are in fixtures/."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

import hangtag
from hangtag.engines.model_folder import SHIPPED
from hangtag.pricing.book import PriceBook
from tests.support.helpers import IMAGES
from tests.support.helpers import hangtag as command
from tests.support.thumbnails import thumbnails_in

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


@pytest.fixture
def expected(release):
    return json.loads((release / "expected.json").read_text())


def holds(new, old):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return all(holds(new[name], value) for name, value in old.items())
    return new == old


def test_results_and_their_previews(release):
    parts = sorted((release / "results").glob("job=*/*/part-*.jsonl"))
    stored = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
    read = {(r.job, r.id): r.to_dict() for r in hangtag.results(release / "results", all_jobs=True)}
    assert len(read) == len(stored) == 5
    assert all(holds(read[record["job"], record["id"]], record) for record in stored)
    previews = filter(None, thumbnails_in(release / "results").values())
    assert [preview.jpeg[:2] for preview in previews] == [b"\xff\xd8"] * 2
    command("report", release / "results", "--out", release / "report.html")
    assert "Straight-leg jeans" in (release / "report.html").read_text()


@pytest.mark.parametrize("method", ["slots", "paper"])
def test_a_price_book(release, expected, method):
    assert PriceBook.load(release / "book.json").version == expected["book_version"]
    for case in expected["quotes"]:
        (quote,) = hangtag.quote(case["product"], book=release / "book.json", method=method)
        assert holds(msgspec.to_builtins(quote.price), case[method])


def test_a_text_model(release, expected):
    products = [{"title": title} for title in expected["titles"]]
    found = hangtag.classify(products, model=release / "titles.model")
    assert [one.subclass for one in found] == list(expected["titles"].values())


def test_a_model_folder(release, expected, engines):
    # The fixture leaves out its files that equal the shipped ones. The versions below are their
    # digests: when new models ship, copy the old files into the fixture.
    for path in SHIPPED.glob("*.*"):
        if not (release / "models" / path.name).exists():
            shutil.copy(path, release / "models")
    (record,) = hangtag.run(IMAGES / "jeans.jpg", models=release / "models")
    assert expected["models"] == {
        "segmenter": record.versions.segmenter,
        "classifier": record.versions.classifier,
        "superclass": record.garments[0].superclass,
    }
