"""Exchange rates: the European Central Bank's, offline, and any that the user adds."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache, lru_cache
from zipfile import ZipFile

from hangtag.shared.errors import HangtagError

# These ended by joining the euro, so their last rate holds for ever.
JOINED_EURO = {"BGN", "CYP", "EEK", "HRK", "LTL", "LVL", "MTL", "SIT", "SKK"}
LONGEST_CLOSURE_DAYS = 7  # the bank's longest break, at Easter, is four


@cache
def _bank() -> tuple[list[str], dict[str, str]]:
    """The currencies, and each day's unparsed rates, the newest first.

    The library that ships this file takes half a second to parse all of it.
    """
    from currency_converter import CURRENCY_FILE

    with ZipFile(CURRENCY_FILE) as archive:
        header, *lines = archive.read(archive.namelist()[0]).decode().split()
    return header.strip(",").split(",")[1:], dict(line.split(",", 1) for line in lines)


def latest_day() -> str:
    return next(iter(_bank()[1]))


def bank_currencies() -> list[str]:
    return sorted(["EUR", *_bank()[0]])


def _quoted(currency: str, day: str) -> float | None:
    currencies, days = _bank()
    units = days[day].split(",")[currencies.index(currency)] if day in days else "N/A"
    return None if units == "N/A" else float(units)


@cache
def _last_quoted(currency: str) -> str:
    return next(day for day in _bank()[1] if _quoted(currency, day))


@lru_cache(maxsize=65536)
def bank_rate(currency: str, day: str) -> float | None:
    """Units to the euro on that day or the last working day before it; None if none was quoted."""
    currencies, days = _bank()
    if currency not in currencies:
        return 1.0 if currency == "EUR" else None
    last = _last_quoted(currency) if currency in JOINED_EURO else latest_day()
    wanted = date.fromisoformat(max(min(day, last), next(reversed(days))))
    earlier = (str(wanted - timedelta(back)) for back in range(LONGEST_CLOSURE_DAYS))
    return next(filter(None, (_quoted(currency, one) for one in earlier)), None)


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
