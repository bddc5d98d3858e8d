"""What a book says about the offers in each slot: how many, their quartiles, where and when."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from operator import itemgetter

from msgspec import Struct

from hangtag.pricing.item import Item
from hangtag.pricing.terms import evidence_slots, slot_names

MIN_QUARTILE_OFFERS = 5  # those of fewer would give single offers away
NO_FOLD = 255
MARKETS_NAMED = 4  # more would not fit in a table's cell

type Crawl = tuple[str, str]  # a country and a month


class Slot(Struct, frozen=True, array_like=True):
    offers: int
    quartiles: tuple[float, ...]  # in the book's currency; empty for a slot of under five
    markets: str
    years: str
    first: str = ""  # YYYY-MM; empty if no offer has a date
    last: str = ""


def markets_text(countries: Iterable[str]) -> str:
    named = sorted(filter(None, countries))
    return f"{len(named)} countries" if len(named) > MARKETS_NAMED else ", ".join(named)


def years_text(years: Collection[str]) -> str:
    known = sorted(filter(None, years))
    span = "-".join(dict.fromkeys(known[:1] + known[-1:]))
    return ", ".join(filter(None, [span, "undated" * ("" in years)]))


@lru_cache(maxsize=4096)
def where_and_when(crawls: tuple[Crawl, ...]) -> tuple[str, str, str, str]:
    """A slot's markets, years, and first and last month."""
    countries, months = map(set, zip(*crawls, strict=True))
    years, first = years_text({m[:4] for m in months}), min(filter(None, months), default="")
    return markets_text(countries), years, first, max(months)


class Cell(Struct, array_like=True, gc=False):
    """The offers that are in all the same slots."""

    fields: tuple[str, ...]  # as Item.cell, with the month for the date
    prices: list[float]
    folds: list[int]


class Pool(Struct, gc=False):
    """The offers of one slot, which every fit sums up without a fold of its own."""

    prices: Sequence[float]  # sorted
    folds: bytes
    crawls: dict[Crawl, int | None]  # with its fold, if all its offers are in one

    def slot(self, without: int = NO_FOLD) -> Slot | None:
        if not (offers := len(self.folds) - self.folds.count(without)):
            return None
        crawls = tuple(crawl for crawl, fold in self.crawls.items() if fold != without)
        quartiles = []
        for quarter in (1, 2, 3) if offers >= MIN_QUARTILE_OFFERS else ():
            rank, rest = divmod(quarter * (offers - 1), 4)
            at = self.place_of(rank, without)
            low, high = self.prices[at], self.prices[self.place_of(0, without, at + 1)]
            quartiles.append(round(low + (high - low) * rest / 4, 2))
        return Slot(offers, tuple(quartiles), *where_and_when(crawls))

    def place_of(self, rank: int, without: int, start: int = 0) -> int:
        """Of the price that has `rank` others before it from `start`, not counting that fold's."""
        end = start + rank + 1
        while skipped := self.folds.count(without, start, end):
            start, end = end, end + skipped
        return end - 1


class SlotIndex(Struct, dict=True):
    """Gathers a slot's offers on demand."""

    cells: list[Cell]

    @classmethod
    def of(cls, items: Sequence[Item], prices: list[float], folds: list[int]) -> SlotIndex:
        cells: dict[tuple[str, ...], Cell] = {}
        for item, price, fold in zip(items, prices, folds, strict=True):
            fields = (*item.cell[:5], item.date[:7], item.shop)
            cell = cells.get(fields) or cells.setdefault(fields, Cell(fields, [], []))
            cell.prices.append(price)
            cell.folds.append(fold)
        return cls(list(cells.values()))

    @cached_property
    def members(self) -> dict[str, list[Cell]]:
        members = defaultdict(list)
        for cell in self.cells:
            item = Item(*cell.fields)  # type: ignore[arg-type]
            for name in chain(slot_names(item), evidence_slots(item)):
                members[name].append(cell)
        return dict(members)

    def pool(self, name: str) -> Pool:
        offers, crawls = list[tuple[float, int]](), dict[Crawl, int | None]()
        for cell in self.members.get(name, ()):
            offers += zip(cell.prices, cell.folds, strict=True)
            crawl, first = (cell.fields[3], cell.fields[5]), cell.folds[0]
            if crawls.setdefault(crawl, first) != first or len(set(cell.folds)) > 1:
                crawls[crawl] = None
        offers.sort(key=itemgetter(0))
        return Pool([price for price, _ in offers], bytes(map(itemgetter(1), offers)), crawls)
