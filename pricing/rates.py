"""Exchange rates: the European Central Bank's, offline, and any that the user adds."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Any

from hangtag.shared.errors import HangtagError

# These ended by joining the euro, so their last rate holds for ever.
JOINED_EURO = {"BGN", "CYP", "EEK", "HRK", "LTL", "LVL", "MTL", "SIT", "SKK"}
LONGEST_CLOSURE_DAYS = 7  # the bank's longest break, at Easter, is four


@cache
def _bank() -> Any:
    from currency_converter import CurrencyConverter  # takes a while to read its history

    return CurrencyConverter()


def latest_day() -> str:
    return str(_bank().bounds["USD"].last_date)


def bank_currencies() -> list[str]:
    return sorted(_bank().currencies)


@lru_cache(maxsize=65536)
def bank_rate(currency: str, day: str) -> float | None:
    """Units to the euro on that day or the last working day before it; None if none was quoted."""
    from currency_converter import RateNotFoundError

    bank = _bank()
    if currency not in bank.currencies:
        return None
    last = bank.bounds[currency if currency in JOINED_EURO else "USD"].last_date
    wanted = max(min(date.fromisoformat(day), last), bank.bounds["USD"].first_date)
    for days_back in range(LONGEST_CLOSURE_DAYS):
        try:
            return float(bank.convert(1, "EUR", currency, wanted - timedelta(days_back)))
        except RateNotFoundError:
            continue
    return None


def rate(currency: str, day: str, own_rates: Mapping[str, float]) -> float | None:
    """Units to the euro. The user's own rates come before the bank's."""
    return 1.0 if currency == "EUR" else own_rates.get(currency) or bank_rate(currency, day)


def read_rates(given: Mapping[str, str | float]) -> dict[str, float]:
    try:
        rates = {code.strip().upper(): float(units) for code, units in given.items()}
        if all(len(code) == 3 and 0 < units < 1e12 for code, units in rates.items()):
            return rates
    except ValueError:
        pass
    raise HangtagError("a rate is a currency's code and its units to the euro, as AED=4.3")
