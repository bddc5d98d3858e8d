import csv
import io
import json
import re
from base64 import b64decode

import pytest
from PIL import Image
from playwright.sync_api import expect

from hangtag.report import summary
from hangtag.shared.records import Factors, Price
from tests.support.browser import (
    HOSTILE,
    assert_nothing_cut_off,
    assert_only_text,
    chromium,
    titles,
    watched_page,
)
from tests.support.helpers import EXAMPLES, IMAGES, hangtag, in_process, json_lines
from tests.support.locations import record, store


@pytest.fixture(scope="module")
def stored(engines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with open(EXAMPLES / "feed.csv") as file:
        rows = [
            row | {"image_url": str(EXAMPLES / row["image_url"])} for row in csv.DictReader(file)
        ]
    odd = {"id": "odd", "title": f"Evening gown {HOSTILE}", "brand": HOSTILE, "price": "900"}
    odd["url"] = "javascript:window.ran=1"
    # A verdict needs a shop that the starter book saw, in that country and at about that time.
    known = rows[3] | {"shop": "Nike", "date": "2026-09-01"}
    rows += [known | odd, known | {"id": "cheap", "price": "9"}, {"image_url": "gone.jpg"}]
    feed = "\n".join(map(json.dumps, rows))
    hangtag("run", "-", "--out", folder / "results", "--previews", 9, input=feed)
    return folder / "results"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def report_of(browser, shop, tmp_path):
    def opened(location):
        in_process("report", location, "--out", tmp_path / "report.html")
        shop.files["report.html"] = (tmp_path / "report.html").read_bytes()
        page.goto("/report.html")
        return page

    with watched_page(browser, shop.url) as page:
        yield opened
    assert set(shop.visits) <= {"/report.html", "/favicon.ico"}


def test_the_page_shows_filters_and_sorts(report_of, stored):
    page = report_of(stored)
    assert page.locator(".tiles b").all_inner_texts()[::4] == ["11", "1"]
    counts = [page.locator(part).count() for part in ("article", "article image", "path.sold")]
    assert counts == [11, 10, 9]  # the tenth has the photo of an earlier one
    assert "not_found" in page.inner_text("#failures")
    assert page.inner_text("#below tbody").startswith("Fleece pullover hoodie")
    assert HOSTILE in page.inner_text("#flagged") and HOSTILE in page.inner_text("#above")
    assert_only_text(page)
    assert_nothing_cut_off(page)

    page.select_option("[name=sort]", "Most above fair price")
    assert titles(page)[0].startswith("Evening gown")
    page.select_option("[name=category]", "bottom")
    assert titles(page) == ["Straight-leg jeans"]
    assert "acne studios jeans" in page.text_content("article .reason").lower()
    page.fill("[name=q]", "hoodie")
    assert titles(page) == []
    page.go_back()
    expect(page.locator("article")).to_have_count(1)
    assert page.input_value("[name=q]") == ""
    page.click("#clear")
    expect(page.locator("article")).to_have_count(11)


def test_many_photos_are_halved(stored, tmp_path, monkeypatch):
    def widths():
        in_process("report", stored, "--out", tmp_path / "report.html")
        photos = re.findall(r"base64,([^\"]+)", (tmp_path / "report.html").read_text())
        return [Image.open(io.BytesIO(b64decode(photo))).width for photo in photos]

    whole = widths()
    monkeypatch.setattr(summary, "PHOTO_BYTES", 1000)
    assert widths() == [width // 2 for width in whole] != []


def fair(amount, verdict="within"):
    known = {"currency": "EUR", "basis": "", "samples": 9, "markets": "", "years": ""}
    price = Price(
        amount=amount, low=1, high=2000, factors=Factors(base=amount), verdict=verdict, **known
    )
    return {"price": price}


def test_a_large_report_leaves_nothing_out_unsaid(report_of, tmp_path):
    usual = [
        record(f"u{n}", brand=f"Brand {n % 250}", price=999, at=fair(1618)) for n in range(1500)
    ]
    store(
        tmp_path / "out",
        *usual,
        record("dear", brand="Rare", title="Dearest", price=9000, at=fair(50, "above")),
        record("lost", "failed", title="Lost", url="https://acme.example/lost"),
    )
    page = report_of(tmp_path / "out")
    assert page.locator("#by-category-EUR tbody tr td").all_inner_texts() == [
        *("1,501", "999.00", "1,618")
    ]
    assert "cheapest of 251" in page.inner_text("#by-brand-EUR")
    page.click("#by-brand-EUR >> text=Listed median")
    expect(page.locator("#by-brand-EUR tbody a").first).to_have_text("Rare")
    page.click("#above tbody a")
    expect(page.locator(".card h3")).to_have_text(["Dearest"])
    page.click("#failures tbody a")
    expect(page.locator(".card h3")).to_have_text(["Lost"])
    assert "Acme" in (card := page.inner_text(".card")) and "Id lost" in card
    assert page.get_attribute(".card a", "href") == "https://acme.example/lost"


def test_cards_are_found_and_ordered_as_a_reader_expects(report_of, tmp_path):
    shop = {"date": "2026-09-01", "title": "Café polo"}
    store(
        tmp_path / "out",
        record("euros", brand="Puma", price=102, color="blue", **shop),
        record("rupees", brand="PUMA", price=482, currency="INR", shop="Bazaar", **shop),
        record("dirhams", brand="Puma", price=1, currency="AED", **shop),
        record("more euros", brand="Fila", price=200, color="blue", **shop),
    )
    page = report_of(tmp_path / "out")

    def ids():
        return [text.removeprefix("Id ") for text in page.locator(".last").all_inner_texts()]

    assert page.locator("[name=brand] option").all_inner_texts() == ["Any", "Fila", "Puma"]
    page.select_option("[name=sort]", "Cheapest")
    assert ids() == ["rupees", "euros", "more euros", "dirhams"]
    assert page.locator("#by-shop-AED tbody tr").count() == 1
    page.fill("[name=q]", "blue cafe puma")
    assert ids() == ["euros"]
    page.fill("[name=q]", "")
    page.select_option("[name=shop]", "Bazaar")
    assert ids() == ["rupees"]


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


def test_show_saves_the_steps_and_overwrites_nothing(engines, tmp_path):
    (tmp_path / "jeans-steps.png").write_text("mine")
    hangtag("run", IMAGES / "jeans.jpg", IMAGES / "handbag.jpg", "--show", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "jeans-steps-2.png",
        "jeans-steps.png",
    ]
    assert Image.open(tmp_path / "jeans-steps-2.png").width > 1400
