import csv
import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from hangtag.shared.storage.results import ResultStore
from tests.support.helpers import EXAMPLES, IMAGES, hangtag, json_lines, skip_unless

HOSTILE = "</script><img src=x onerror='window.ran=1'><!-- __DATA__"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def stored(engines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with open(EXAMPLES / "feed.csv") as file:
        rows = [
            row | {"image_url": str(EXAMPLES / row["image_url"])} for row in csv.DictReader(file)
        ]
    odd = {"id": "odd", "title": f"Evening gown {HOSTILE}", "brand": HOSTILE, "price": "900"}
    # A verdict needs a shop that the starter book saw, in that country and at about that time.
    known = rows[3] | {"shop": "Nike", "date": "2026-09-01"}
    rows += [known | odd, known | {"id": "cheap", "price": "9"}, {"image_url": "gone.jpg"}]
    feed = "\n".join(map(json.dumps, rows))
    hangtag("run", "-", "--out", folder / "results", "--previews", 9, input=feed)
    return folder / "results"


@pytest.fixture
def page(stored, shop):
    skip_unless(shutil.which("chromium"), "chromium")
    hangtag("report", stored, "--out", stored.parent / "report.html")
    shop.files["report.html"] = (stored.parent / "report.html").read_bytes()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*QUIET.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(f"{shop.url}/report.html")
        yield page
        assert errors == [] and set(shop.visits) <= {"/report.html", "/favicon.ico"}


def test_the_page_shows_filters_and_sorts(page):
    def titles():
        return page.locator("article > div:first-of-type").all_inner_texts()

    assert "11 products: 9 ok, 1 no garment, 1 failed" in page.inner_text("#headline")
    counts = [page.locator(part).count() for part in ("article", "article image", "path.sold")]
    assert counts == [11, 9, 8]
    assert "not_found" in page.inner_text("#failures")
    assert page.inner_text("#below").startswith("Fleece pullover hoodie")
    page.select_option("#order", "Most overpriced")
    assert titles()[0].startswith("Evening gown")
    page.select_option("#superclass", "bottom")
    assert "acne studios jeans" in page.inner_text("article .reason").lower()
    assert titles() == ["Straight-leg jeans"]
    page.fill("#search", "hoodie")
    assert titles() == []
    page.select_option("#currency", "USD")
    assert "Gucci (1)" in page.inner_text("#by-brand")

    assert HOSTILE in page.inner_text("#flagged") and HOSTILE in page.inner_text("#above")
    assert page.locator("img").count() == 0 and page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        (["--status", "no_garment"], ["1008"]),
        (["--brand", "h & m", "--brand", "GUCCI"], ["1001", "1007"]),
        (["--category", "Lower"], ["1005", "1007"]),
        (["--category", "jeans", "--status", "ok"], ["1005"]),
    ],
)
def test_results_are_filtered(stored, flags, ids):
    assert sorted(record["id"] for record in json_lines("results", stored, *flags)) == ids


def test_a_job_keeps_a_bounded_sample_of_previews(fleet, shop):
    fleet.start_both()
    feed = fleet.feed(f"{shop.url}/jeans.jpg?n={n}" for n in range(50))
    for job, limit, kept in (("some", 37, 37), ("every", "all", 50)):
        fleet.hangtag("enqueue", feed, "--job", job, "--previews", limit, "--wait")
        assert len([*ResultStore(fleet.results).previews(job)]) == kept
    assert len(fleet.records("--all")) == 100


def test_show_saves_the_steps_and_overwrites_nothing(engines, tmp_path):
    (tmp_path / "jeans-steps.png").write_text("mine")
    hangtag("run", IMAGES / "jeans.jpg", IMAGES / "handbag.jpg", "--show", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "jeans-steps-2.png",
        "jeans-steps.png",
    ]
    assert Image.open(tmp_path / "jeans-steps-2.png").width > 1400
