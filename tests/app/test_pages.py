"""The web app in a real browser."""

import csv
import io
import shutil
import time
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

import hangtag
from hangtag.dashboard import rivals
from hangtag.web import market
from tests.support.browser import (
    HOSTILE,
    assert_nothing_cut_off,
    assert_only_text,
    chromium,
    titles,
    watched_page,
)
from tests.support.helpers import IMAGES
from tests.support.locations import crawl, day, record, store
from tests.support.server import serving

RANGE = {"t-shirt": "Cotton T-shirt", "hoodie": "Fleece hoodie", "jeans": "Slim jeans"}
ODD = f"Evening gown {HOSTILE}"
expect.set_options(timeout=30_000)  # a comparison fills in when it is ready


def offers(shop, number, prices, **fields):
    known = {"shop": shop, "date": day(number), "currency": "EUR", "brand": "Puma"} | fields
    return [
        known | {"id": name, "title": title, "image_url": str(IMAGES / f"{name}.jpg"), "price": p}
        for (name, title), p in zip(RANGE.items(), prices, strict=False)
    ]


@pytest.fixture(scope="module")
def stored(engines, tmp_path_factory):
    """Ours goes from twice the rival's prices to 1.5 times, and gains two odd products."""
    location = tmp_path_factory.mktemp("pages")
    first = offers("Ours", 0, [20, 80, 120]) + offers(HOSTILE, 0, [10, 40, 60], brand="PUMA")
    hangtag.run(first, out=location, job="monday")
    second = offers("Ours", 1, [15, 60, 90], original_price=120)
    odd = {"id": "odd", "title": ODD, "brand": HOSTILE, "url": "javascript:window.ran=1"}
    lost = {"id": "=1+1", "title": "Lost scarf", "image_url": str(IMAGES / "gone.jpg")}
    unpriced = {"price": None, "original_price": None}
    second += [second[2] | odd | unpriced, second[0] | lost | unpriced | {"brand": None}]
    hangtag.run(second, out=location, job="tuesday")
    return location


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def site(stored):
    with serving(stored, no_photos=True) as url:
        yield url


@pytest.fixture
def page(browser, site):
    with watched_page(browser, site) as opened:
        yield opened


def cells(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_every_page_fits_a_phone_and_keeps_crawled_markup_as_text(page, site):
    (odd,) = httpx.get(f"{site}/v1/products?q=gown").json()
    httpx.get(f"{site}/v1/index?mine=Ours").raise_for_status()
    for path in (
        *(
            "/?mine=Ours",
            f"/rivals?{urlencode({'mine': HOSTILE})}",
            "/products",
            f"/products/{odd['product']}",
        ),
        *("/changes", "/review?queue=conflict", "/jobs"),
    ):
        assert page.goto(path).status == 200
        assert HOSTILE in page.inner_text("main")
        assert_only_text(page)
        assert_nothing_cut_off(page)


def test_the_market_s_figures_lead_to_their_products(page, stored):
    page.goto("/?mine=Ours")
    expect(page.locator("#trend .dot")).to_have_count(4)
    assert cells(page, "#index td b") == ["1.50", "1.50"]
    assert [one.index for one in hangtag.compare(stored, "Ours", by="shop")] == [1.5, 1.5]
    assert cells(page, "#by-shop td b") == ["60.00", "40.00"]
    assert cells(page, "#by-brand tbody th") == ["Puma", HOSTILE]
    assert cells(page, "#markdowns tbody tr")[1] == "Ours 100% 50% 0 1 2"
    page.click("#markdowns >> text='2'")
    assert titles(page) == ["Cotton T-shirt", "Fleece hoodie"]
    page.go_back()
    page.click("#index tbody a >> nth=1")
    assert sorted(titles(page)) == sorted(RANGE.values())


def test_the_index_follows_earlier_prices(site):
    rows = httpx.get(f"{site}/v1/trend?mine=Ours").json()
    assert [(r["day"], r["index"]) for r in rows if not r["rival"]] == [(day(0), 2), (day(1), 1.5)]


def test_a_large_shop_is_sampled_and_each_product_still_has_rivals(stored, monkeypatch):
    monkeypatch.setattr(rivals, "MOST_PAIRS", 1)
    monkeypatch.setattr(rivals, "TREND_PRODUCTS", 1)
    with serving(stored, no_photos=True, book="starter") as url:
        assert httpx.get(f"{url}/v1/index?mine=Ours").json()[0]["products"] == 1
        assert "leaves out 4 products" in httpx.get(f"{url}/?mine=Ours").text
        for own in httpx.get(f"{url}/v1/products?shop=Ours&brand=Puma").json():
            best = httpx.get(f"{url}/v1/matches", params={"product": own["product"]}).json()[0]
            assert best["title"] == own["title"]
            assert "They imply" in httpx.get(f"{url}/products/{own['product']}").text


def test_products_are_found_by_words_and_by_photo(page):
    page.goto("/products")
    assert page.locator(".card image").count() == 7
    page.keyboard.press("/")
    page.keyboard.type("HOODIE puma")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url.endswith("/products?q=HOODIE+puma") and titles(page) == ["Fleece hoodie"] * 2
    with page.expect_navigation():
        page.select_option("[name=sort]", "Dearest")
    assert cells(page, ".price b") == ["60.00 EUR", "40.00 EUR"]
    page.go_back()
    expect(page.locator("[name=sort]")).to_have_value("")
    with page.expect_navigation():
        page.set_input_files("[name=photo]", IMAGES / "t-shirt.jpg")
    assert titles(page)[:2] == ["Cotton T-shirt"] * 2
    with page.expect_navigation():
        page.set_input_files("[name=photo]", __file__)
    assert "JPEG" in page.inner_text("[role=alert]")


def test_a_product_shows_its_masks_history_and_rivals(page):
    page.goto("/products?shop=Ours&q=slim")
    page.click(".card h3 a")
    assert page.locator("#garment path.sold").count() == 1
    assert cells(page, "#history tr") == [f"From {day(0)} 120.00 EUR", f"From {day(1)} 90.00 EUR"]
    assert "Puma" in page.inner_text(".reason")
    expect(page.locator("#rivals")).to_contain_text("The index is 1.50")
    assert cells(page, "#rivals .price b")[:2] == ["90.00 EUR", "60.00 EUR"]


def test_changes_and_failures_lead_to_the_product(page):
    page.goto("/changes")
    assert cells(page, "#by-shop tbody tr") == ["Ours 2 0 0 0 3 25%"]
    page.click("#by-shop >> text='2'")
    assert sorted(titles(page)) == [ODD, "Lost scarf"]
    page.goto(f"/changes?until={day(0)}")
    assert titles(page) == []
    page.click("nav >> text=Jobs")
    assert cells(page, "#crawls tbody tr:first-child td") == ["5", "1", "0"]
    page.click("#causes >> text=not_found")
    page.click("text=Lost scarf")
    assert "not_found" in page.inner_text("#garment")


def test_changes_between_two_dates_are_those_of_the_command(tmp_path):
    days = [{"a": 10, "b": 20}, {"a": 8}, {"a": 8, "b": 25}, {"b": 20, "c": 5}]
    for number, prices in enumerate(days):
        crawl(tmp_path, number, prices)
    crawl(tmp_path, 0, {"x": 1}, shop=None)
    crawl(tmp_path, 2, {"x": 2}, shop=None)
    with serving(tmp_path, no_photos=True, book="starter") as url:
        for dates in ({}, {"since": day(2)}, {"until": day(1)}, {"since": day(2), "until": day(2)}):
            wanted = sorted((c.date, c.id, c.change) for c in hangtag.changes(tmp_path, **dates))
            rows = httpx.get(f"{url}/v1/changes", params=dates).json()
            assert sorted((r["date"], r["id"], r["change"]) for r in rows) == wanted != []


def test_one_key_corrects_and_another_undoes(browser, stored, tmp_path):
    location = shutil.copytree(stored, tmp_path / "copy")

    def odd():
        return next(one for one in hangtag.results(location) if one.id == "odd")

    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)

    with serving(location, no_photos=True) as url, watched_page(browser, url) as page:
        page.goto("/review?queue=conflict")
        assert titles(page) == [ODD] and "says the title" in cells(page, "#item button")[1]
        press("2")
        assert odd().garments[0].superclass == "dress" and "corrected" in odd().flags
        assert titles(page) == [] and cells(page, "#accuracy tbody tr")[0] == "Category 1 0 (0%)"
        assert ODD in [
            one["title"] for one in httpx.get(f"{url}/v1/products?category=dress").json()
        ]
        press("u")
        assert odd().garments[0].subclass == "jeans" and titles(page) == [ODD]

        page.goto("/products?shop=Ours&q=slim")
        page.click(".card h3 a")
        page.select_option("form:has([value=color]) select", "navy")
        page.click("form:has([value=color]) button")
        assert "navy" in page.inner_text("#garment")
        page.click("#rivals summary >> nth=0")
        page.click("#rivals [value=different] >> nth=0")
        assert "different" in page.inner_text("#fair table")
    (jeans,) = (one for one in hangtag.compare(location, "Ours") if one.id == "jeans")
    assert "jeans" not in [rival.id for rival in jeans.rivals]


def test_doubtful_matches_are_settled_by_key(browser, tmp_path):
    names = {"Ours": "Zephyr Ridge jacket", "Theirs": "Zephyr Ridge insulated jacket navy"}
    store(tmp_path, *(record(s, shop=s, title=t, brand="Alp", price=9) for s, t in names.items()))
    (rival,) = next(hangtag.compare(tmp_path, "Ours")).rivals
    assert 0.2 <= rival.score <= 0.8
    with serving(tmp_path, no_photos=True) as url, watched_page(browser, url) as page:
        page.goto("/review?queue=matches")
        expect(page.locator(".card h3")).to_have_text(list(names.values()))
        with page.expect_navigation():
            page.keyboard.press("3")
        assert titles(page) == []
    assert next(hangtag.compare(tmp_path, "Ours")).rivals == []


def test_every_table_is_json_and_a_file(site):
    product = httpx.get(f"{site}/v1/products?shop=Ours&q=slim").json()[0]["product"]
    paths = httpx.get(f"{site}/openapi.json").json()["paths"]
    tables = [
        path for path, verbs in paths.items() if "market" in verbs.get("get", {}).get("tags", ())
    ]
    assert len(tables) == 16
    for path in tables:
        chosen = {"mine": "Ours", "product": product}
        rows = httpx.get(site + path, params=chosen).raise_for_status().json()
        text = httpx.get(site + path, params=chosen | {"format": "csv"}).content.decode("utf-8-sig")
        header, *lines = csv.reader(io.StringIO(text))
        assert len(lines) == len(rows) and all(list(row) == header for row in rows)
        assert bool(rows) == (path != "/v1/corrections")
    assert "'=1+1" in httpx.get(f"{site}/v1/failures?format=csv").text
    everything = httpx.get(f"{site}/v1/products").json()
    assert httpx.get(f"{site}/v1/products?offset=2&limit=3").json() == everything[2:5]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/products/nothing", 404, "no such product"),
        ("/static/%2e%2e/pages.py", 404, "Not Found"),
        ("/changes?since=soon", 400, "YYYY-MM-DD"),
        ("/products?like=abc", 400, "cut off"),
        ("/rivals?mine=Nobody", 400, "no shop"),
        ("/rivals?mine=Ours&rival=Nobody", 404, "no rival"),
        ("/v1/ladder?by=1;drop", 400, "category, shop or brand"),
        ("/products?q=%25'--&sort=1;drop&markdown=1&page=9", 200, "0 products"),
        ("/?brand=Nobody&currency=XXX&mine=Nobody", 200, "No comparison"),
    ],
)
def test_a_bad_choice_is_explained(site, path, status, cause):
    httpx.get(f"{site}/v1/index?mine=Nobody")
    answer = httpx.get(site + path, headers={"Accept": "text/html"})
    assert answer.status_code == status and cause in answer.text


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_new_crawl_shows_without_a_restart(on_s3, tmp_path, monkeypatch, request):
    monkeypatch.setattr(market, "CHECK_SECONDS", 0)
    location = "s3://hangtag/pages" if on_s3 else tmp_path
    for name, value in request.getfixturevalue("minio").env.items() if on_s3 else ():
        monkeypatch.setenv(name, value)

    def wait_for(prices):
        for _ in range(600):
            answer = httpx.get(f"{url}/v1/products")
            if answer.is_success and [row["listed_price"] for row in answer.json()] == prices:
                return
            time.sleep(0.05)
        pytest.fail(answer.text)

    with serving(location, no_photos=True, book="starter") as url:
        assert "no results yet" in httpx.get(url).text
        crawl(location, 0, {"a": 10, "b": 20})
        wait_for([10, 20])
        crawl(location, 1, {"a": 8})
        wait_for([8])
        assert len(httpx.get(f"{url}/v1/products?gone=yes").json()) == 2
        for path in ("/", "/changes", "/review", "/review?queue=matches", "/jobs"):
            httpx.get(url + path).raise_for_status()
