"""Reads a price's cell: which amount is the selling price, and which the original."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from hangtag.producer.feeds.money.amounts import STRANGE_END, TWO_READINGS, Amount, amounts_in
from hangtag.producer.feeds.money.currencies import as_sign, codes, currency_named
from hangtag.producer.feeds.money.numbers import MAX_AMOUNT, read_number
from hangtag.producer.feeds.money.objects import UNNAMED
from hangtag.producer.feeds.money.outline import outline, signs_in
from hangtag.producer.feeds.values import Number, UnclearValue
from hangtag.shared.countries import currency_of

PLAIN = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,})?|[1-9](\.[0-9]+)?[eE][+-]?0?[0-9]")
# A number with one sign, as most prices are, needs no outline.
SIMPLE = re.compile(r"(?:([^\d\s.]{1,4})\s?)?([0-9]+(?:[.,][0-9]+)*)(?(1)|\s?([^\d\s.]{1,4}))")

# In outlines; outline.SYMBOLS has the letters.
RANGE = re.compile(r" ?[–~T] ?| ?- |-")
LABEL = re.compile(r"[WRNBO](?=[^WRNBO]*$)")
ADDED_OR_TAKEN = re.compile(r"([-–]|\+ ?)$")
OTHER_AFTER = re.compile(" ?[AO]")
LESSER_AFTER = re.compile(r"[ (]*(L|/ ?[?U#P])")
FOR = re.compile(r" ?[F/][ P]*")
FOR_A_COUNT = re.compile(r"# ?F[ P]*$")


class Price(NamedTuple):
    """`signs` are those of the selling price. Shops write zero for "no price", so that is None."""

    selling: float | None
    original: float | None = None
    signs: tuple[str, ...] = ()


def read_currency(text: str, country: str | None) -> str | None:
    """The ISO 4217 code that `text`, a code, sign or whole price, names, if it names one."""
    if text.upper() in codes():
        return text.upper()
    signs = [sign] if (sign := as_sign(text)) else signs_in(outline(text, country))
    if not signs and text.isalpha():
        raise UnclearValue("it names no currency")
    return currency_named(signs, None, country)


def label_of(amount: Amount) -> str:
    return found[0] if (found := LABEL.search(amount.before)) else ""


def lower_ends(amounts: list[Amount], value: Callable[[Amount], float]) -> list[Amount]:
    """With each range as its lower end."""
    kept = amounts[:1]
    for low, high in pairwise(amounts):
        if not RANGE.fullmatch(high.before) or (high.found["leading"] and not low.marks):
            kept.append(high)
            continue
        if not low.marks and low.is_exposed:
            raise UnclearValue(TWO_READINGS)
        low.marks = low.marks or high.marks
        if value(low) <= value(high):
            low.after = high.after
        elif high.before == "-":
            raise UnclearValue(TWO_READINGS)
        else:
            kept.append(high)
    return kept


def own_amounts(amounts: list[Amount]) -> list[Amount]:
    """Without savings, postage, instalments and the price of several."""
    kept = []
    for index, amount in enumerate(amounts):
        neighbours = amounts[max(index - 1, 0) : index], amounts[index + 1 : index + 2]
        count_before, count_after = (any(not one.marks for one in side) for side in neighbours)
        if not (
            label_of(amount) in ("B", "O")
            or ADDED_OR_TAKEN.search(amount.before)
            or OTHER_AFTER.match(amount.after)
            or FOR_A_COUNT.search(amount.before)
            or (count_before and FOR.fullmatch(amount.before))
            or (count_after and FOR.fullmatch(amount.after))
        ):
            kept.append(amount)
    return kept


def money_among(amounts: list[Amount], value: Callable[[Amount], float]) -> list[Amount]:
    """Those marked as money by a sign or a label; if none is, numbers that can be nothing else."""
    own = own_amounts(amounts)
    if any(amount.marks for amount in amounts):
        for one, other in pairwise(amounts):  # 49,95 79,95 €
            bare, marked = (other, one) if one.marks else (one, other)
            beside = not other.before.strip(" ;") and marked.marks and not bare.marks
            if beside and bare.has_decimals and not bare.is_exposed and value(bare) < value(marked):
                raise UnclearValue(TWO_READINGS)
        own = [
            a for a in own if a.marks or (re.search("[WRN][ P]*$", a.before) and not a.is_exposed)
        ]
        return [amount for amount in own if not LESSER_AFTER.match(amount.after)] or own
    if len(own) < len(amounts):
        return []
    if len(own) == 1:
        strange = re.search("[?Q]", own[0].before + own[0].after)
        return own if own[0].has_decimals or not strange else []
    if own and not any(map(label_of, own)):
        raise UnclearValue(TWO_READINGS)
    return [a for a in own if a.has_decimals or (label_of(a) and not a.is_exposed)]


def selling_and_original(amounts: list[Amount], values: list[float]) -> tuple[float, float | None]:
    labels: dict[float, set[str]] = {value: set() for value in sorted(values)}
    for amount, value in zip(amounts, values, strict=True):
        labels[value].add(label_of(amount))
    low, *higher = labels
    if not higher:
        return low, None
    if labels[low] <= {"W", "R"}:
        raise UnclearValue(TWO_READINGS)
    if all(labels[value] & {"W", "R"} for value in higher):
        return low, higher[-1]
    between = "".join(amount.before for amount in amounts[1:])
    words = "?" in amounts[0].before + between or STRANGE_END.match(amounts[-1].after)
    raised = "N" in labels[higher[0]] and values[0] == low
    if len(higher) > 1 or raised or (words and "N" not in labels[low]):
        raise UnclearValue(TWO_READINGS)
    return low, None if re.search("[/,|]", between) and "N" not in labels[low] else higher[0]


def read_outline(outlined: str, stated: str | None, country: str | None) -> Price:
    def currency(amount: Amount) -> str | None:
        with suppress(UnclearValue):
            return currency_named(signs_in(amount.marks), stated, country)
        return None

    def value(amount: Amount) -> float:
        return amount.value(currency(amount), country)

    found = amounts_in(outlined)
    amounts = money_among(lower_ends(found, value), value)
    if not amounts:
        several = len(found) > 1 and any(amount.marks for amount in found)
        raise UnclearValue(TWO_READINGS if several else "it is not a price")
    if len(named := {currency(a) for a in amounts if signs_in(a.marks)} - {None}) > 1:
        wanted = stated if stated in named else currency_of(country)
        if not (amounts := [amount for amount in amounts if currency(amount) == wanted]):
            raise UnclearValue("it is in several currencies; add --set currency=CODE")
    signs = tuple(signs_in("".join(amount.marks for amount in amounts) or outlined))
    values = list(map(value, amounts))
    priced = [amount for amount, value in zip(amounts, values, strict=True) if value]
    if not priced:
        return Price(None, None, signs)
    if all(label_of(amount) == "W" for amount in priced):
        return Price(None, max(values), signs)
    return Price(*selling_and_original(priced, list(filter(None, values))), signs)


def read_price(text: str, stated: str | None, country: str | None) -> Price:
    """`stated` is the currency that the row has in a cell of its own."""
    if isinstance(text, Number) or PLAIN.fullmatch(text):
        if not (math.isfinite(amount := float(text)) and 0 <= amount <= MAX_AMOUNT):
            raise UnclearValue("it is not a price")
        return Price(round(amount, 6) or None)
    if text == UNNAMED:
        raise UnclearValue("no key of it names the amount; add --map price=PATH")
    found = SIMPLE.fullmatch(text)
    if not found or not (sign := as_sign(found[1] or found[3])):
        return read_outline(outline(text, country), stated, country)
    currency = None
    with suppress(UnclearValue):
        currency = currency_named([sign], stated, country)
    return Price(read_number(found[2], currency, country) or None, None, (sign,))
