"""What is done differently for a long feed gives the same answers."""

import json

import pytest

import hangtag
from hangtag.pricing.fitting import books, words
from hangtag.shared.records import Product, ProductWithPhoto
from hangtag.shared.storage.scratch import pack, unpack
from tests.support.helpers import json_lines
from tests.support.market import market

PLAIN = Product(id="1", image_url="a.jpg", title="Écharpe", price=10.0)


def test_records_made_in_bulk_are_those_made_one_by_one(tmp_path):
    offers = list(market(2700))
    for offer, title in zip(offers[::7], ["leather belt", "no idea"] * 100, strict=False):
        offer["title"] = title
    (feed := tmp_path / "feed.jsonl").write_text("\n".join(map(json.dumps, offers)))

    def records(threads):
        made = json_lines("run", feed, "--no-photos", "--threads", threads)
        return [record | {"processed_at": ""} for record in made]

    alone = records("1")
    assert {record["status"] for record in alone} == {"ok", "no_garment"}
    assert len(alone) == 2700 and records("2") == alone


def test_reading_each_title_once_and_compacting_the_book_change_no_price(tmp_path, monkeypatch):
    offers = list(market(400))
    spellings = [None, "???", "Alias", "Acme Kids", "Polo"]
    for number, offer in enumerate(offers[::3]):
        offer |= {"brand": spellings[number % 5], "gender": "Women", "category": "Women > Coats"}
        offer["title"] = ["Acme polo - Red", "no idea", offer["title"]][number % 3]
    (brands := tmp_path / "brands.csv").write_text("alias,brand\nAlias,Acme\n")

    def prices():
        records = hangtag.run(offers, no_photos=True, brands=brands)
        quotes = hangtag.quote(offers, brands=brands, date="2031-05-01")
        return [(one.price, one.garments) for one in records], list(quotes)

    once = prices()
    monkeypatch.setattr("hangtag.books.COMPACTED_FROM", 0)
    monkeypatch.setattr("hangtag.books.parse_all", lambda products, _: products)
    assert prices() == once


@pytest.mark.parametrize("buckets", [1, 16])
def test_sieving_out_rare_words_changes_no_book(monkeypatch, tmp_path, buckets):
    offers = [
        *market(2500),
        *market(300, country="FR"),
        {"id": "bare", "price": 9, "country": "DE"},
    ]
    monkeypatch.setattr(books, "RARE_WORDS_ABOVE", 1000)
    counted = hangtag.fit_book(offers, out=tmp_path / "counted.json")
    monkeypatch.setattr(words, "SIEVED_FROM", 0)
    monkeypatch.setattr(words, "BUCKETS_AN_OFFER", buckets)
    assert hangtag.fit_book(offers, out=tmp_path / "sieved.json").version == counted.version


@pytest.mark.parametrize(
    "other",
    [
        Product(id="2", image_url="https://a.example/b", signed_url="https://a.example/b?sig=1"),
        Product(id="3", image_url="/caf\udce9/a.jpg"),
        ProductWithPhoto(id="4", image_url="photo:4", photo=b"\xff"),
    ],
)
def test_products_are_unpacked_as_they_were(other):
    assert unpack(pack([PLAIN, other])) == [PLAIN, other]
