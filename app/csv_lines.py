"""A table's lines as Python's `csv` writes them, but a column at a time, which is far quicker.

Arrow's own writer quotes all text and drops the ".0" of a price, which programs may rely on.
"""

import pyarrow as pa
from pyarrow import compute

from hangtag.market.rows import plain_values
from hangtag.shared.spreadsheets import CONTROLS, FORMULA_STARTS, as_text

# Such text is seldom, and is left to `as_text`.
UNSAFE = f"{CONTROLS.pattern}|\r|^[{''.join(rf'\x{ord(one):02x}' for one in FORMULA_STARTS)}]"


def text_cells(values: pa.Array) -> pa.Array:
    unsafe = compute.match_substring_regex(values, UNSAFE)
    safe = pa.array(map(as_text, values.filter(unsafe).to_pylist()), values.type)
    values = compute.replace_with_mask(values, unsafe, safe)
    quoted = compute.binary_join_element_wise(
        '"', compute.replace_substring(values, '"', '""'), '"', ""
    )
    return compute.if_else(compute.match_substring_regex(values, '[,"\n]'), quoted, values)


def cells(column: pa.Array) -> pa.Array:
    """Each distinct value is written once, as most repeat."""
    coded = column.dictionary_encode()
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return text_cells(coded.dictionary.cast(pa.string())).take(coded.indices)
    return pa.array(map(str, plain_values(coded.dictionary)), pa.string()).take(coded.indices)


def csv_lines(batch: pa.RecordBatch) -> bytes:
    """It has several columns, and at least one row."""
    lines = compute.binary_join_element_wise(
        *map(cells, batch.columns), ",", null_handling="replace"
    )
    return b"\r\n".join([*lines.cast(pa.binary()).to_pylist(), b""])
