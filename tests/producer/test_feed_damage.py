import io
import json
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hangtag.producer.feeds.reader import Reading
from hangtag.shared.errors import HangtagError
from tests.producer.test_feed_formats import as_xml
from tests.producer.test_feeds import read
from tests.support.helpers import hangtag

ROWS = [{"id": n, "title": f"Größe {n} à côté", "image": f"{n}.jpg"} for n in "123"]
TITLES = [row["title"] for row in ROWS]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
JSON = {
    "lines": "\n".join(LINES),
    "scrapy": "[\n" + ",\n".join(LINES) + "\n]",
    "compact": f"[{','.join(LINES)}]",
    "indented": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "wrapped": json.dumps({"data": {"products": ROWS}}, ensure_ascii=False),
    "wrapped and indented": json.dumps({"products": ROWS}, indent=2, ensure_ascii=False),
    "one after another": "\n".join(json.dumps(row, indent=2, ensure_ascii=False) for row in ROWS),
}
CSV = "id,title,image\n" + "".join(f"{','.join(row.values())}\n" for row in ROWS)
FEEDS = JSON | {"csv": CSV, "xml": as_xml(ROWS)}
DAMAGE = {
    "undefined": lambda: "undefined",
    "stray quote": lambda: '"5" inseam"',
    "deep nesting": lambda: "[" * 500_000 + "]" * 500_000,
    "too long": lambda: f'"{"x" * 21_000_000}"',
}


@pytest.mark.parametrize("form", JSON)
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("row", [0, 1])
def test_damaged_json_costs_its_row(form, damage, row, caplog):
    products = read(JSON[form].replace(f'"{TITLES[row]}"', DAMAGE[damage]()), reading := Reading())
    assert [product.title for product in products] == [TITLES[1 - row], TITLES[2]]
    assert reading.skipped.total() == caplog.text.count(" skipped: ") == 1


@pytest.mark.parametrize("form", FEEDS)
def test_a_bad_byte_leaves_the_other_accents_alone(form, caplog):
    products = read(FEEDS[form].encode().replace(b" 2 ", b" \x81\xff "))
    assert [product.title for product in products][::2] == TITLES[::2]
    assert len(products) == 3 and "not UTF-8" in caplog.text


@pytest.mark.parametrize("form", JSON)
def test_half_an_emoji_costs_only_itself(form):
    products = read(JSON[form].replace(" 2 ", " \\ud83c "))
    assert [product.title for product in products] == [TITLES[0], "Größe \ufffd à côté", TITLES[2]]


@given(st.sampled_from([*FEEDS.values()]), st.text('"<>&{}[],:\\\n', min_size=1, max_size=3))
def test_no_stray_punctuation_costs_the_rows_before_or_goes_unnoticed(feed, stray):
    products = read(feed.replace(" 2 ", f" {stray} "), reading := Reading())
    assert products[0].title == TITLES[0]
    assert len(products) >= 3 or reading.skipped


@pytest.mark.parametrize(
    ("form", "old", "new", "line"),
    [
        ("csv", " 2 ", "x" * 9_000_000, 3),
        ("lines", '"2.jpg"}', '"2.j', 2),
        ("scrapy", '"2.jpg"},', "[", 3),
        ("xml", " 2 ", " & ", 2),
        ("xml", "<g:id>2</g:id>", "<g:id>2", 2),
    ],
    ids=range(5),
)
def test_a_damaged_line_is_reported_by_its_number(form, old, new, line, caplog):
    products = read(FEEDS[form].replace(old, new), reading := Reading())
    assert ([product.id for product in products], reading.skipped.total()) == (["1", "3"], 1)
    assert f"line {line} skipped" in caplog.text


def test_two_stray_quotes_do_not_swallow_the_rows_between(caplog):
    products = read(CSV.replace("1,", '1,"').replace("côté,3", 'côté 5",3'))
    assert [product.id for product in products] == ["2", "3"]
    assert "line 2 skipped" in caplog.text


def test_a_damaged_first_row_does_not_stop_an_export_from_folding():
    assert len(read("Handle,Variant Price,Image Src\na,b,c,d\n7,9,a.jpg\n7,9,b.jpg\n")) == 1


def test_xml_in_the_encoding_that_it_declares():
    feed = '<?xml version="1.0" encoding="ISO-8859-2"?>' + as_xml([ROWS[0] | {"title": "Koszulę"}])
    assert read(feed.encode("iso-8859-2"))[0].title == "Koszulę"


def test_windows_1252_on_a_pipe():
    feed = CSV.replace("\n", "\n" * 200_000, 1)
    printed = hangtag("enqueue", "-", "--dry-run", input=feed, encoding="cp1252").stdout
    assert [json.loads(line)["title"] for line in printed.encode("cp1252").splitlines()] == TITLES


def workbook(rows="", strings=None):
    """With these rows of XML below a header and one product."""
    book = openpyxl.Workbook()
    book.active.append(["image_url", "title"])
    book.active.append(["a.jpg", "Tee"])
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(file := io.BytesIO(), "w", 8) as new:
        parts = {name: old.read(name).decode() for name in old.namelist()}
        if strings:
            parts["xl/sharedStrings.xml"] = strings
        for name, part in parts.items():
            new.writestr(name, part.replace("</sheetData>", f"{rows}</sheetData>"))
    return file.getvalue()


def as_parquet(titles, **options):
    table = pyarrow.table({"image_url": pyarrow.repeat("a.jpg", len(titles)), "title": titles})
    parquet.write_table(
        table, file := io.BytesIO(), compression="zstd", store_schema=False, **options
    )
    return file.getvalue()


def repeated(text, count):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, count), [text])


PACKED = {
    "a far cell": lambda: workbook('<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
    "cells with no place": lambda: workbook(f'<row r="900000">{"<c><v>1</v></c>" * 900}</row>'),
    "a shared string": lambda: workbook(
        "".join(f'<row><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(3, 2000)),
        f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>",
    ),
    "declared strings": lambda: workbook("", '<sst uniqueCount="99999999999"></sst>'),
    "a dictionary": lambda: as_parquet(repeated("x" * 1_000_000, 2000)),
    "a list": lambda: as_parquet(
        pyarrow.ListArray.from_arrays([0, 900], repeated("x" * 10**6, 900))
    ),
    "empty rows": lambda: as_parquet(pyarrow.nulls(5_000_000, pyarrow.int8())),
}


@pytest.mark.parametrize("kind", PACKED)
def test_a_small_file_that_would_fill_the_memory_is_refused(kind):
    with pytest.raises(HangtagError, match=r"would take [\d,]+ MB"):
        read(PACKED[kind]())


def test_styles_on_far_cells_cost_nothing():
    assert len(read(workbook('<row r="1048576"><c r="XFD1048576" s="0"/></row>'))) == 1


def test_nested_parquet_columns_in_several_groups():
    titles = pyarrow.array([[{"name": "Tee"}], None, [{"name": "Top"}]] * 400)
    products = read(as_parquet(titles, row_group_size=700))
    assert [product.title for product in products] == ["Tee", None, "Top"] * 400
