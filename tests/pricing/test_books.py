"""Books fitted on made-up markets whose true prices are known."""

import json
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hangtag
from hangtag.pricing.book import PriceBook
from hangtag.pricing.fitting.assessment import mann_whitney
from hangtag.pricing.fitting.products import products_of
from hangtag.pricing.item import Item
from hangtag.pricing.rates import rate
from hangtag.pricing.slots import SlotIndex
from tests.support.helpers import EXAMPLES, json_lines
from tests.support.helpers import hangtag as command
from tests.support.market import market


@pytest.fixture
def fitted(tmp_path):
    def fit(offers, **options):
        hangtag.fit_book(offers, out=tmp_path / "book", **options)

        def price(title="cotton jeans", date=None, **fields):
            product = {"title": title, "brand": "H&M", "country": "DE"} | fields
            return next(hangtag.quote(product, book=tmp_path / "book", date=date)).price

        return price

    return fit


def test_it_finds_brands_garments_and_words_despite_wild_prices(fitted):
    offers = list(market(2000))
    for offer in offers[::25]:
        offer["price"] *= 100
    price = fitted(offers)
    assert price().amount == pytest.approx(30, rel=0.08)
    assert price("Cashmere Coat", brand="maison").amount == pytest.approx(2400, rel=0.08)
    assert price(brand="h & m") == price(brand="HM", country="Germany") == price()


def test_intervals_hold_four_in_five_unseen_products(tmp_path):
    report = hangtag.fit_book(market(3000), out=tmp_path / "book")
    verdicts = [q.price.verdict for q in hangtag.quote(market(3000, 1), book=tmp_path / "book")]
    assert verdicts.count("within") / 3000 == pytest.approx(0.8, abs=0.04)
    assert verdicts.count("above") / 3000 == pytest.approx(0.1, abs=0.03)
    errors = report.accuracy["all"].methods
    assert 2 * errors["slots"].mae < errors["paper"].mae < errors["median"].mae
    assert report.attributes["superclass"].moves_price


def test_factors_multiply_to_the_amount_and_doubt_widens_the_interval(fitted):
    price = fitted(market(1000))
    known, abroad, unknown = price(), price(country="JP"), price(brand="Newcomer")
    assert math.prod(msgspec.structs.astuple(known.factors)) == pytest.approx(known.amount, 0.01)
    assert (known.basis, known.markets, known.years) == (
        "subclass, brand, country",
        "DE",
        "undated",
    )
    assert known.high / known.low < abroad.high / abroad.low < unknown.high / unknown.low


def test_a_thin_slot_leans_on_its_parent(fitted):
    lone = {"title": "cotton skirt", "brand": "H&M", "country": "DE", "price": 3000}
    assert fitted([*market(1000), lone])("cotton skirt").amount < 300


def test_markdowns_count_only_if_asked_for(fitted):
    sale = [o | {"original_price": o["price"], "price": o["price"] / 2} for o in market(600)]
    assert fitted(sale)().amount == pytest.approx(30, rel=0.08)
    assert fitted(sale, selling_prices=True)().amount == pytest.approx(15, rel=0.08)


def test_a_trend_and_a_season_are_projected(fitted):
    def drift(offer, month):
        winter = 1.3 if "coat" in offer["title"] and month % 12 == 11 else 1
        return offer["price"] * winter * (1.2 if offer["brand"] == "Maison" else 1) ** (month / 12)

    price = fitted(
        offer | {"price": drift(offer, month)}
        for month in range(36)
        for offer in market(250, month, 0.05, date=f"{2023 + month // 12}-{month % 12 + 1:02}-10")
    )

    def ratio(later, earlier, *title, **fields):
        return (
            price(*title, date=later, **fields).amount
            / price(*title, date=earlier, **fields).amount
        )

    assert ratio("2027-06", "2025-06", brand="Maison") == pytest.approx(1.2**2, rel=0.04)
    assert ratio("2027-06", "2025-06") == pytest.approx(1, rel=0.04)
    assert ratio("2026-12", "2026-06", "cotton coat") == pytest.approx(1.3, rel=0.06)
    assert ratio("2026-12", "2026-06") == pytest.approx(1, rel=0.06)


def test_currencies_convert_at_the_rate_of_the_offers_date(fitted):
    assert rate("USD", "2008-07-15", {}) == 1.599
    assert rate("USD", "2008-07-13", {}) == rate("USD", "2008-07-11", {})  # a Sunday
    price = fitted(market(600, currency="USD", date="2008-07-15"))
    assert price().amount == pytest.approx(30 / 1.599, rel=0.08)
    assert price(currency="USD").amount == pytest.approx(30, rel=0.08)


@pytest.mark.parametrize("beside_euros", [True, False])
def test_a_currency_without_a_rate_is_priced_in_itself(fitted, beside_euros):
    dong = [
        o | {"price": o["price"] * 30_000} for o in market(600, 1, country="VN", currency="VND")
    ]
    price = fitted([*dong, *market(600 * beside_euros)])
    there = price(country="VN", currency="VND")
    assert (there.currency, there.amount) == ("VND", pytest.approx(900_000, rel=0.08))
    expected = ("EUR", 30) if beside_euros else ("VND", 900_000)
    assert (price().currency, price().amount) == (expected[0], pytest.approx(expected[1], 0.08))
    assert price(currency="AED", price=5).verdict is None
    assert fitted(dong, rates={"vnd": 30_000})().amount == pytest.approx(30, rel=0.08)


@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=8), st.sampled_from(["slots", "paper"]))
def test_any_tiny_table_gives_an_ordered_quote(tmp_path_factory, prices, method):
    book = tmp_path_factory.mktemp("tiny") / "book"
    hangtag.fit_book((o | {"price": p} for o, p in zip(market(8), prices, strict=False)), out=book)
    for found in hangtag.quote(market(3), {"title": "???"}, book=book, method=method):
        assert 0 <= found.price.low <= found.price.high < math.inf


def test_offers_that_a_chain_of_keys_links_are_one_product():
    keys = [(1 + n // 2, 1000 + (n + 1) // 2 + n // 6, 0) for n in range(300)]
    products = products_of(np.array(keys, np.uint64))
    assert products.tolist() == [1 + n // 6 * 3 for n in range(300)]


def test_a_market_does_not_move_with_the_euro(fitted):
    shirts = {"title": "cotton shirt", "country": "US", "currency": "USD", "price": 1000}
    price = fitted(shirts | {"id": n, "brand": "H&M", "date": "2022-09-01"} for n in range(200))
    then, now = (price(**shirts, date=day) for day in ("2022-09-01", "2025-07-01"))
    assert (then.amount, now.amount, now.verdict) == (
        pytest.approx(1000, 1e-3),
        then.amount,
        "within",
    )
    assert now.high / now.low > 1.1 * then.high / then.low


@pytest.mark.parametrize(("day", "currency"), [("2025-06-01", "BGN"), ("2026-06-01", "EUR")])
def test_a_product_with_no_currency_is_quoted_in_its_countrys_on_its_date(day, currency):
    product = {"title": "T-shirt", "brand": "Nike", "country": "BG", "date": day, "price": 40}
    (quote,) = hangtag.quote(product, book="starter")
    assert quote.price.currency == currency and quote.gap_percent is not None


def test_the_starter_book_says_how_little_it_knows():
    def price(title="T-shirt", **fields):
        product = {"title": title, "country": "US", "price": 900} | fields
        return next(hangtag.quote(product, book="starter")).price

    known, abroad = price(brand="Gucci"), price(brand="Gucci", country="BR")
    unknown, card = price(brand="Maison Inconnue"), price("Gift card", brand="Shein Two")
    assert [one.evidence for one in (known, abroad, unknown, card)] == [
        "strong",
        "weak",
        "none",
        "none",
    ]
    assert known.verdict and not (abroad.verdict or unknown.verdict or card.verdict)
    assert known.high / known.low < abroad.high / abroad.low < unknown.high / unknown.low
    assert "Maison Inconnue" in unknown.reason and "guess" in unknown.reason
    indian = [price(brand="Levi's", country="IN", date=day) for day in ("2012-01-01", "2026-01-01")]
    assert indian[0].amount == indian[1].amount and indian[1].evidence == "weak"


@given(st.lists(st.integers(1, 9), min_size=12, max_size=40).filter(lambda v: len(set(v)) > 1))
def test_statistics_agree_with_scipy_and_numpy(values):
    values, groups = np.array(values, float), np.arange(len(values)) % 3
    tests = [
        stats.mannwhitneyu(values[groups == g], values[groups != g], method="asymptotic")
        for g in range(3)
    ]
    assert mann_whitney(groups, values) == pytest.approx([test.pvalue for test in tests])


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 2)), max_size=40), st.integers(0, 3))
def test_a_slot_has_the_quartiles_of_the_offers_outside_a_fold(offers, without):
    items = [Item("top", "", "acme", "US", "USD", "")] * len(offers)
    index = SlotIndex.of(items, [price for price, _ in offers], [fold for _, fold in offers])
    slot = index.pool("brand|acme").slot(without)
    kept = [price for price, fold in offers if fold != without]
    assert (slot.offers if slot else 0) == len(kept)
    expected = np.quantile(kept, [0.25, 0.5, 0.75]).tolist() if len(kept) >= 5 else []
    assert list(slot.quartiles if slot else ()) == pytest.approx(expected)


def test_the_starter_book_prices_no_brand_as_high_street():
    titles = ("T-shirt", "Jeans", "Summer dress", "Coat")
    plain, cheap, dear = (
        np.array(
            [
                q.price.amount
                for q in hangtag.quote({"title": t, "brand": b, "country": "US"} for t in titles)
            ]
        )
        for b in (None, "H&M", "Gucci")
    )
    assert all(0.7 * cheap < plain) and all(plain < 2 * cheap) and all(10 * plain < dear)


def test_a_crawl_yields_its_own_book_and_is_repriced_by_it(engines, tmp_path):
    out, book, table = tmp_path / "results", tmp_path / "book", tmp_path / "flat.csv"
    command("run", EXAMPLES / "feed.csv", "--out", out)
    command("results", out, "--out", table)
    lines = command("results", out).stdout
    for source, stdin in ((table, None), ("-", lines), (out, None)):
        command("price", "fit", source, "--out", book, input=stdin)
        # Fitted on what the shop asks, never on hangtag's own estimate.
        assert PriceBook.load(book).paper["skirt"].mean * rate(
            "USD", "2099-01-01", {}
        ) == pytest.approx(2200)
    repriced = json_lines("price", "quote", out, "--book", book, "--explain")
    assert repriced == json_lines("price", "quote", "-", "--book", book, "--explain", input=lines)
    for old, new in zip(map(json.loads, lines.splitlines()), repriced, strict=True):
        assert new["garments"] == old["garments"]
        if old["price"]:
            assert new["versions"]["book"] == PriceBook.load(book).version
            assert new["explanation"]["slots"][-1]["offers"] == 8


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["fit", "-", "--out", "book"], "title,price\nTee,5\n", "--set currency"),
        (["fit", "-", "--out", "book"], "title,cost\nTee,5\n", "--map price="),
        (["fit", "-", "--out", "."], "", "is a folder"),
        (["quote", "-", "--rate", "AED=0"], "title\nTee\n", "units to the euro"),
        (["quote", "-", "--date", "soon"], "title\nTee\n", "not a date"),
        (
            ["quote", "-", "--brands", EXAMPLES / "feed.csv", "--book", "starter"],
            "title\nTee\n",
            "an alias",
        ),
        (["quote", "-", "--book", EXAMPLES / "feed.csv"], "title\nTee\n", "not a price book"),
    ],
)
def test_unusable_input_gets_one_line(tmp_path, arguments, content, message):
    (line,) = command(
        "price", *arguments, input=content, status=1, cwd=tmp_path
    ).stderr.splitlines()
    assert message in line


def test_a_newer_book_is_refused():
    with pytest.raises(hangtag.HangtagError, match="upgrade"):
        PriceBook.decode(b'{"format": 3}', "book")


def test_a_long_feed_is_quoted_alike_on_one_core_and_on_several(tmp_path):
    (tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, market(23_456))))
    (tmp_path / "bad.csv").write_text("nothing,useful")
    alone, spread = (
        command(
            "price",
            "quote",
            "long.jsonl",
            "bad.csv",
            env={"HANGTAG_THREADS": n},
            status=1,
            cwd=tmp_path,
        ).stdout
        for n in ("1", "3")
    )
    assert alone.count("\n") == 23_456 and alone == spread
