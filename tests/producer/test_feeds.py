import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hangtag.producer.feeds.reader import Feed, Reading
from hangtag.producer.feeds.values import read_date
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Product
from tests.support.helpers import json_lines

CLEAN = (
    "id,image_url,title,brand,country,date,price,currency\n"
    "007,a.jpg,Robe d’été à fleurs,Chloé,FR,2026-03-04,1299.5,EUR\n"
    "008,https://shop.example/b.jpg,Tee,,GB,2026-03-25,9,GBP\n"
)
EXPECTED = [
    Product(
        id="007",
        image_url="/feeds/a.jpg",
        title="Robe d’été à fleurs",
        brand="Chloé",
        country="FR",
        date="2026-03-04",
        price=1299.5,
        currency="EUR",
    ),
    Product(
        id="008",
        image_url="https://shop.example/b.jpg",
        title="Tee",
        country="GB",
        date="2026-03-25",
        price=9,
        currency="GBP",
    ),
]


def read(content, reading=None):
    data = content.encode() if isinstance(content, str) else content
    return list(
        Feed("feed", "/feeds", reading or Reading(), lambda: io.BufferedReader(io.BytesIO(data)))
    )


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("1299.5", "1.299,50"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,,,,,\n"),
        "Spring crawl, week 10\n\n" + CLEAN,
        CLEAN.replace("id,image_url,title", "ID,Image URL,Name"),
        CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "25/03/2026"),
        CLEAN.replace("2026-03-04", "3/4/26").replace("2026-03-25", "3/25/26"),
        CLEAN.replace("2026-03-04", "04.03.2026").replace("2026-03-25", "25 Mar 2026"),
        CLEAN.replace(",FR,", ",France,").replace(",GB,", ",uk,").replace("9,GBP", "£9.00,"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        (CLEAN[:53] + "\n" * 300_000 + CLEAN[53:]).encode("cp1252"),
        "\n".join(map(json.dumps, csv.DictReader(io.StringIO(CLEAN)))),
    ],
    ids=range(18),
)
def test_however_it_was_saved_a_feed_reads_the_same(saved):
    assert read(saved) == EXPECTED


@given(
    st.lists(st.from_regex(r'a[a-z ,;"\n\t|é€]{0,20}z', fullmatch=True), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_any_title_survives_csv(titles, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [("image_url", "title"), *(("a.jpg", t) for t in titles)]
    )
    assert [product.title for product in read(text.getvalue())] == titles


@given(st.lists(st.text('ab,"1. $€/', max_size=12), max_size=6))
def test_no_row_vanishes_uncounted(cells):
    reading = Reading()
    rows = "".join(f"{n}.jpg,{cell.lstrip(' ').lstrip(chr(34))}\n" for n, cell in enumerate(cells))
    products = read(
        "image_url,price\nfirst.jpg,1\n" + rows.replace(',"', ",").replace(', "', ","), reading
    )
    assert len(products) + reading.skipped.total() == len(cells) + 1


def test_bad_rows_are_reported_by_line_and_the_rest_go_on(caplog):
    reading = Reading()
    text = 'image_url,title\n1.jpg,"open\n2.jpg,two\n3.jpg,a,b\n4.jpg,"four"\n5.jpg,"Big" tee\n'
    assert [product.title for product in read(text, reading)] == ["two", "four", "Big tee"]
    assert reading.skipped.total() == 2
    assert "line 2 skipped" in caplog.text
    assert "line 4 skipped" in caplog.text


def test_a_cut_off_json_line_costs_only_itself(caplog):
    products = read('{"image_url": "a.jpg", "id": 1.10, "price": 12.345}\n{"image_url": "b.j')
    assert [(product.id, product.price) for product in products] == [("1.10", 12.345)]
    assert "line 2 skipped" in caplog.text


def test_a_missing_id_comes_from_the_image():
    first, second, third = read("image_url\na.jpg\nb.jpg\na.jpg\n")
    assert first.id == third.id != second.id


def test_a_feed_without_images_says_so():
    with pytest.raises(HangtagError, match="no image_url column"):
        read("id,title\n1,Tee\n")


def test_what_is_ambiguous_is_left_empty_with_one_message(caplog):
    text = "image_url,date,price\na.jpg,03/04/2026,$5\nb.jpg,05/06/2026,$6\n"
    assert [(p.date, p.price, p.currency) for p in read(text)] == [(None, 5, None), (None, 6, None)]
    assert caplog.text.count("--dates") == caplog.text.count("--set currency") == 1
    settled = read(text, Reading(day_first=True, defaults={"country": "CA"}))
    assert (settled[0].date, settled[0].currency) == ("2026-04-03", "CAD")


@given(
    st.dates().filter(lambda day: day.year > 1900),
    st.sampled_from(["%Y/%m/%d", "%d.%m.%Y", "%b %d, %Y", "%d/%m/%Y"]),
)
def test_any_date_in_any_style(day, style):
    assert read_date(day.strftime(style), True) == day.isoformat()


def test_whole_prices_are_cents_when_the_flag_says_so():
    feed = 'image_url,price,original_price,currency\na.jpg,2900,3999,EUR\nb.jpg,"29,00",,EUR\n'
    rows = json_lines("enqueue", "-", "--dry-run", "--cents", input=feed)
    assert [(row["price"], row["original_price"]) for row in rows] == [(29, 39.99), (29, None)]


def test_a_fraction_is_a_title_from_which_an_id_is_derived():
    rows = '{"title": 1.5, "brand": 2.5}\n'
    (record,) = json_lines("run", "-", "--no-photos", "--book", "starter", input=rows)
    assert (record["title"], record["brand"], len(record["id"])) == ("1.5", "2.5", 24)
