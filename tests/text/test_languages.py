"""The titles are made up and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hangtag.shared.taxonomy import OTHER, SUPERCLASS_OF, ZONE_OF
from hangtag.text.lexicon import Category, lexicon
from hangtag.text.words import brand_key, words_of

TITLES = {
    "Kadın Yüksek Bel Kot Pantolon": "jeans",
    "ERKEK KETEN GÖMLEĞİ": "casual-shirt",
    "Gömlek Yaka Triko Hırka": "cardigan",
    "Kapüşonlu Şişme Mont": "puffer-jacket",
    "Siyah Şort": "shorts",
    "Gömlek Elbise": "shirt-dress",
    "Polo Yaka Kazak": "sweater",
    "Elbise Kemeri": OTHER,
    "Gebloemde overslagjurk": "wrap-dress",
    "Spijkerjack": "denim-jacket",
    "Wollen vest met knopen": "cardigan",
    "Plooirokje": "skirt",
    "Leren handschoenen": OTHER,
    "Płaszcz wełniany z paskiem": "coat",
    "Sukienki koszulowe": "dress",
    "Bluza z kapturem": "hoodie",
    "Spodnie dresowe męskie": "joggers",
    "Koszula nocna": OTHER,
    "Calça jeans feminina": "jeans",
    "Jaqueta jeans": "denim-jacket",
    "Saia longa de linho": "maxi-skirt",
    "Camisola de malha com gola alta": "turtleneck",
    "Short jeans": "shorts",
    "Omlottklänning i viskos": "wrap-dress",
    "Linneskjorta": "casual-shirt",
    "Regnkappa": "coat",
    "Kappa logo tee": "t-shirt",
    "Strumpbyxor": OTHER,
    "Hættetrøje til mænd": "hoodie",
    "Nederdel, sort": "skirt",
    "Body, sort": "bodysuit",
    "Fotballhettegenser til barn": "hoodie",
    "Naisten untuvatakki": "puffer-jacket",
    "Kemeja flanel pria": "casual-shirt",
    "Celana pendek jeans": "shorts",
    "Rok jeans wanita": "skirt",
    "Kaos kaki": OTHER,
    "リネン シャツワンピース": "shirt-dress",
    "ﾃﾞﾆﾑﾊﾟﾝﾂ ブラック": "jeans",
    "長袖Tシャツ": "long-sleeve-tee",
    "ナイキコート プリーツスカート ベルト付き": "skirt",
    "レザー スーツケース": OTHER,
    "Damen Shirt mit Print": "t-shirt",
    "Golfrock": "skirt",
    "Oxford shirt": "casual-shirt",
    "Pull col polo en laine": "sweater",
    "Short en jean": "shorts",
    "Jersey cuello polo": "sweater",
    "Ribbed polo collar knit": "sweater",
    "Pull & Bear body": "bodysuit",
    "Pull&Bear ANNA": None,
    "Mont Blanc": None,
    "Marimekko": None,
    "Rebajas": None,
    "Cowboy suede jacket": "leather-jacket",
}


@pytest.mark.parametrize("title", TITLES)
def test_the_garment_that_a_title_names(title):
    found = lexicon().category(words_of(title))
    assert (found.subclass or found.superclass) == TITLES[title]


def test_every_label_is_in_the_taxonomy():
    tables = [lexicon().nouns, *(nouns for _, nouns in lexicon().cued)]
    labels = {label for nouns in tables for _, label in nouns.values()}
    for noun, marks in lexicon().refinements.items():
        labels |= {noun, *(subclass for rules in marks.values() for _, subclass, _ in rules)}
    assert labels <= {*SUPERCLASS_OF, *ZONE_OF, OTHER, ""}


@given(
    st.sampled_from([title for title in TITLES if "i" not in title.lower()]), st.integers(0, 999)
)
def test_case_and_a_model_number_change_nothing(title, number):
    expected = lexicon().category(words_of(title))
    assert lexicon().category(words_of(f"{number} {title.upper()} {number}")) == expected


def test_the_words_that_price_books_store_keep_their_letters():
    assert words_of("Hırka płaszcz trøje") == ["hırka", "płaszcz", "trøje"]
    assert brand_key("Pull & Bear") == "pullbear"
    assert lexicon().category(["hırka"]) == Category("knitwear", "cardigan")
