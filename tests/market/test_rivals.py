"""Which products are rivals, which are the very same, and what their prices imply."""

import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hangtag
from hangtag.market.rivals.index import market_prices
from hangtag.market.rivals.matching import Matches
from hangtag.pricing.rates import rate
from tests.support.locations import day, text_run
from tests.support.market import market

GTIN = "4006381333931"


def product(shop, title, price=100, **fields):
    return {"shop": shop, "title": title, "price": price, "country": "DE", "date": day(0)} | fields


def compared(location, mine, theirs, **choices):
    rows = [product("Mine", **one) for one in mine]
    rows += [product(**{"shop": "Theirs"} | one) for one in theirs]
    text_run(location, [{"id": str(n)} | row for n, row in enumerate(rows)])
    return list(hangtag.compare(location, "mine", **choices))


def arc(title, **fields):
    return {"title": title, "brand": "Arc'teryx"} | fields


BETA = arc("Beta AR Jacket - Men's")


@pytest.mark.parametrize(
    ("mine", "theirs", "verdict"),
    [
        (BETA, {"title": "Men's Arc'teryx Beta AR Jacket"}, "same"),
        (BETA, {"title": "ARCTERYX | Beta AR Jacket", "brand": "arcteryx"}, "same"),
        (BETA, {"title": "Beta AR Jacket", "gender": "male"}, "same"),
        (arc("Atom Hoody"), arc("Atom Hoodie - Black"), "same"),
        (arc("Mantis 26L Backpack"), arc("Mantis 26 Backpack"), "same"),
        (arc("Rush GORE-TEX Pants"), arc("Rush GTX Pant"), "same"),
        (arc("Wool coat"), arc("Wool Coat"), "same"),
        (BETA, arc("Beta SL Jacket - Men's"), "alike"),
        (BETA, arc("Beta Jacket - Men's"), "alike"),
        (BETA, arc("Alpha AR Jacket - Men's"), "alike"),
        (BETA, {"title": "Beta AR Jacket - Men's", "brand": "Fellwalk"}, "alike"),
        (arc("Step On X EST Bindings"), arc("Step On Cartel X EST Bindings"), "alike"),
        (arc("Mantis 26L Backpack"), arc("Mantis 16L Backpack"), "alike"),
        (arc("Atom Hoodie - Red"), arc("Atom Hoodie - Black"), "alike"),
        ({"title": "Slim cotton shirt"}, {"title": "Slim cotton shirt"}, "alike"),
        ({"title": "Slim jeans"}, {"title": "Vaqueros rectos"}, "alike"),
        (BETA, arc("Beta AR Jacket - Women's"), None),
        (BETA, arc("Beta AR Jacket", gender="female"), None),
        (BETA, arc("Beta AR Jacket", category="Damen > Jacken"), None),
        (BETA, arc("Beta AR Jacket - Men's - Used"), None),
        (BETA, arc("Beta AR Pants - Men's"), None),
        (arc("Motus T-shirt 3-pack"), arc("Motus T-shirt"), None),
        (arc("Motus T-shirt, 3er-Pack"), arc("Motus T-shirt 5pk"), None),
        ({"title": "Leather handbag"}, {"title": "Leather boots"}, None),
        ({"title": "Silk evening gown"}, {"title": "Silk tie"}, None),
        (BETA | {"gtin": GTIN}, {"title": "Regenjacke", "ean": f"0{GTIN}"}, "same"),
        (BETA | {"mpn": "X000007339"}, {"title": "Regenjacke", "mpn": "x-000007339"}, "same"),
        (BETA | {"mpn": "12"}, {"title": "Regenjacke", "mpn": "12", "brand": "Other"}, "alike"),
        (
            {"title": "Tea", "gtin": "2000000000015"},
            {"title": "Ham", "gtin": "2000000000015"},
            None,
        ),
        (
            {"title": "Nike Air Vortex Shoes", "mpn": "918206-002"},
            {"title": "NIKE Air Vortex (918206-002) Sneakers"},
            "same",
        ),
    ],
)
def test_what_is_the_same_product_and_what_is_no_rival(tmp_path, mine, theirs, verdict):
    (row,) = compared(tmp_path, [mine], [theirs])
    assert ["same" if rival.same else "alike" for rival in row.rivals] == [verdict] * bool(verdict)
    assert row.index == (1 if verdict else None)
    assert all(rival.same == (rival.score >= 0.5) for rival in row.rivals)


@pytest.mark.parametrize("other", ["Kyanite Pullover Hoodie - Kids'", "Kyanite Hoodie"])
def test_a_shop_that_lists_both_names_sells_two_products(tmp_path, other):
    kids = arc("Kyanite Hoodie - Kids'")
    rows = compared(tmp_path, [kids, arc(other)], [kids])
    assert [row.rivals[0].same for row in rows] == [True, False]


def test_the_same_product_outweighs_look_alikes_and_one_wrong_price(tmp_path):
    theirs = [BETA | {"price": p, "shop": f"Shop {p}"} for p in (10, 400, 420)]
    theirs += [arc("Beta SL Jacket", price=90), BETA | {"price": None}]
    (row,) = compared(tmp_path, [BETA | {"price": 600}], theirs)
    assert (row.market_price, row.index, row.market_basis) == (400, 1.5, "same product")
    assert (row.market_low, row.market_high, row.market_rivals) == (10, 420, 3)
    assert [(r.same, r.weight) for r in row.rivals] == [(True, 0.333)] * 3 + [(True, 0), (False, 0)]
    assert next(hangtag.compare(tmp_path, "Mine", top=1)).market_price == 400
    assert next(hangtag.compare(tmp_path, "Mine", against="shop 420")).market_price == 420


def test_own_country_comes_first_and_others_are_converted_at_the_days_rate(tmp_path):
    jeans, coat = {"title": "Slim jeans", "id": "j"}, {"title": "Wool coat"}
    theirs = [jeans | {"country": c, "price": p} for c, p in [("GB", 10), ("DE", 50), ("FR", 70)]]
    at_home, abroad = compared(tmp_path, [jeans, coat], [*theirs, coat | {"country": "US"}])
    assert ([rival.country for rival in at_home.rivals], at_home.index) == (["DE"], 2)
    assert abroad.market_price == round(100 / rate("USD", day(0), {}), 2) != 100
    assert list(hangtag.compare(tmp_path, "Mine", rates={"USD": 2}))[1].market_price == 50


def test_a_currency_with_no_rate_is_never_taken_for_ours(tmp_path, caplog):
    (row,) = compared(tmp_path, [BETA], [BETA | {"country": "AE"}])
    assert (row.rivals[0].same, row.market_price, row.index) == (True, None, None)
    assert "prices in AED are not converted" in caplog.text


def test_list_prices_and_the_market_as_it_stood(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    later = BETA | {"id": "b", "date": day(9), "price": 50, "original_price": 200}
    (row,) = compared(tmp_path, [BETA], [BETA | {"id": "b", "price": 80}, later])
    assert (row.market_price, row.rivals[0].date) == (50, day(9))
    assert next(hangtag.compare(tmp_path, "Mine", list_prices=True)).market_price == 200
    assert next(hangtag.compare(tmp_path, "Mine", date=day(5))).market_price == 80
    assert "compared by text alone" in caplog.text


def test_a_shop_that_charges_half_as_much_again(tmp_path):
    def unique(offers):
        return [offer | {"title": offer["title"].rpartition(" ")[0]} for offer in offers]

    mine = [o | {"price": 1.5 * o["price"]} for o in unique(market(120, 1))]
    gowns = [{"title": f"Evening gown {n}", "brand": "Atelier"} for n in range(3)]
    rows = compared(tmp_path, mine, [*market(500, 2), *gowns])
    assert np.mean([abs(row.index / 1.5 - 1) < 0.25 for row in rows]) > 0.75

    everything, *groups, gap = hangtag.compare(tmp_path, "Mine", by="category")
    assert everything.index_low < 1.5 < everything.index_high < everything.index_low * 1.1
    assert (everything.compared, sum(group.products for group in groups)) == (120, 120)
    assert (gap.group, gap.gap, gap.rival_products, gap.index) == ("evening-dress", True, 3, None)
    assert [s.group for s in hangtag.compare(tmp_path, "Mine", by="brand") if s.gap] == ["Atelier"]
    _, jeans = hangtag.compare(tmp_path, "Mine", by="category", category="jeans")
    assert jeans in groups


def test_a_look_alike_is_adjusted_for_what_the_rivals_charge_for_a_word(tmp_path):
    theirs = [o for o in market(900, brand="Maison") if "cashmere coat" not in o["title"]]
    (row,) = compared(tmp_path, [{"title": "cashmere coat", "brand": "Maison"}], theirs)
    assert all(1.6 < rival.implied_price / rival.converted_price < 3 for rival in row.rivals)


def test_each_rival_shop_has_its_own_index(tmp_path):
    theirs = [BETA | {"shop": "Dear", "price": 200}, BETA | {"shop": "Cheap", "price": 50}]
    rows = compared(tmp_path, [BETA], theirs, by="shop")
    assert {row.group: row.index for row in rows} == {"all": 1, "Dear": 0.5, "Cheap": 2}


@pytest.mark.parametrize(
    ("shop", "choices", "message"),
    [
        ("Nobody", {}, "has no shop 'Nobody'; it has Mine, Theirs"),
        ("Mine", {"against": "MINE"}, "its own rival"),
        ("Mine", {"date": "2020-01-01"}, "nothing had been crawled by 2020-01-01"),
        ("Mine", {"brand": "Gucci"}, "has no such products"),
        ("Mine", {"top": 0}, "--top is from 1"),
        ("Mine", {"by": "colour"}, "--by is category"),
    ],
)
def test_a_question_that_has_no_answer(tmp_path, shop, choices, message):
    compared(tmp_path, [BETA], [BETA])
    with pytest.raises(hangtag.HangtagError, match=message):
        list(hangtag.compare(tmp_path, shop, **choices))


def test_products_with_no_title_price_or_country(tmp_path):
    bare = {"title": None, "price": None, "country": None, "brand": "Acme"}
    assert [row.rivals for row in compared(tmp_path, [bare, bare | {"title": "…"}], [bare])] == [
        [],
        [],
    ]


@given(st.lists(st.lists(st.tuples(st.floats(0.01, 1e6), st.floats(0.01, 1)), max_size=6)))
def test_a_market_price_has_half_of_the_weight_on_each_side(rivals):
    rows = np.repeat(np.arange(len(rivals)), list(map(len, rivals))).astype(int)
    prices, weights = np.array([one for each in rivals for one in each]).reshape(-1, 2).T
    weights = weights / np.bincount(rows, weights)[rows]
    found = market_prices(
        len(rivals), Matches(rows, rows, weights, weights, rows < 0), prices, weights
    )
    for row, amount in enumerate(found.amount):
        ours, shares = prices[rows == row], weights[rows == row]
        assert np.isnan(amount) == (not len(ours))
        for side in (ours < amount * (1 - 1e-6), ours > amount * (1 + 1e-6)):
            assert shares[side].sum() <= 0.5 + shares.max(initial=0) / 2 + 1e-6
