"""What a book says about its offers: counts, quartiles, markets and years."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hangtag.pricing.book import Market, Slot
from hangtag.pricing.item import Item
from hangtag.pricing.terms import slot_names

MIN_QUARTILE_OFFERS = 5  # those of fewer would give single offers away
MARKETS_NAMED = 4  # more would not fit in a table's cell


def markets_text(countries: Iterable[str]) -> str:
    named = sorted(filter(None, countries))
    return f"{len(named)} countries" if len(named) > MARKETS_NAMED else ", ".join(named)


def years_text(years: Collection[str]) -> str:
    known = sorted(filter(None, years))
    span = "-".join(dict.fromkeys(known[:1] + known[-1:]))
    return ", ".join(filter(None, [span, "undated" * ("" in years)]))


def quartiles(prices: np.ndarray) -> tuple[float, ...]:
    if len(prices) < MIN_QUARTILE_OFFERS:
        return ()
    # np.quantile gives the same, but is slow to call on the many small slots.
    places = np.arange(1, 4) * (len(prices) - 1) / 4
    return tuple(np.interp(places, np.arange(len(prices)), np.sort(prices)).round(2).tolist())


def slot_summary(items: Sequence[Item], prices: np.ndarray) -> dict[str, Slot]:
    cells = defaultdict(list)
    for row, item in enumerate(items):
        cells[item.superclass, item.subclass, item.brand, item.country, item.date[:4]].append(row)
    members = defaultdict(list)
    for rows in cells.values():
        for name in slot_names(items[rows[0]]):
            members[name].append(rows)
    return {
        name: Slot(
            sum(map(len, groups)),
            quartiles(prices[[row for rows in groups for row in rows]]),
            markets_text({items[rows[0]].country for rows in groups}),
            years_text({items[rows[0]].date[:4] for rows in groups}),
        )
        for name, groups in members.items()
    }


def market_summary(items: Sequence[Item]) -> dict[str, Market]:
    dates = defaultdict(list)
    for item in items:
        dates[item.country].append(item.date)
    return {
        country: Market(len(days), min(filter(None, days), default=None), max(days) or None)
        for country, days in sorted(dates.items())
    }
