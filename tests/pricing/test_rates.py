from datetime import date

from currency_converter import CurrencyConverter

from hangtag.pricing.rates import bank_currencies, bank_rate, latest_day


def test_rates_are_those_that_the_library_reads():
    bank = CurrencyConverter()
    assert bank_currencies() == sorted(bank.currencies)
    assert latest_day() == str(bank.bounds["USD"].last_date)
    for currency, (first, last) in bank.bounds.items():
        for day in (first, last):
            assert bank_rate(currency, str(day)) == bank.convert(1, "EUR", currency, day)
    friday = bank.convert(1, "EUR", "GBP", date(2024, 3, 1))
    assert bank_rate("GBP", "2024-03-03") == friday
    assert bank_rate("HRK", "2026-01-01") == bank_rate("HRK", "2022-12-30") == 7.5365
    assert bank_rate("RUB", "2026-01-01") is bank_rate("AED", "2026-01-01") is None
