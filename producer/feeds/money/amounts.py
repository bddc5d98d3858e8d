"""Finds the numbers in a price's outline, with the signs that belong to each."""

import re
from dataclasses import dataclass

from hangtag.producer.feeds.money.numbers import SHOP_CENTS, is_range, read_number
from hangtag.producer.feeds.money.outline import RAISED, SIGN, signs_in
from hangtag.producer.feeds.values import UnclearValue

TWO_READINGS = "it has more than one reading"

DECIMAL = r"\d+(?:[.,]\d+)?"
START = r"(?<!\d)(?<!\d[.,'])"
DATE = re.compile(rf"{START}(\d+[-/]\d+[-/]\d+|\d\d?\.\d\d?\.(\d\d|\d{{4}}))(?![.,]?\d)")
PERCENT = re.compile(rf"(?:[BO][ P]*)*[-–]?(?:{START}{DECIMAL} ?%|%{DECIMAL})(?: ?[AO])?")
# The lookarounds leave alone what has a currency's sign, or may be part of a spaced number.
COUNT_AFTER = re.compile(
    rf"((?:(?<!\d)(?<!\d ){SIGN} |{SIGN}|\d (?=\d{{3}}))?){START}{DECIMAL}\+?[ -]?U"
)
COUNT_BEFORE = re.compile(
    rf"Q ?{DECIMAL}(?:[-/]{DECIMAL})?(?![.,:'-]?\d| ?{SIGN}(?! ?\d)| \d{{3}}| \d\d(?![.,]?\d))"
)
SIGN_AS_POINT = re.compile(
    rf"(?<!{SIGN})(?<!{SIGN} ){START}(\d+(?:[ .']\d{{3}})*)( ?)({SIGN})( ?){RAISED}?(\d\d)"
    rf"(?![.,]?\d| ?{SIGN})"
)
SIGNS_BETWEEN = re.compile(rf"(?<=\d)( ?)({SIGN})((?: ?{SIGN})*)( ?)(?=\d)")
SIGN_LEADS = re.compile(rf"(?<!\d)(?<!\d ){SIGN} ?\d")
SIGN_TRAILS = re.compile(rf"\d ?{SIGN}(?! ?\d)")
AMOUNT = re.compile(
    rf"(?P<leading>(?:{SIGN} ?)*)"
    rf"(?:(?P<whole>\d{{1,3}}(?:[ .,']\d{{3}})+|\d+)(?P<point> [.,] ?|[.,] | ?{RAISED}|[ :-])"
    r"(?P<cents>\d\d)(?![.,']?\d| \d{3})"
    r"|(?P<number>\d{1,3}(?: \d{3})+(?!\d)(?:[.,']\d+)*|\d+(?:[.,']\d+)*))"
    rf"(?P<trailing>(?: ?{SIGN})*)"
)
STRANGE_START = re.compile(r"[?Q][ :]*$")
STRANGE_END = re.compile(r" ?[?UF]|[/+]")


@dataclass
class Amount:
    """`before` and `after` are the outline as far as the next number on that side."""

    found: re.Match[str]
    before: str
    after: str
    marks: str  # its signs, as outlined

    @property
    def has_decimals(self) -> bool:
        return bool(re.search(r"[.,]\d\d$", self.found["number"] or ""))

    @property
    def is_exposed(self) -> bool:
        """Whether a word on a side with no sign could claim some of its digits: Size 38 45 €."""
        return bool(
            (not self.found["leading"] and STRANGE_START.search(self.before))
            or (not self.found["trailing"] and STRANGE_END.match(self.after))
        )

    def value(self, currency: str | None, country: str | None) -> float:
        whole, point, cents, number = self.found.group("whole", "point", "cents", "number")
        if self.after.lstrip().startswith("K") and not self.found["trailing"]:
            raise UnclearValue("it is abbreviated")
        if " " in (number or whole + point).replace(f" {RAISED}", "") and self.is_exposed:
            raise UnclearValue(TWO_READINGS)
        if number:
            return read_number(number, currency, country)
        units = int(re.sub(r"\D", "", whole))
        doubtful = point == ", " or (point in " :" and not self.marks)
        if doubtful and cents not in SHOP_CENTS:
            raise UnclearValue(TWO_READINGS)
        is_cents = point != "-" or not is_range(units, cents)
        return read_number(f"{units}.{cents if is_cents else 0}", currency, country)


def with_point(found: re.Match[str]) -> str:
    """19€99 is 19.99. With spaces it is only so in euros, and with no other words about."""
    whole, space, sign, other_space, cents = found.groups()
    if RAISED not in found[0] and (space or other_space):
        if signs_in(sign) != ["€"] or (space and not other_space and cents not in SHOP_CENTS):
            return found[0]
        if STRANGE_START.search(found.string[: found.start()]) or STRANGE_END.match(
            found.string, found.end()
        ):
            raise UnclearValue(TWO_READINGS)
    return f"{whole}{RAISED}{cents}{sign};"


def with_side(found: re.Match[str]) -> str:
    """Gives signs that stand between two numbers to one of them."""
    space, sign, more, other_space = found.groups()
    if more:
        return f"{sign};{more.lstrip()}"
    leads = bool(SIGN_LEADS.search(found.string))
    trailing = SIGN_TRAILS.search(found.string)
    if bool(space) != bool(other_space):
        leads = bool(space) and (leads or not (trailing and sign in trailing[0]))
    elif leads == bool(trailing):
        leads = bool(re.match(r"\d+[.,]\d\d", found.string[found.end() :]))
        if leads == bool(re.search(r"[.,]\d\d$", found.string[: found.start()])):
            raise UnclearValue(TWO_READINGS)
    return f";{sign}" if leads else f"{sign};"


def amounts_in(outlined: str) -> list[Amount]:
    """Percentages, dates and counts are left out. A count leaves "#" in its place."""
    text = re.sub(rf"(^|{SIGN})\.(?=\d\d?(?![.,]?\d))", r"\g<1>0.", outlined)
    text = DATE.sub("?", text)
    if "%" in text:
        text = PERCENT.sub(";", text)
    if "U" in text:
        text = COUNT_AFTER.sub(lambda found: found[0] if found[1] else "#", text)
    if "Q" in text:
        text = COUNT_BEFORE.sub(";", text)
    text = SIGNS_BETWEEN.sub(with_side, SIGN_AS_POINT.sub(with_point, text))
    found = list(AMOUNT.finditer(text))
    ends = [0, *(one.end() for one in found)]
    starts = [*(one.start() for one in found), len(text)]
    gaps = [text[end:start] for end, start in zip(ends, starts, strict=True)]
    return [
        Amount(one, gaps[index], gaps[index + 1], (one["leading"] + one["trailing"]).strip())
        for index, one in enumerate(found)
    ]
