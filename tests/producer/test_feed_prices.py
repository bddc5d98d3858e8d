import json

import pytest
from babel.numbers import format_currency
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hangtag.producer.feeds.reader import Feed, Reading
from tests.producer.test_feeds import read


def priced(price, country=None, reading=None, **cells):
    row = {"image_url": "a.jpg", "price": price, "country": country} | cells
    product = Feed("feed", "/feeds", reading or Reading()).product(row, 1)
    return product.price, product.original_price, product.currency


@pytest.mark.parametrize(
    ("text", "country", "amount", "currency"),
    [
        ("29,99 €", None, 29.99, "EUR"),
        ("1.299,00", None, 1299, None),
        ("1.299", "DE", 1299, None),
        ("19.990", "US", 19.99, None),
        ("PKR9,500", None, 9500, "PKR"),
        ("KWD 12.500", None, 12.5, "KWD"),
        ("CHF 1'250.00", None, 1250, "CHF"),
        ("1 499 kr", "SE", 1499, "SEK"),
        ("NT$ 2,490", None, 2490, "TWD"),
        ("Rs. 1,299", "IN", 1299, "INR"),
        ("₹1,29,999.50", None, 129999.5, "INR"),
        ("2,999 руб.", None, 2999, "RUB"),
        ("3.5E+01", None, 35, None),
        ("７．９９ ＥＵＲ", None, 7.99, "EUR"),
        ("0.00", None, None, None),
        ("R$ 1.299", None, 1299, "BRL"),
        ("Rp150.000", None, 150000, "IDR"),
        ("S/ 59.90", None, 59.9, "PEN"),
        ("100 try", None, 100, "TRY"),
        ("4,990 ALL", None, 4990, "ALL"),
        ("TOP $25", "US", 25, "USD"),
        ("٢٤٫٥٠ د.إ", None, 24.5, "AED"),
        ("3,990円(税込)", None, 3990, "JPY"),
        ("$.99", "US", 0.99, "USD"),
        ("Price: 29.99", None, 29.99, None),
        # Dollars
        ("US $18", "CA", 18, "USD"),
        ("18,00 $ US", "CA", 18, "USD"),
        ("$18 US", "CA", 18, "USD"),
        ("$18.00 CAD", "US", 18, "CAD"),
        ("NZ $ 18", "AU", 18, "NZD"),
        ("Size S $18", "US", 18, "USD"),
        ("89,95 лв. / 45,99 €", "DE", 45.99, "EUR"),
        # Split cents and ranges
        ("34-95 €", None, 34.95, "EUR"),
        ("1 045 90 €", None, 1045.9, "EUR"),
        ("€ 45 90", None, 45.9, "EUR"),
        ("19 € 99", None, 19.99, "EUR"),
        ("$19⁹⁹", "US", 19.99, "USD"),
        ("1.299,- kr", "DK", 1299, "DKK"),
        ("149:-", "SE", 149, None),
        ("Fr. 49.–", "CH", 49, "CHF"),
        ("Rs 499/-", "IN", 499, "INR"),
        ("R$ 89 ,90", None, 89.9, "BRL"),
        ("20-30 €", None, 20, "EUR"),
        ("100-150 €", None, 100, "EUR"),
        ("19,99 - 29,99 €", None, 19.99, "EUR"),
        ("$20.00 to $35.00", "US", 20, "USD"),
        ("£20–£35", None, 20, "GBP"),
        # Words and numbers around it
        ("Size 10 $24", "US", 24, "USD"),
        ("Taille 38 : 129 €", None, 129, "EUR"),
        ("24 € 3 Farben", None, 24, "EUR"),
        ("$24 12 colours", "US", 24, "USD"),
        ("4.5 stars (120 reviews) £30", None, 30, "GBP"),
        ("-30% 45 €", None, 45, "EUR"),
        ("%30 199,99 TL", None, 199.99, "TRY"),
        ("30% off $35", "US", 35, "USD"),
        ("Save £10 Now £30", None, 30, "GBP"),
        ("£30 (save £10)", None, 30, "GBP"),
        ("$10 off! $30", "US", 30, "USD"),
        ("24,95 € + 4,95 € Versand", None, 24.95, "EUR"),
        ("24,95 € inkl. 19% MwSt. zzgl. Versand", None, 24.95, "EUR"),
        ("$24 Free shipping over $50", "US", 24, "USD"),
        ("$80 or 4 payments of $20", "US", 80, "USD"),
        ("R$ 90,00 ou 3x de R$ 30,00", None, 90, "BRL"),
        ("$18 or 2 for $30", "US", 18, "USD"),
        ("£42 inc VAT £35 ex VAT", None, 42, "GBP"),
        ("Ends 12/06/2026 £42", None, 42, "GBP"),
        ("Regular price $58.00 USD", None, 58, "USD"),
        # Markup
        ("<span>$</span><span>31</span><span class='price-fraction'>50</span>", "US", 31.5, "USD"),
        ("1.299<sup>99</sup> €", None, 1299.99, "EUR"),
        ("19<sup>€99</sup>", None, 19.99, "EUR"),
        ("£31<sup>1</sup>", None, 31, "GBP"),
        ("<span style='display: none'>£5</span><b>£<!-- -->31</b>", None, 31, "GBP"),
        ("29,99Â\xa0â‚¬", None, 29.99, "EUR"),
        ("Â£29.99", None, 29.99, "GBP"),
        ("&amp;pound;18", None, 18, "GBP"),
    ],
)
def test_one_price(text, country, amount, currency):
    assert priced(text, country) == (amount, None, currency)


@pytest.mark.parametrize(
    "text",
    [
        "Was €70 Now €42",
        "Now €42, was €70",
        "€42 (RRP €70) Save €28",
        "€70.00€42.00",
        "42 € 70 €",
        "€ 70 € 42",
        "70,00 €42,00 €",
        "42 € statt 70 €",
        "42€00 au lieu de 70€00",
        "Was 70 now €42",
        "Sale €70 €42 -40%",
        "van € 70,- voor € 42,-",
        "Was €70 Was €55 Now €42",
        "Regular price €42 EUR Regular price €70 EUR Sale price €42 EUR Unit price / per",
        "<del><bdi>70,00&nbsp;<span>&euro;</span></bdi></del> <ins>42,00&nbsp;&euro;</ins>",
        "<p class='price-old'>€70</p><p>Members €42</p>",
        ["70 €", "42 €"],
        {"current": {"value": 42, "text": "€42.00"}, "previous": {"value": 70}},
        {"regular": 70, "sale": 42, "currency": {"code": "EUR"}},
        {"value": {"centAmount": 7000, "currencyCode": "EUR"}, "discounted": {"value": 42}},
        {"price": "4200", "regular_price": "7000", "currency_minor_unit": 2, "currency": "EUR"},
        {"was": 70, "now": {"value": 4200, "formatted": "42,00 €"}},
        [{"type": "list", "amount": 70}, {"type": "sale", "amount": 42, "currency": "EUR"}],
        "{'currency': 'EUR', 'old': 70.0, 'amount': 42.0}",
    ],
    ids=str,
)
def test_a_selling_and_an_original_price(text):
    assert priced(text) == (42, 70, "EUR")


@pytest.mark.parametrize(
    "text",
    [
        *["-5.00", "-£5", "sold out", "1.299", "Only 2 left", "Call 555", "30% off", "Save £10"],
        *["2 for $30", "2/$30", "$30 for 2", "3 für 25 €", "2 x 15 €", "$10/mo", "Was £70"],
        *["45-90 €", "Modell 38 45 €", "Taille 38 129 €", "49,95 79,95 €", "£70 £55 £42"],
        *["£42 Members £35", "Was £40 Now £50", "€45 / £39", "Rp 150rb", "1.2k", "2026-03-04"],
        *["12,34,5 €", [29.99, 39.99], {"a": 12, "b": 30}, 1e30],
    ],
    ids=str,
)
def test_a_cell_with_two_readings_or_none_is_left_empty_with_a_message(text, caplog):
    assert priced(text)[:2] == (None, None)
    assert "line 1: price" in caplog.text


@given(
    st.integers(1, 10**9),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{} €", "£{}", "{}"]),
)
def test_any_amount_in_any_style(cents, signs, style):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", signs))
    assert priced(style.format(text))[0] == cents / 100


MARKETS = """
en_US:USD en_GB:GBP en_IN:INR en_AU:AUD en_ZA:ZAR de_DE:EUR de_CH:CHF de_AT:EUR fr_FR:EUR
fr_CA:CAD es_ES:EUR es_MX:MXN es_CL:CLP es_PE:PEN it_IT:EUR nl_NL:EUR pt_BR:BRL pt_PT:EUR pl_PL:PLN
cs_CZ:CZK hu_HU:HUF ro_RO:RON sv_SE:SEK da_DK:DKK nb_NO:NOK fi_FI:EUR tr_TR:TRY ru_RU:RUB uk_UA:UAH
he_IL:ILS ar_AE:AED ar_KW:KWD ja_JP:JPY ko_KR:KRW zh_CN:CNY th_TH:THB id_ID:IDR vi_VN:VND""".split()
NOISE = """|from|Now|{n} colours|{n} Farben|Save {n}%|-{n}%|({n} reviews)|Size {n}|Modell {n}|{n}|\
<!-- {n} -->|{n}.5|{n} kpl|{n} for|ürün|Art. {n}|*|incl. VAT|{n}-pack|{n}/5|<br>|Ends {n}.06.2026"""


@st.composite
def prices(draw):
    locale, currency = draw(st.sampled_from(MARKETS)).split(":")
    amount = draw(st.integers(1, 999) | st.integers(1000, 2_000_000))
    pattern = None
    if currency not in ("JPY", "KRW", "CLP", "VND", "IDR", "HUF") and draw(st.booleans()):
        amount = round(amount + draw(st.integers(0, 99)) / 100, 2)
    elif draw(st.booleans()):
        pattern = draw(st.sampled_from(["¤#,##0", "#,##0 ¤", "¤¤ #,##0", "0 ¤¤"]))
    text = format_currency(amount, currency, pattern, locale, currency_digits=not pattern)
    return text, locale[-2:], amount, currency


@settings(max_examples=500)
@given(prices())
@example(("د.ك.\u200f1,000", "KW", 1000, "KWD"))
@example(("د.ك.\u200f1,000,000", "KW", 1_000_000, "KWD"))
@example(("\u200f1,000.000\xa0د.ك.\u200f", "KW", 1000, "KWD"))
def test_a_price_as_its_locale_writes_it_is_read(price):
    text, country, amount, currency = price
    # Dinars have three decimals, so "1,000" may be one or a thousand, and is not guessed at.
    unclear = currency == "KWD" and text.count(",") == 1 and "." not in text.replace("د.ك.", "")
    assert priced(text, country) == ((None,) * 3 if unclear else (amount, None, currency))


@settings(max_examples=1500)
@given(prices(), *[st.sampled_from(NOISE.split("|")), st.integers(1, 28)] * 2)
def test_noise_gives_the_amount_or_a_blank_and_never_another_number(price, one, m, other, n):
    text, country, amount, _ = price
    # A bare number beside a price may really be its thousands or cents: 1 290 €, € 45 90.
    gap, other_gap = (", " if word == "{n}" else " " for word in (one, other))
    noisy = one.format(n=m) + gap + text + other_gap + other.format(n=n)
    assert priced(noisy, country)[:2] in ((amount, None), (None, None)), noisy


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0159 .,-:/%€$<>&;²٣", "was", "for", "kr", "<s>"]) | st.text()))
def test_any_text_gives_a_price_or_a_blank(parts):
    price, original, _ = priced("".join(parts))
    assert price is None or 0 < price <= (original or price)


def test_the_currency_that_a_price_names_beats_the_rows():
    assert priced("US $18", reading=Reading(defaults={"currency": "CAD"})) == (18, None, "USD")
    assert priced("£180", currency="EGP") == (180, None, "EGP")
    assert priced("£18", original_price="€30") == (18, None, "GBP")


def test_cents_are_not_divided_twice():
    assert priced({"cents": 2900}, reading=Reading(cents=True))[0] == 29
    assert priced({"amount": 2900}, reading=Reading(cents=True))[0] == 29


@pytest.mark.parametrize(
    ("dates", "on_sale"),
    [
        ({}, True),
        ({"sale_price_effective_date": "2026-06-01T13:00-0800/2026-06-09T15:30-0800"}, True),
        ({"sale_price_effective_date": "2026-06-02/2026-06-09"}, False),
        ({"sale_price_effective_date": "2026-05-01T00:00Z/2026-06-01T00:00Z"}, False),
        ({"Date sale price ends": "2026-06-01 23:59:59"}, True),
        ({"Date sale price ends": "2026-05-31"}, False),
        ({"Date de début de promo": "2026-07-01 0:00:00"}, False),
        ({"special_price_from_date": "1/2/26", "special_price_to_date": "8/9/26"}, True),
        ({"special_price_from_date": "0000-00-00"}, True),
    ],
)
def test_a_sale_counts_on_the_offers_date(dates, on_sale):
    found = priced("50", sale_price="35", date="2026-06-01", **dates)
    assert found[:2] == ((35, 50) if on_sale else (50, None))


def test_an_offer_with_no_date_is_todays():
    assert priced("50", sale_price="35", sale_end="2020-01-31")[0] == 50
    assert priced("50", sale_price="35", sale_start="2020-01-31")[0] == 35


def test_a_sale_whose_dates_are_unclear_leaves_the_price_empty(caplog):
    row = {"image": "a.jpg", "date": "2026-06-01", "price": 50, "special_price": 35}
    rows = [json.dumps(row | {"special_to_date": end}) for end in ("7/3/26", "7/30/26")]
    assert read(rows[0])[0].price is None
    assert "--dates" in caplog.text
    assert [product.price for product in read("\n".join(rows))] == [35, 35]
