import csv
import tempfile
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import hangtag
from hangtag.shared.records import digest
from tests.support.helpers import hangtag as command
from tests.support.helpers import json_lines
from tests.support.locations import at, crawl, day, record, store, text_run


def said(location, **filters):
    found = hangtag.changes(location, **filters)
    return sorted((c.date, c.id, c.change, c.old_price or 0, c.new_price or 0) for c in found)


def stepped(crawls):
    """The rules, one crawl at a time."""
    prices, listed, found = {}, set(), []
    for number, today in enumerate(crawls):
        changes = [(id, "gone", 0) for id in listed - today.keys()]
        for id, price in today.items():
            if id not in listed and number:
                changes.append((id, "back" if id in prices else "new", price or 0))
            if price and prices.get(id) and price != prices[id]:
                changes.append((id, "price_up" if price > prices[id] else "price_down", price))
        found += [(day(number), id, kind, prices.get(id) or 0, new) for id, kind, new in changes]
        prices |= {id: price or prices.get(id) for id, price in today.items()}
        listed = set(today)
    return sorted(found)


CRAWL = st.dictionaries(st.sampled_from("abcd"), st.sampled_from([None, 10, 20, 30]), min_size=1)


@settings(max_examples=20)
@given(st.lists(CRAWL, min_size=2, max_size=6), st.integers(0, 5), st.integers(0, 3))
def test_any_dates_give_their_part_of_the_whole_history(crawls, start, length):
    with tempfile.TemporaryDirectory() as location:
        for number, prices in enumerate(crawls):
            crawl(location, number, prices)
            if number == 1:
                said(location)  # so that later crawls are added to a count
        truth, since, until = stepped(crawls), day(start), day(start + length)
        assert said(location) == [one for one in truth if one[0] == day(len(crawls) - 1)]
        expected = [one for one in truth if since <= one[0] <= until]
        assert said(location, since=since, until=until) == expected


@pytest.mark.parametrize("later", [61, 62, 63, 64, 300])
def test_a_product_at_one_price_is_missed_however_long_the_dates(tmp_path, later):
    for number, ids in {0: "ab", later: "a", later + 1: "ab"}.items():
        crawl(tmp_path, number, dict.fromkeys(ids, 10))
    found = [(one[0], one[2]) for one in said(tmp_path, since=day(0))]
    assert found == [(day(later), "gone"), (day(later + 1), "back")]


def test_a_shop_or_country_that_was_not_crawled_has_nothing_gone(tmp_path):
    crawl(tmp_path, 0, {"a": 10}, country="DE")
    crawl(tmp_path, 0, {"a": 11}, country="FR")
    crawl(tmp_path, 0, {"a": 12}, shop="Other")
    crawl(tmp_path, 1, {"a": 8}, country="DE", shop="ACME")
    crawl(tmp_path, 2, {"b": 9}, shop="Third")
    (change,) = hangtag.changes(tmp_path, since=day(0))
    assert (change.country, change.percent, change.old_date) == ("DE", -20, day(0))
    assert said(tmp_path, shop="other") == []
    with pytest.raises(hangtag.HangtagError, match="no shop 'Zara'; it has ACME, Other, Third"):
        said(tmp_path, shop="Zara")


@pytest.mark.parametrize(
    ("sizes", "gone", "partial"),
    [
        ([40, 20], {}, [1]),
        ([40, 20, 20, 40], {}, [1, 2]),
        ([40, 20, 38], {2: 2}, [1]),
        ([40, 32], {1: 8}, []),
        ([100, 80, 100], {}, [1]),
        ([100, 80, 80], {1: 20}, []),
        ([6, 3], {1: 3}, []),
        ([40] + [20] * 7, {7: 20}, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_a_crawl_that_stopped_half_way(tmp_path, caplog, sizes, gone, partial):
    for number, size in enumerate(sizes):
        crawl(tmp_path, number, {str(id): 10 for id in range(size)})
    found = [(one[0], one[2]) for one in said(tmp_path, since=day(0))]
    assert found == [(day(number), "gone") for number, count in gone.items() for _ in range(count)]
    assert [line.split(" looks like a partial")[0] for line in caplog.messages] == [
        f"Acme on {day(number)}" for number in partial
    ]
    current = len(list(hangtag.results(tmp_path, current=True)))
    assert current == sizes[0] - sum(gone.values())


def test_what_makes_a_product(tmp_path):
    def row(number, page, price, photo="https://cdn.example/none.jpg", title="Jeans"):
        return {
            "url": page,
            "image_url": photo,
            "title": title,
            "price": price,
            "date": day(number),
        }

    page = "https://www.acme.example/p"
    text_run(tmp_path, [row(0, f"{page}/1?colour=red", 10), row(0, f"{page}/1?colour=blue", 20)])
    moved = "http://acme.example/p/1/?utm_source=x&colour=red&gclid=7#reviews"
    text_run(
        tmp_path,
        [
            row(1, moved, 8, "https://cdn2.example/new.jpg", "New"),
            row(1, f"{page}/1?colour=blue", 20),
        ],
    )
    (change,) = hangtag.changes(tmp_path)
    assert (change.shop, change.change, change.url) == ("acme.example", "price_down", moved)


def test_rows_with_only_a_title_keep_their_identity_in_any_order(tmp_path):
    feed = tmp_path / "feed.csv"
    for number, rows in enumerate(["Tee,10\nTee,12\nJeans,50", "Jeans,40\nTee,10\nTee,12"]):
        feed.write_text(f"title,price\n{rows}\n")
        flags = "--no-photos", "--book", "starter", "--set", f"date={day(number)}"
        assert "3 ok" in command("run", feed, *flags, "--out", tmp_path / "out").stderr
    assert [(c.title, c.change) for c in hangtag.changes(tmp_path / "out")] == [
        ("Jeans", "price_down")
    ]


def test_a_product_stored_by_the_last_release_is_the_same_product(tmp_path):
    row = {"url": "https://acme.example/1", "image_url": "https://cdn.example/1.jpg"}
    store(tmp_path, record(digest(row["image_url"]), shop=None, price=10, at=at(0), **row))
    text_run(tmp_path, [row | {"price": 9}])
    assert [one[2:] for one in said(tmp_path)] == [("price_down", 10, 9)]
    assert len(list(hangtag.results(tmp_path))) == 1


def test_undated_failed_and_garmentless_offers_count(tmp_path):
    store(tmp_path, record("a", price=10, at=at(0)), record("b", "no_garment", at(0), price=5))
    store(
        tmp_path, record("a", "failed", at(1), price=12), record("b", "no_garment", at(1), price=4)
    )
    assert [(one[0], one[2]) for one in said(tmp_path)] == [
        (day(1), "price_up"),
        (day(1), "price_down"),
    ]
    assert [one[1] for one in said(tmp_path, category="top")] == ["a"]


def test_a_new_currency_is_no_price_move_and_a_blank_one_is_the_countrys(tmp_path):
    for number, (price, currency) in enumerate([(20, "BGN"), (10, "EUR"), (9, None)]):
        crawl(tmp_path, number, {"a": price}, currency=currency, country="BG")
    assert said(tmp_path, since=day(0)) == [(day(2), "a", "price_down", 10, 9)]


def test_the_command(tmp_path):
    out, title = tmp_path / "out", "=1+1 [red]\x1b[2J"
    crawl(out, 0, {"a": 100, "b": 50, "c": 10}, brand="H&M", title=title)
    assert "nothing to compare" in command("changes", out, "--out", tmp_path / "none.csv").stderr
    assert (tmp_path / "none.csv").read_text("utf-8-sig").startswith("change,date,shop")
    crawl(out, 1, {"a": 70, "b": 45, "d": 10}, brand="H&M", title=title)
    rows = json_lines("changes", out, "--brand", "hm")
    assert [(r["change"], r["date"]) for r in rows] == [
        (kind, day(1)) for kind in ("gone", "new", "price_down", "price_down")
    ]
    table = command("changes", out, "--format", "table").stdout
    assert "2 (-20%)" in table and "[red]" in table and "\x1b" not in table
    for name in ("a.csv", "a.parquet"):
        command("changes", out, "--out", tmp_path / name)
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["title"].startswith("'=1+1")
    assert parquet.read_table(tmp_path / "a.parquet")["date"][0].as_py() == date(2026, 9, 2)
    assert "YYYY-MM-DD" in command("changes", out, "--since", "03/04/2026", status=1).stderr
