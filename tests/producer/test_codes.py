"""GTINs and makers' codes, as feeds write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hangtag.producer.feeds.codes import read_gtin
from hangtag.producer.feeds.values import UnclearValue
from tests.support.helpers import json_lines


@given(st.integers(10**7, 10**13 - 1).filter(lambda n: len(set(str(n))) > 1), st.integers(1, 9))
def test_a_gtin_is_the_same_however_it_is_padded_and_a_wrong_digit_is_refused(body, slip):
    check = -sum(int(d) * (3 - n % 2 * 2) for n, d in enumerate(str(body)[::-1])) % 10
    spellings = [f"{body}{check}", f"'{body}{check}", f"{body}-{check}", f"{body}{check}.0"]
    assert set(map(read_gtin, spellings)) == {f"{body}{check}".zfill(14)}
    with pytest.raises(UnclearValue, match="check digit"):
        read_gtin(f"{body}{(check + slip) % 10}")


def test_codes_in_a_feed(tmp_path):
    (feed := tmp_path / "feed.csv").write_text(
        "title,Variant Barcode,Style Code\n"
        "a,36000291452,DD1391-100\nb,4.00638E+12,Does not apply\nc,0000000000000,000\n"
    )
    found = [(p["gtin"], p["mpn"]) for p in json_lines("enqueue", feed, "--no-photos", "--dry-run")]
    assert found == [("00036000291452", "DD1391-100"), (None, None), (None, None)]
