"""The default price, which is learned from the user's own listed prices."""

import csv
import io
import json
import math

import pyarrow.parquet
import pytest

import hangtag
from hangtag import local_photos
from hangtag.pricing import listings
from tests.support.helpers import IMAGES, json_lines
from tests.support.helpers import hangtag as command
from tests.support.market import market

JEANS = {"title": "cotton jeans", "brand": "Maison", "country": "DE", "id": "asked"}


def prices(*inputs, **options):
    return {quote.id: quote.price for quote in hangtag.quote(*inputs, **options)}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def with_photos(offers):
    return [offer | {"image_url": str(IMAGES / "jeans.jpg")} for offer in offers]


@pytest.fixture
def run(engines, monkeypatch):
    monkeypatch.setattr(local_photos, "load_engines", lambda _: engines)
    return hangtag.run


def test_intervals_hold_four_in_five_and_wrong_prices_are_caught():
    offers = list(market(3000))
    for offer in offers[::40]:
        offer["price"] *= 3
    found = prices(offers, JEANS)
    verdicts = [found[offer["id"]].verdict for offer in offers]
    assert found["asked"].amount == pytest.approx(300, rel=0.06)
    assert verdicts.count("within") / 3000 == pytest.approx(0.8, abs=0.03)
    assert set(verdicts[::40]) == {"above"}


@pytest.mark.parametrize("brand", ["H&M", "Newcomer"])
def test_ten_offers_move_a_price_part_of_the_way_and_a_thousand_all_of_it(brand):
    tee = {"title": "T-shirt", "brand": brand, "country": "US", "id": "asked"}
    start = prices(tee, book="starter")["asked"].amount

    def moved(count):
        offers = (tee | {"id": n, "title": f"T-shirt no{n}", "price": 200} for n in range(count))
        return math.log(prices(offers, tee)["asked"].amount / start) / math.log(200 / start)

    assert 0.05 < moved(10) < 0.65 and moved(1000) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("others", [0, 5, 400])
@pytest.mark.parametrize("currency", ["EUR", "XOF"])
def test_a_products_own_prices_never_feed_its_estimate(others, currency):
    own = JEANS | {
        "title": "Zephyr cotton jeans",
        "date": "2026-05-01",
        "url": "https://s.example/z",
    }
    variants = [
        {},
        {"date": "2026-04-01", "title": "Renamed trousers", "url": None},
        {"id": "a", "title": "Zephyr cotton jeans - Midnight Fog / XL", "url": None},
        {"id": "b", "title": "Navy Zephyr cotton jeans size 32", "url": None},
        {"id": "c", "title": "Zephyr cotton jeans in washed sand", "url": None},
        {"id": "d", "title": "Vaqueros", "country": "ES", "url": "https://s.example/z?variant=7"},
    ]
    unpriced = own | {"id": "e", "title": "Zephyr cotton jeans (Moss)", "url": None}

    def estimates(price):
        offers = [own | variant | {"price": price} for variant in variants]
        rest = market(others, brand="Maison", date="2026-05-01")
        found = prices(offer | {"currency": currency} for offer in [*offers, unpriced, *rest])
        return [found[name].amount for name in ("asked", *"abcde")]

    assert estimates(900) == pytest.approx(estimates(150), rel=2e-3 * (currency == "XOF"))


def test_a_title_that_many_products_share_is_learned_from():
    offers = [JEANS | {"id": n, "price": 500 + n} for n in range(200)]
    assert prices(offers)["0"].amount == pytest.approx(600, rel=0.05)


def test_a_product_crawled_on_many_days_counts_once():
    offers = list(market(300, date="2026-06-30"))
    dear = JEANS | {"id": "dear", "title": "cotton jeans deluxe", "price": 600}
    daily = [
        dear | {"date": f"2026-{month:02}-{day:02}"}
        for month in (3, 4, 5, 6)
        for day in range(6, 31)
    ]
    assert prices(offers, daily, JEANS)["asked"] == prices(offers, daily[-1], JEANS)["asked"]


def test_recent_offers_outweigh_old_ones():
    old = [o | {"price": o["price"] / 2} for o in market(1000, 1, date="2024-06-01")]
    found = prices(old, market(1000, date="2026-06-01"), JEANS)
    assert found["asked"].amount == pytest.approx(300, rel=0.08)


def test_prices_in_cents_are_flagged_and_not_learned_from(caplog):
    offers = list(market(600))
    for offer in offers[::3]:
        offer["price"] *= 100
    with caplog.at_level("INFO"):
        *quotes, asked = hangtag.quote(offers, JEANS)
    assert [quote.flags for quote in quotes] == [["price_implausible"], [], []] * 200
    assert asked.price.amount == pytest.approx(300, rel=0.1) and quotes[0].price.verdict is None
    assert "400 products" in caplog.text and "200 with an implausible price" in caplog.text


def test_a_luxury_brand_is_not_taken_for_cents():
    quotes = list(hangtag.quote(o | {"brand": "Haute", "price": 4000} for o in market(100)))
    assert not any(quote.flags for quote in quotes)
    assert quotes[0].price.amount == pytest.approx(4000, rel=0.1)


def test_an_unknown_brand_is_priced_like_its_shop():
    dear = [o | {"brand": f"Haute {o['brand']}", "price": 20 * o["price"]} for o in market(800, 1)]
    offers = [*market(800, shop="Cheap"), *(offer | {"shop": "Dear"} for offer in dear)]
    new = [JEANS | {"id": shop, "shop": shop, "brand": "New"} for shop in ("Cheap", "Dear", "Else")]
    found = prices(offers, new)
    assert found["Dear"].amount > 8 * found["Cheap"].amount
    assert [found[shop].evidence for shop in ("Dear", "Else")] == ["weak", "none"]


def test_the_order_of_the_feed_and_its_sampling_change_nothing_else(monkeypatch):
    monkeypatch.setattr(listings, "MAX_LISTINGS", 700)
    offers = list(market(2000))
    found = prices(offers, JEANS)
    assert found == prices(JEANS, offers[::-1])
    assert found["asked"].amount == pytest.approx(300, rel=0.1)


def test_the_reason_reads_as_a_sentence():
    hoodie = {"brand": "Acme", "country": "US"}
    offers = [
        hoodie
        | {
            "id": n,
            "title": f"{'cashmere ' * (n % 5 == 0)}hoodie no{n}",
            "date": f"2026-0{3 + n % 3}-09",
        }
        | {"price": (50 + n % 7) * (3 if n % 5 == 0 else 1)}
        for n in range(205)
    ]
    reason = prices(offers, hoodie | {"id": "asked", "title": "Cashmere hoodie"})["asked"].reason
    start = (
        "205 Acme hoodies in the US, seen March to May 2026, list at $52 to $56; 'cashmere' adds "
    )
    assert reason.startswith(start)


def test_quotes_come_in_each_format(tmp_path):
    feed = write(tmp_path / "feed.jsonl", [*market(50), JEANS | {"title": "=jeans", "price": 450}])
    *_, row = json_lines("price", "quote", feed, "--explain")
    assert (row["title"], row["brand"], row["listed_price"]) == ("=jeans", "Maison", 450)
    assert row["gap_percent"] == round(100 * (450 / row["price"]["amount"] - 1), 1)
    assert row["explanation"]["reason"] == row["price"]["reason"]
    done = command("price", "quote", feed, "--format", "csv")
    *_, cells = csv.DictReader(io.StringIO(done.stdout))
    assert (cells["title"], cells["price_reason"]) == ("'=jeans", row["price"]["reason"])
    assert (
        done.stderr == "prices: learned from 51 products in the input, on top of the starter book\n"
    )
    command("price", "quote", feed, "--out", tmp_path / "quotes.parquet")
    *_, cells = pyarrow.parquet.read_table(tmp_path / "quotes.parquet").to_pylist()
    assert (cells["price"], cells["gap_percent"]) == (row["price"]["amount"], row["gap_percent"])
    command("price", "quote", feed, "--format", "table", "--out", tmp_path / "quotes.txt")
    assert len((tmp_path / "quotes.txt").read_text().splitlines()) == 52
    command("price", "quote", feed, "--out", feed, status=1)


def test_aliases_come_from_a_file_as_people_save_it(tmp_path):
    (tmp_path / "brands.csv").write_text("Our names\n\nAlias;Brand\nMSN;Maison\n")
    found = prices(
        market(500), JEANS, JEANS | {"id": "a", "brand": "msn"}, brands=tmp_path / "brands.csv"
    )
    assert found["a"] == found["asked"]


def test_stored_prices_are_learned_from_and_a_rerun_stores_nothing(run, tmp_path, shop):
    photo, out = {"image_url": f"{shop.url}/jeans.jpg"}, tmp_path / "results"
    offers = [
        o | photo | {"title": f"jeans no{o['id']}", "price": 700}
        for o in market(60, brand="Maison")
    ]
    settings = {"out": out, "allow_hosts": "127.0.0.1", "cache": tmp_path, "vision_cache_mb": 10}
    run(offers[:3], **settings)
    records = run(offers, **settings)
    assert len({record.versions.book for record in hangtag.results(out)}) == 1
    assert [record.price for record in records] == list(prices(offers).values())
    parts = sorted(out.rglob("part-*"))
    assert run(offers, **settings) == records
    assert sorted(out.rglob("part-*")) == parts

    asked = JEANS | {"title": "jeans"}
    streamed = json_lines("price", "quote", "-", "--results", out, input=json.dumps(asked))
    (record,) = hangtag.stream(iter([asked | photo]), **settings)
    assert streamed[0]["price"]["amount"] == record.price.amount == pytest.approx(700, rel=0.1)


def test_a_word_in_all_of_a_brands_titles_takes_no_share_of_its_price():
    ours = [o | {"title": f"womens jeans {o['id'][2:]}x", "price": 700} for o in market(60, 1)]
    offers = [*market(300, brand="H&M"), *(o | {"brand": "Maison"} for o in ours)]
    with_it, without = (prices(offers, JEANS | {"title": t}) for t in ("womens jeans", "jeans"))
    assert [with_it["asked"].amount, without["asked"].amount] == pytest.approx([700] * 2, rel=0.03)


def test_a_stream_is_not_read_ahead(run):
    def crawl():
        yield from with_photos([JEANS])
        raise AssertionError("it was read to its end")

    assert next(hangtag.stream(crawl())).price


def test_a_gift_card_gets_no_garments_price(run):
    (record,) = run({"title": "Gift card", "image_url": str(IMAGES / "t-shirt.jpg"), "price": 50})
    assert (record.price, record.flags) == (None, ["title_disagrees"])


def test_the_fleet_gives_the_prices_of_run_from_one_book(run, fleet, tmp_path):
    offers = [o | {"title": f"jeans no{o['id']}"} for o in with_photos(market(40, brand="Maison"))]
    fleet.start_both(real=True)
    fleet.hangtag("enqueue", write(tmp_path / "a.jsonl", offers), "--job", "one", "--wait")
    expected = {record.id: record.to_dict()["price"] for record in run(offers)}
    assert {record["id"]: record["price"] for record in fleet.records()} == expected

    more = write(tmp_path / "b.jsonl", with_photos(market(5, 1)))
    fleet.hangtag("enqueue", more, "--job", "one", "--wait")
    assert len({record["versions"]["book"] for record in fleet.records()}) == 1

    with hangtag.Client("two", redis_url=fleet.redis.url, results=fleet.results) as client:
        client.add(with_photos([JEANS])[0])
        client.wait()
    assert fleet.records("--job", "two")[0]["price"]["evidence"] == "strong"


def test_a_book_named_for_the_workers_comes_before_the_default(fleet, tmp_path):
    version = hangtag.fit_book(market(100), out=tmp_path / "book").version
    fleet.start_both(book=tmp_path / "book")
    fleet.hangtag("enqueue", write(tmp_path / "a.jsonl", with_photos(market(5))), "--wait")
    assert {record["versions"]["book"] for record in fleet.records()} == {version}
