"""The signs, codes and words that name currencies."""

from contextlib import suppress
from functools import cache, lru_cache

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_symbol, list_currencies

from hangtag.producer.feeds.values import UnclearValue
from hangtag.shared.countries import currency_of

# What a sign means unless the row or its country has one of the sign's other currencies.
_USUAL = {
    "EUR": "€, euro, euros, eur, евро",
    "GBP": "£, gb£, pound, pounds",
    "USD": "us$, $us, u.s.$, u$s, us dollar, us dollars",
    "CAD": "ca$, c$, can$, cdn$, $ca, $can",
    "AUD": "a$, au$, $au",
    "NZD": "nz$, $nz",
    "SGD": "s$, sg$",
    "HKD": "hk$",
    "TWD": "nt$",
    "BRL": "r$, reais",
    "MXN": "mx$, mex$",
    "ARS": "ar$",
    "CLP": "cl$",
    "COP": "col$, co$",
    "DOP": "rd$",
    "UYU": "$u",
    "JPY": "円, jp¥, yen",
    "CNY": "元, rmb, cn¥, yuan",
    "KRW": "₩, 원",
    "INR": "₹",
    "ILS": "₪, nis",
    "RUB": "₽, руб, рублей, р",
    "UAH": "₴, грн",
    "KZT": "₸, тг",
    "TRY": "₺, tl",
    "PLN": "zł, zl",
    "CZK": "kč",
    "HUF": "ft",
    "BGN": "лв",
    "HRK": "kn",
    "RON": "lei",
    "RSD": "din, дин",
    "CHF": "sfr",
    "MYR": "rm",
    "IDR": "rp",
    "THB": "฿, บาท, baht",
    "VND": "₫, đ, vnđ",
    "PHP": "₱",
    "NGN": "₦",
    "BDT": "৳, tk",
    "KES": "ksh",
    "EGP": "e£",
    "PEN": "s/",
    "AED": "د.إ",
    "SAR": "ر.س",
}
USUAL = {sign: code for code, signs in _USUAL.items() for sign in signs.split(", ")}
_SHARED = {
    "$, dollar, dollars": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP",
    "peso, pesos": "MXN ARS CLP COP UYU DOP PHP",
    "¥": "JPY CNY",
    "kr, kronor, kroner": "SEK NOK DKK ISK",
    "rs, rupees": "INR PKR LKR NPR",
    "dh, dhs, dirham, dirhams": "AED MAD",
    "fr": "CHF",
    "r": "ZAR",
    "£": "EGP GIP",
    "元": "TWD HKD MOP",
    "lei": "MDL",
    "руб, рублей, р": "BYN",
    "c$": "NIO",
    "din": "DZD TND MKD",
}
SHARED = {sign: codes.split() for signs, codes in _SHARED.items() for sign in signs.split(", ")}
# These codes are words too, so they count only in capitals or alone, and yield to any sign.
WORDLIKE = frozenset("ALL BAM BOB CUP DEM GEL MAD MOP PEN SIT SOS TOP TRY XXX".split())


@cache
def codes() -> frozenset[str]:
    return frozenset(list_currencies())


def as_sign(text: str) -> str | None:
    """As it is listed, if the text is exactly a sign or a code."""
    if text in codes():
        return text
    return sign if (sign := text.casefold()) in USUAL or sign in SHARED else None


@lru_cache(maxsize=512)
def local_sign(country: str | None) -> tuple[str, str] | None:
    """How a country writes its own currency, and the code, if that sign is not listed here."""
    with suppress(ValueError, UnknownLocaleError):
        if code := currency_of(country):
            sign = get_currency_symbol(code, Locale.parse(f"und_{country}")).strip(".\u200e\u200f")
            if sign.casefold() not in USUAL.keys() | SHARED.keys() and sign != code:
                return sign, code
    return None


def currency_named(signs: list[str], stated: str | None, country: str | None) -> str | None:
    """The code that an amount's signs and codes name. `stated` is the currency of its row."""
    for sign in sorted(signs, key=lambda s: (s not in codes(), s not in USUAL)):
        if sign in codes():
            return sign
        for known in (stated, currency_of(country)):
            if known and (known == USUAL.get(sign) or known in SHARED.get(sign, ())):
                return known
        if sign not in USUAL and not stated:
            raise UnclearValue(f"{sign!r} is several currencies; add --set currency=CODE")
        return USUAL.get(sign, stated)
    return stated
