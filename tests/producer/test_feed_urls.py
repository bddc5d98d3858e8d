import json
from urllib.parse import parse_qs, urlsplit

import pytest

from hangtag.producer.feeds.inputs import read_inputs
from hangtag.producer.feeds.reader import Reading
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from tests.producer.test_feed_formats import as_xml
from tests.support.shop import PHOTO, Handler

ROW = {"id": "7", "image_url": "a.jpg"}


def fetched(*urls):
    return list(read_inputs(urls, Reading(), Settings.load(allow_hosts="127.0.0.1")))


def page(*ids):
    products = [{"id": n, "handle": "tee", "images": ["a.jpg"], "variants": []} for n in ids]
    return json.dumps({"products": products}).encode()


@pytest.mark.parametrize("name", ["google.rss", "export?format=csv", "d/8f3a", "get.php?id=3"])
@pytest.mark.parametrize(
    "feed", ["id,image_url\n7,/a.jpg\n", as_xml([ROW | {"image_url": "/a.jpg"}])]
)
def test_a_feed_is_told_by_its_content(shop, name, feed):
    shop.files[name.partition("?")[0]] = feed.encode()
    (product,) = fetched(f"{shop.url}/{name}")
    assert (product.id, product.image_url) == ("7", f"{shop.url}/a.jpg")


def test_photos_with_no_ending_stay_photos_and_only_the_first_is_looked_at(shop):
    shop.files["photo"] = PHOTO
    urls = [f"{shop.url}/photo?id={n}" for n in range(3)]
    assert [product.image_url for product in fetched(*urls)] == urls
    assert len(shop.requests) == 1


def test_a_missing_photo_is_still_a_product_and_a_missing_feed_an_error(shop):
    assert [product.image_url for product in fetched(f"{shop.url}/404")] == [f"{shop.url}/404"]
    with pytest.raises(HangtagError, match="404"):
        fetched(f"{shop.url}/export?format=csv")
    with pytest.raises(HangtagError, match="web page"):
        fetched(f"{shop.url}/page?format=csv")


@pytest.mark.parametrize(
    ("query", "ids"), [("", "123"), ("?limit=2", "123"), ("?limit=2&page=2", "3")]
)
def test_shopifys_products_are_read_page_by_page(shop, monkeypatch, query, ids):
    def answer(handler):
        (number,) = parse_qs(urlsplit(handler.path).query).get("page", "1")
        handler.answer(body={"1": page(1, 2), "2": page(3)}.get(number, page()))

    monkeypatch.setattr(Handler, "do_GET", answer)
    assert [product.id for product in fetched(f"{shop.url}/products.json{query}")] == list(ids)


def test_a_plain_file_named_as_shopifys_is_read_once(shop):
    shop.files["products.json"] = page(1, 2)
    assert [product.id for product in fetched(f"{shop.url}/products.json")] == ["1", "2"]
