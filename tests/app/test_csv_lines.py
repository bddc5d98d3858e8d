"""The quick CSV writer gives the bytes of Python's own."""

import csv
import io

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from hangtag.csv_lines import csv_lines
from hangtag.market.rows import plain_rows, table_of
from hangtag.shared.spreadsheets import as_text

TEXT = st.text() | st.text("=+-@\t\r\n,\"' a\x00\x1b\x85\u202e\u2028é")
KINDS = {
    "string": TEXT,
    "large_string": TEXT,
    "float64": st.floats(),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "bool": st.booleans(),
    "date32": st.dates(),
}


@given(st.lists(st.tuples(*(st.none() | kind for kind in KINDS.values())), min_size=1))
def test_it_agrees_with_the_csv_module(rows):
    table, expected = table_of(rows, pa.schema({name: name for name in KINDS})), io.StringIO()
    csv.writer(expected).writerows(map(as_text, row) for row in plain_rows(table))
    assert csv_lines(table.to_batches()[0]).decode() == expected.getvalue()
