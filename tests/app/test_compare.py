"""What `hangtag compare` hands to an analyst."""

import csv
import io
from datetime import date, datetime

import openpyxl
import pytest
from pyarrow import parquet

from tests.support.helpers import EXAMPLES, hangtag, json_lines
from tests.support.locations import day, text_run

FORMULA = '=HYPERLINK("http://evil.example") jeans'


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    rows = [
        {"shop": "Mine", "id": "007", "title": "Slim jeans", "url": "javascript:alert(1)"},
        {"shop": "Mine", "id": "2", "title": "Evening gown"},
        {"shop": "Theirs", "id": "3", "title": FORMULA, "url": "https://theirs.example/3"},
    ]
    common = {"country": "DE", "date": day(0), "price": 40}
    text_run(out := tmp_path_factory.mktemp("results"), [row | common for row in rows])
    return out


def test_json_lines_have_the_fixed_fields(location):
    jeans, gown = json_lines("compare", location, "--shop", "Mine")
    assert [jeans[name] for name in "id listed_price currency market_price index".split()] == [
        *("007", 40, "EUR", 40, 1)
    ]
    assert {*"shop id title url listed_price score same".split()} <= jeans["rivals"][0].keys()
    assert (gown["rivals"], gown["index"]) == ([], None)


def test_flat_formats_have_a_row_for_each_product_and_crawled_text_stays_text(location, tmp_path):
    compare = "compare", location, "--shop", "Mine"
    jeans, gown = csv.DictReader(io.StringIO(hangtag(*compare, "--format", "csv").stdout))
    assert (jeans["rival_1_title"], jeans["rival_3_url"], gown["index"]) == (f"'{FORMULA}", "", "")

    hangtag(*compare, "--top", 1, "--out", out := tmp_path / "rivals.parquet")
    row = parquet.read_table(out).to_pylist()[0]
    assert (row["date"], row["rival_1_listed_price"]) == (date(2026, 9, 1), 40)
    assert "rival_2_id" not in row

    hangtag(*compare, "--out", out := tmp_path / "rivals.xlsx")
    names, cells, _ = openpyxl.load_workbook(out).active.iter_rows()
    row = {name.value: cell for name, cell in zip(names, cells, strict=True)}
    assert (row["rival_1_title"].value, row["rival_1_title"].data_type) == (FORMULA, "s")
    assert [row[name].value for name in ("id", "index", "date")] == ["007", 1, datetime(2026, 9, 1)]
    assert row["rival_1_url"].hyperlink.target == "https://theirs.example/3"
    assert row["url"].hyperlink is None


def test_other_commands_write_workbooks_too(location, tmp_path):
    hangtag("results", location, "--out", out := tmp_path / "results.xlsx")
    assert openpyxl.load_workbook(out).active.max_row == 4


def test_the_examples_in_a_table(tmp_path):
    hangtag("run", EXAMPLES / "market.csv", "--no-photos", "--out", tmp_path)
    compare = "compare", tmp_path, "--shop", "Northside", "--format", "table"
    _, jacket, *_, gown = hangtag(*compare).stdout.splitlines()
    assert "Men's Ridgeline SL" in jacket and "the same" in jacket and "1.15" in jacket
    assert "nothing like it" in gown
    assert "Harbour & Co" in hangtag(*compare, "--by", "shop").stdout
