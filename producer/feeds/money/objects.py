"""Reads prices out of objects and lists, by key and never by position."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from babel.numbers import get_currency_precision

from hangtag.producer.feeds.columns import NAMES, by_simple_name, matching
from hangtag.producer.feeds.values import MAX_DEPTH, Number, structured, text_of

AMOUNTS = ("price", "sale_price", "original_price")
SALE_DATES = ("sale_dates", "sale_start", "sale_end")
UNNAMED = "{...}"  # in place of a price whose object has no key that names an amount

IN_VARIANT = {name: NAMES[name] for name in (*AMOUNTS, "currency", *SALE_DATES)}
IN_VARIANT["price"] = [*NAMES["price"], *NAMES["prices"]]
# Outside a price these mean other things: a variant's `value` is its size.
_SHORT_NAMES = {
    "price": "current now final selling actual amount value raw numeric gross incltax minimumprice "
    "minvariantprice minprice minimum min low from",
    "sale_price": "sale sales discounted special promo promotional reduced",
    "original_price": "original previous was old regular list compareat before strikethrough",
    "currency": "code isocode currencysymbol symbol",
    "cents": "cents centamount amountcents amountincents valueincents pricecents minorunits",
    "micros": "amountmicros micros",
    "formatted": "formatted formattedvalue formattedprice formattedamount text display label",
    "digits": "currencyminorunit fractiondigits",
    "divisor": "divisor",
}
IN_PRICE = IN_VARIANT | {
    name: [*IN_VARIANT.get(name, ()), *short.split()] for name, short in _SHORT_NAMES.items()
}
KIND_KEYS = ("priceType", "price_type", "type", "kind")
WAS_KIND = re.compile("strikethrough|list|msrp|rrp|srp|regular|original|was|old", re.IGNORECASE)
NOT_THE_PRODUCT = re.compile("ship|deliver|install?ment|tax|discount|saving|unit", re.IGNORECASE)
CODE = re.compile("[A-Za-z]{3}")

Money = dict[str, str]


@lru_cache(maxsize=1024)
def keys_of(keys: tuple[str, ...], in_price: bool) -> dict[str, list[str]]:
    return matching(by_simple_name(keys), IN_PRICE if in_price else IN_VARIANT)


def has_amount(money: Money) -> bool:
    return not money.keys().isdisjoint(AMOUNTS)


def variants_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """Each object within, in order: they come in lists, by SKU, by colour, or as edges."""
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if not NOT_THE_PRODUCT.search(str(key))]
    if isinstance(value, list | tuple) and depth < MAX_DEPTH:
        for inner in value:
            if isinstance(inner, dict | list | tuple):
                yield from variants_in(inner, depth + 1)


def scaled(text: str, divisor: int) -> str:
    return Number(f"{int(text) / divisor:.6f}") if re.fullmatch(r"[0-9]{1,18}", text) else text


def of_object(value: dict[str, Any], in_price: bool, depth: int) -> Money:
    keys = keys_of(tuple(value), in_price)
    told = {
        name: text
        for name in keys
        if name not in AMOUNTS
        and (text := text_of([value[key] for key in keys[name]], ("code", "isocode", "symbol")))
    }
    money = {name: told[name] for name in ("currency", *SALE_DATES) if name in told}
    for field in AMOUNTS:
        found = (of_price(value[key], field, depth + 1) for key in keys.get(field, ()))
        money = next(filter(has_amount, found), {}) | money
    if not in_price:
        return money

    digits = int(told["digits"]) if told.get("digits") in tuple("01234") else None
    if "cents" in told and "price" not in money:
        usual = get_currency_precision(money.get("currency", "").upper())
        money["price"] = scaled(told["cents"], 10 ** (usual if digits is None else digits))
    elif "micros" in told and "price" not in money:
        money["price"] = scaled(told["micros"], 10**6)
    elif re.fullmatch("10{0,6}", told.get("divisor", "")) or digits:
        divisor = 10**digits if digits else int(told["divisor"])
        money |= {field: scaled(money[field], divisor) for field in AMOUNTS if field in money}
    if re.search(r"\d", formatted := told.get("formatted", "")):
        # The same digits with a point among them show that the bare number is in cents.
        if money.setdefault("price", formatted) == re.sub(r"\D", "", formatted):
            money["price"] = formatted
        money.setdefault("currency", formatted)
    if not has_amount(money) and len(value) == 1 and CODE.fullmatch(code := str(*value)):
        return of_price(value[code], "price", depth + 1) | {"currency": code}
    return money


def of_list(values: list[Any], field: str, depth: int) -> Money:
    if not any(isinstance(value, dict | list) for value in values):
        texts = list(dict.fromkeys(filter(None, map(text_of, values))))
        if field == "original_price" or len(texts) < 2:  # of earlier prices, the latest
            return {"price": texts[0]} if texts else {}
        return {"price": " ".join(texts)}  # the text nodes of one element, as a spider takes them
    money: Money = {}
    for value in values:
        kinds = map(value.get, KIND_KEYS) if isinstance(value, dict) else ()
        kind = " ".join(kind for kind in kinds if isinstance(kind, str))
        was = field == "price" and WAS_KIND.search(kind)
        if not NOT_THE_PRODUCT.search(kind.lower().replace("discounted", "")):
            found = of_price(value, "original_price" if was else "price", depth + 1)
            if was or "price" not in money:
                money = found | money
    return money


def of_price(value: Any, field: str, depth: int = 0) -> Money:
    """Of what stands under the name of `field`, which is one of AMOUNTS."""
    if depth > MAX_DEPTH:
        return {}
    if isinstance(value := structured(value), dict):
        money = of_object(value, True, depth)
    elif isinstance(value, list | tuple):
        money = of_list(list(value), field, depth)
    else:
        return {field: text} if (text := text_of(value)) else {}
    if "price" not in money and "original_price" in money:
        money["price"] = money.pop("original_price")
    if field == "price":
        return money
    renamed = {"price": field, "currency": "currency"}
    return {renamed[name]: text for name, text in money.items() if name in renamed}


def money_in(value: Any, field: str) -> Money:
    """The cells that an object or list stands for. Of variants, the first that has a price."""
    if field == "variants":
        found = (of_object(variant, False, 0) for variant in variants_in(value))
        return next(filter(has_amount, found), {})
    money = of_price(value, "price" if field == "prices" else field)
    if field == "price" and not has_amount(money):
        numbers = (v for one in variants_in(value) for v in one.values() if text_of(v, ()))
        if any(re.search("[1-9]", text_of(number, ()) or "") for number in numbers):
            money["price"] = UNNAMED
    return money
