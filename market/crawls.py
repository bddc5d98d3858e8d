"""Each shop's crawls, and which of them stopped part of the way."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import groupby

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from hangtag.market.catalogue import Catalogue
from hangtag.market.segments import Segment
from hangtag.shared.errors import HangtagError

SUMMARY = "crawls.json"
# A shop rarely drops this share of its range overnight, and a crawler often does. Fewer products
# than that can go from a small shop by chance.
CUT_SHARE, CUT_PRODUCTS = 0.3, 5
# A smaller drop counts as a cut once later crawls show that the range was still there.
DIP_SHARE, DIP_PRODUCTS = 0.15, 10
LASTING_CRAWLS = 7  # a drop that outlasts a week of crawls is the shop's own

SIZES = """
select market_key, day, max(shop), max(country), count(distinct product_key)
from offers where day between $1 and $2 group by market_key, day"""


class Crawl(Struct, frozen=True, array_like=True):
    """All that was seen of one shop in one country on one day."""

    market_key: int
    day: date
    shop: str | None
    country: str | None
    products: int
    expected: int | None = None  # for a partial crawl, the size of the last whole one

    @property
    def name(self) -> str:
        return market_name(self.shop, self.country)


class Summary(Struct):
    segments: list[str] = []  # those that were counted
    crawls: list[Crawl] = []


def market_name(shop: str | None, country: str | None) -> str:
    return (shop or "(no shop)") + f" ({country})" * bool(country)


def counted(catalogue: Catalogue) -> list[Crawl]:
    """Counting is slow, so it is kept, and done again only for days that other segments hold."""
    summary = Summary()
    with suppress(msgspec.DecodeError):
        summary = msgspec.json.decode(catalogue.files.read_summary(SUMMARY), type=Summary)
    names = [segment.name for segment in catalogue.segments]
    changed = [
        one for one in map(Segment.named, {*names} ^ {*summary.segments}) if one and one.rows
    ]
    if not changed:
        return summary.crawls
    start, end = min(one.first_day for one in changed), max(one.last_day for one in changed)
    with catalogue.query(lambda first, last: first <= end and last >= start) as database:
        crawls = [Crawl(*row) for row in database.execute(SIZES, [start, end]).fetchall()]
    crawls += [crawl for crawl in summary.crawls if not start <= crawl.day <= end]
    crawls.sort(key=lambda crawl: (crawl.market_key, crawl.day))
    catalogue.files.write_summary(SUMMARY, msgspec.json.encode(Summary(names, crawls)))
    return crawls


def judged(crawls: Sequence[Crawl]) -> Iterator[Crawl]:
    """One market's crawls in order, with the partial ones marked."""
    whole, partial_in_a_row = 0, 0
    for number, crawl in enumerate(crawls):
        drop = whole - crawl.products
        later = crawls[number + 1 : number + LASTING_CRAWLS]
        recovers = any(whole - one.products < drop / 2 for one in later)
        is_cut = drop >= max(CUT_SHARE * whole, CUT_PRODUCTS)
        is_dip = drop >= max(DIP_SHARE * whole, DIP_PRODUCTS) and recovers
        if (is_cut or is_dip) and partial_in_a_row < LASTING_CRAWLS - 1:
            partial_in_a_row += 1
            yield replace(crawl, expected=whole)
        else:
            whole, partial_in_a_row = crawl.products, 0
            yield crawl


def crawls_of(catalogue: Catalogue, shops: Collection[str] = ()) -> list[list[Crawl]]:
    """For each market of `shops`, or of all, its crawls in order."""
    markets = [
        list(judged([*one])) for _, one in groupby(counted(catalogue), lambda c: c.market_key)
    ]
    known = {(shop := market[-1].shop or "").casefold(): shop for market in markets}
    for name in shops:
        if name.casefold() not in known:
            names = ", ".join(sorted(filter(None, known.values()))[:30])
            hint = f"it has {names}" if names else "name one when you run, with --set shop=NAME"
            raise HangtagError(f"{catalogue.store.location} has no shop {name!r}; {hint}")
    wanted = {name.casefold() for name in shops} or known
    chosen = (market for market in markets if (market[-1].shop or "").casefold() in wanted)
    return sorted(chosen, key=lambda market: market[-1].name)
