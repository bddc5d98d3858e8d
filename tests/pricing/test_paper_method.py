"""Each branch of the paper's Algorithm 1, on a table small enough to work out here."""

import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from hangtag.pricing.item import Item
from hangtag.pricing.paper import fit_paper, leaf_value, model_for


def item(subclass, brand, country, date="", **look):
    return Item("top", subclass, brand, country, "EUR", date, **look)


TABLE = (
    [(item("polo", "a", "DE", "2026-01-05"), 10)] * 4
    + [(item("hoodie", "a", "DE", "2026-01-05"), 40)] * 3
    + [(item("hoodie", "b", "FR", "2026-07-05"), 80)] * 3
)
MEAN = (4 * 10 + 3 * 40 + 3 * 80) / 10  # 40


def price(asked, table=TABLE):
    return math.prod(model_for(fit_paper(table), asked).estimate(asked)[0].values())


def test_four_samples_of_subclass_brand_and_country_give_their_mean():
    assert price(item("polo", "a", "DE")) == pytest.approx(10)


def test_three_do_not_so_brand_and_country_are_split_from_subclass():
    a_in_germany, hoodies = 160 / 7, 60
    assert price(item("hoodie", "a", "DE")) == pytest.approx(a_in_germany * hoodies / MEAN)


def test_with_three_of_brand_and_country_those_are_split_too():
    assert price(item("polo", "b", "FR")) == pytest.approx(MEAN * (10 / 40) * (80 / 40) * (80 / 40))


def test_a_factor_without_data_is_one():
    assert price(item("tunic", "c", "US", "2026-03-01")) == pytest.approx(MEAN)
    assert price(Item("dress", "", "a", "DE", "EUR", "")) == pytest.approx(MEAN)


def test_the_month_is_squashed():
    january, july = (price(item("polo", "a", "DE", f"2030-{m}-01")) for m in ("01", "07"))
    assert january == pytest.approx(10 * (1 + 0.2 * math.tanh((160 / 7 / 40 - 1) / 0.2)))
    assert july == pytest.approx(10 * (1 + 0.2 * math.tanh(5)))


def test_brands_after_the_35_commonest_are_one():
    common = [(item("polo", f"b{n}", "DE"), 10) for n in range(35) for _ in range(2)]
    rare = [(item("polo", f"rare{n}", "DE"), 100 * n) for n in range(1, 5)]
    for brand in ("rare1", "never seen", ""):
        assert price(item("polo", brand, "DE"), common + rare) == pytest.approx(250)


def test_the_forest_is_scikit_learns_and_is_squashed():
    rng = np.random.default_rng(0)
    figures = np.column_stack([rng.integers(0, 256, (200, 3)), rng.random(200) * 4])
    prices = 30 + 3 * figures[:, 3] + rng.random(200)
    table = [
        (item("polo", "a", "DE", rgb=bytes(map(int, look[:3])), complexity=look[3]), amount)
        for look, amount in zip(figures, prices, strict=True)
    ]
    theirs = RandomForestRegressor(10, max_leaf_nodes=4, random_state=0).fit(figures, prices)
    ours, guess = fit_paper(table)["top"].forest, theirs.predict(figures[:1])[0]
    assert [len(tree) for tree in ours] == [7] * 10
    assert np.mean([leaf_value(tree, figures[0]) for tree in ours]) == pytest.approx(guess)
    factor = 1 + 0.2 * math.tanh((guess / prices.mean() - 1) / 0.2)
    assert price(table[0][0], table) == pytest.approx(prices.mean() * factor)
    assert price(item("polo", "a", "DE"), table) == pytest.approx(prices.mean())
