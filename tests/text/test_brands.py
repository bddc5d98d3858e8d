import pytest

from hangtag.text.brands import Brands

KNOWN = Brands({"arcteryx": "Arc'teryx", "topshop": "Topshop", "only": "Only"}, ["only"])


@pytest.mark.parametrize(
    ("brand", "title", "shop", "key", "words"),
    [
        ("ARC’TERYX", "Beta jacket", None, "arcteryx", "beta jacket"),
        ("Topshop Tall", "Topshop Tall coat", "ASOS", "topshop", "tall coat"),
        ("The North Face", "Fleece", None, "northface", "fleece"),
        ("Levi Strauss & Co.", "501", None, "levis", "co 501"),
        ("Free People", "Top", None, "freepeople", "top"),
        (None, "Arc'teryx Beta jacket", "MEC", "arcteryx", "beta jacket"),
        (None, "Topshop Petite coat", None, "topshop", "petite coat"),
        (None, "Only one left", None, "?", "only one left"),
        (None, "Coat", "www.zara.com", "zara", "coat"),
    ],
)
def test_a_brand_is_found_however_it_is_written(brand, title, shop, key, words):
    assert KNOWN.find(brand, title, shop) == (key, words.split())


def test_a_users_alias_holds_in_the_column_and_in_the_title():
    brands = KNOWN | Brands.with_aliases({"Dead Bird": "Arc'teryx"})
    assert brands.find("DEAD BIRD Men", "Hat", None)[0] == "arcteryx"
    assert brands.find(None, "Dead Bird hat", None) == ("arcteryx", ["hat"])
