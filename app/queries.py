"""Turns what a user asks of a location, by flag or by keyword, into a query of its catalogue."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING

from hangtag.market.catalogue import Catalogue
from hangtag.market.changes import Changes
from hangtag.market.selection import Filters, Selected, Selection, Unit
from hangtag.producer.feeds.values import UnclearValue, read_date
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.market.rivals.comparison import Comparison

MOST_RIVALS = 100  # for each product; more would be no shortlist

type Location = str | os.PathLike[str]
type Day = str | date | None
type Names = str | Iterable[str]


def open_catalogue(location: Location | None) -> Catalogue:
    settings = Settings.load(results=location)
    if not settings.results:
        raise HangtagError("name a LOCATION, or set HANGTAG_RESULTS")
    return Catalogue.open(settings.results, settings)


def holding_results(location: Location | Catalogue | None) -> Catalogue:
    catalogue = location if isinstance(location, Catalogue) else open_catalogue(location)
    if not catalogue:
        raise HangtagError(f"{catalogue.store.location} holds no results")
    return catalogue


def names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def day(flag: str, given: Day) -> date | None:
    try:
        return date.fromisoformat(read_date(str(given), None)) if given else None
    except UnclearValue:
        raise HangtagError(f"--{flag} {given}: write a date as YYYY-MM-DD") from None


def period(since: Day, until: Day) -> tuple[date | None, date | None]:
    start, end = day("since", since), day("until", until)
    if start and end and start > end:
        raise HangtagError(f"--since {start} is after --until {end}")
    return start, end


def check_top(top: int) -> None:
    if not 1 <= top <= MOST_RIVALS:
        raise HangtagError(f"--top is from 1 to {MOST_RIVALS}, not {top}")


def select(
    catalogue: Catalogue,
    per: Unit | None = None,
    *,
    job: str | None = None,
    all_jobs: bool = False,
    status: Names = (),
    brand: Names = (),
    category: Names = (),
    shop: Names = (),
    since: Day = None,
    until: Day = None,
    current: bool = False,
    history: str | None = None,
) -> Selected:
    start, end = period(since, until)
    if history is not None:
        per = "product a day"
    per = per or ("product" if current else "offer a day" if start or end else "offer")
    choice = Selection(
        per=per,
        job=job,
        all_jobs=all_jobs,
        status=names(status),
        brand=names(brand),
        category=names(category),
        shop=names(shop),
        since=start,
        until=end,
        current=current,
        product=history,
    )
    return Selected(catalogue, choice)


def changes(
    location: Location | Catalogue | None,
    *,
    since: Day = None,
    until: Day = None,
    shop: Names = (),
    brand: Names = (),
    category: Names = (),
) -> Changes:
    dates, filters = period(since, until), Filters(brand=names(brand), category=names(category))
    return Changes(holding_results(location), *dates, names(shop), filters)


def comparison(
    location: Location | Catalogue | None,
    shop: str,
    *,
    against: Names = (),
    top: int = 15,
    date: Day = None,
    list_prices: bool = False,
    brand: Names = (),
    category: Names = (),
    rates: Mapping[str, str | float] | None = None,
    brands: Location | None = None,
) -> Comparison:
    from hangtag.books import load_book
    from hangtag.market.rivals.comparison import Comparison, Query
    from hangtag.pricing.book import STARTER_NAME
    from hangtag.pricing.rates import read_rates

    check_top(top)
    query = Query(
        shop=shop,
        against=names(against),
        day=day("date", date),
        top=top,
        list_prices=list_prices,
        rates=read_rates(rates or {}),
        filters=Filters(brand=names(brand), category=names(category)),
    )
    known = load_book(STARTER_NAME, Settings.load(brands=brands).brands).brands
    assert known
    return Comparison(holding_results(location), query, known)
