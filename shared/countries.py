"""Countries as feeds spell them, and what they imply about money."""

from datetime import date
from functools import cache, lru_cache
from unicodedata import normalize

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_decimal_symbol, get_territory_currencies

LANGUAGES = ("it", "es", "fr", "de", "en")
NICKNAMES = {
    "uk": "GB",
    "great britain": "GB",
    "england": "GB",
    "united states of america": "US",
    "turkey": "TR",
    "czech republic": "CZ",
    "korea": "KR",
    "hong kong": "HK",
    "holland": "NL",
    "the netherlands": "NL",
    "uae": "AE",
}


@cache
def _codes_by_name() -> dict[str, str]:
    aliases = get_global("territory_aliases").items()
    codes = {alias.lower(): found[0] for alias, found in aliases if len(found) == 1}
    for language in LANGUAGES:
        codes |= {name.casefold(): code for code, name in Locale(language).territories.items()}
    return codes | NICKNAMES


@lru_cache(maxsize=4096)
def country_code(text: str) -> str:
    """The ISO 3166 two-letter code, or the text as it is if it names no country."""
    key = normalize("NFKC", text).casefold().replace(".", "")
    if len(key) == 2 and key not in NICKNAMES:
        return key.upper()
    return _codes_by_name().get(key, text)


@lru_cache(maxsize=4096)
def currency_of(country: str | None, day: str | None = None) -> str | None:
    """On that day, or today. While two are legal tender, the newer."""
    when = date.fromisoformat(day) if day else None
    currencies = get_territory_currencies(country, when) if country else []
    return currencies[-1] if currencies else None


@lru_cache(maxsize=4096)
def decimal_sign_of(country: str | None) -> str | None:
    try:
        return get_decimal_symbol(Locale.parse(f"und_{country}")) if country else None
    except ValueError, UnknownLocaleError:
        return None
