import csv
import datetime
import gzip
import io
import json
from decimal import Decimal

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hangtag.producer.feeds.reader import Reading
from hangtag.shared.errors import HangtagError
from tests.producer.test_feeds import CLEAN, EXPECTED, read
from tests.support.helpers import json_lines

ROWS = list(csv.DictReader(io.StringIO(CLEAN)))
SCRAPY = "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]"
URL = "https://cdn.example/a.jpg"


def typed(row, number):
    return row | {"date": datetime.date.fromisoformat(row["date"]), "price": number(row["price"])}


def as_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for cells in (["Spring"], [], list(ROWS[0]), *(list(typed(r, float).values()) for r in ROWS)):
        sheet.append(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_parquet():
    table = pyarrow.Table.from_pylist([typed(r, lambda p: round(Decimal(p), 3)) for r in ROWS])
    parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def as_xml(rows):
    items = ("".join(f"<g:{k}>{v}</g:{k}>" for k, v in row.items()) for row in rows)
    shipping = "<g:shipping><g:price>4 EUR</g:price></g:shipping>"
    body = "".join(f"<item>{shipping}{item}</item>\n" for item in items)
    return f'<rss xmlns:g="urn:g"><channel><title>Shop</title>{body}</channel></rss>'


@pytest.mark.parametrize(
    "saved",
    [
        SCRAPY,
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"products": ROWS}),
        json.dumps({"page": 1, "items": ROWS}, indent=1),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps([row | {"text": "x" * 3_000_000} for row in ROWS]),
        gzip.compress(CLEAN.encode()),
        gzip.compress(as_xml(ROWS).encode()),
        as_xml(ROWS),
        as_workbook(),
        as_parquet(),
    ],
    ids=range(12),
)
def test_every_format_reads_the_same(saved):
    assert read(saved) == EXPECTED


@given(st.sampled_from([SCRAPY, json.dumps(ROWS, indent=1), as_xml(ROWS)]), st.integers(1, 60))
def test_a_cut_off_crawl_keeps_its_whole_products_and_says_so(whole, missing):
    products = read(whole[:-missing], reading := Reading())
    assert products and products == EXPECTED[: len(products)] and reading.skipped


def test_a_cut_off_gzip_gives_no_half_row():
    rows = "".join(f"{n}.jpg,{n}\n" for n in range(10_000, 30_000))
    products = read(gzip.compress(f"image,price\n{rows}".encode())[:-999], reading := Reading())
    assert len(products) > 19_000 and min(p.price for p in products) == 10_000
    assert reading.skipped.total() == 1


@given(st.sampled_from([b"", b"\x1f\x8b", b"PAR1", b"PK\3\4", b"<", b"[", b"{\n"]), st.binary())
def test_any_bytes_give_products_or_one_clear_error(start, rest):
    try:
        assert all(product.id for product in read(start + rest))
    except HangtagError as error:
        assert str(error).startswith("feed: ")


def test_xml_entities_are_not_expanded():
    with pytest.raises(HangtagError, match="entities"):
        read('<!DOCTYPE r [<!ENTITY e "x">]><r><item><image>&e;</image></item></r>')


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ([URL, "b.jpg"], URL),
        ([{"id": 1, "src": URL}], URL),
        (json.dumps([URL, "b.jpg"]), URL),
        (repr([URL, "b.jpg"]), URL),
        (f"{URL}, {URL}2", URL),
        (f"{URL}|//cdn.example/b.jpg", URL),
        ("a.jpg; b.jpg", "/feeds/a.jpg"),
        ("//cdn.example/w_5,h_5/a b.jpg", "https://cdn.example/w_5,h_5/a b.jpg"),
        (
            "https://cdn.example/?set=src[/a.jpg],res[m]",
            "https://cdn.example/?set=src[/a.jpg],res[m]",
        ),
    ],
)
def test_a_list_of_images_gives_the_first(cell, expected):
    assert read(json.dumps({"Image-URLs": cell}))[0].image_url == expected


def test_a_plain_list_of_urls():
    assert [p.image_url for p in read(f"{URL}?w=1,2\r\n\r\n{URL}\r\n")] == [f"{URL}?w=1,2", URL]


@pytest.mark.parametrize(
    "money",
    [
        {"skus": {"a": {"size": "S"}, "b": {"price": "29,99 €", "previous_prices": ["40 €"]}}},
        {"currency": "EUR", "variants": [{"price": "29.99", "compare_at_price": "40.00"}]},
        {"price": "40.00 EUR", "sale_price": "29.99 EUR"},
        {"price": {"amount": 29.99, "currency": "EUR"}, "was_price": 40},
    ],
)
def test_prices_wherever_they_are(money):
    (product,) = read(json.dumps({"image": URL} | money))
    assert (product.price, product.original_price, product.currency) == (29.99, 40, "EUR")


def test_map_takes_columns_and_paths():
    row = {"Foto": URL, "title": "wrong", "info": {"names": ["Tee"], "sizes": [{}, {"eur": 5}]}}
    mapping = {"image_url": "foto", "title": "info.names.0", "price": "info.sizes.*.eur"}
    (product,) = read(json.dumps(row), Reading(mapping=mapping))
    assert (product.image_url, product.title, product.price) == (URL, "Tee", 5)
    with pytest.raises(HangtagError, match="no column 'cost'"):
        read(CLEAN, Reading(mapping={"price": "cost"}))


def test_paths_from_a_sites_root(caplog):
    feed = "image,url\n/no-such/a.jpg,https://shop.example/p/1\n/no-such/b.jpg,\n"
    assert read(feed)[0].image_url == "https://shop.example/no-such/a.jpg"
    assert "--base" in caplog.text
    assert (
        read(feed, Reading(base="https://cdn.example"))[1].image_url
        == "https://cdn.example/no-such/b.jpg"
    )


@pytest.mark.parametrize(
    "export",
    [
        "Handle,Title,Type,Variant Price,Image Src\n7,Tee,Tops,9,a.jpg\n7,,,9,b.jpg\n7,,,12,\n",
        "ID,Type,SKU,Name,Sale price,Regular price,Images,Parent\n8,variation,s,S,,9,b.jpg,tee\n"
        '7,variable,tee,Tee,,,"a.jpg, b.jpg",\n9,variation,m,Tee M,,12,,id:7\n',
        "id\titem_group_id\ttitle\tprice\timage_link\n"
        + "".join(f"7-{size}\t7\tTee\t9\ta.jpg\n" for size in "SML"),
    ],
    ids=["shopify", "woocommerce", "merchant"],
)
def test_variant_rows_fold_into_their_product(export):
    (product,) = read(export, reading := Reading())
    assert (product.id, product.title, product.price) == ("7", "Tee", 9)
    assert (product.image_url, reading.skipped) == ("/feeds/a.jpg", {"variant rows": 2})


def test_a_feed_in_s3(minio):
    minio.client.put_object(Bucket="hangtag", Key="feeds/today.xlsx", Body=as_workbook())
    products = json_lines("enqueue", "s3://hangtag/feeds/today.xlsx", "--dry-run", env=minio.env)
    assert [product["id"] for product in products] == ["007", "008"]


def test_a_price_of_nan_costs_only_the_price():
    (product,) = read(json.dumps({"image": URL, "title": 'NaN "x" NaN', "price": float("nan")}))
    assert (product.title, product.price) == ('NaN "x" NaN', None)


def test_a_file_name_that_is_not_utf8_costs_no_other_photo(tmp_path):
    for name in ("caf\udce9.jpg", "tee.jpg"):
        (tmp_path / name).touch()
    products = json_lines("enqueue", tmp_path, "--dry-run")
    assert [p["image_url"].rpartition("/")[2] for p in products] == ["caf\ufffd.jpg", "tee.jpg"]
