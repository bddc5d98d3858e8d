"""Sums stored results up as one HTML page that needs no network."""

import heapq
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import msgspec

from hangtag.pricing.quotes import IMPLAUSIBLE_FLAG
from hangtag.shared.records import Preview, Record
from hangtag.text.words import brand_key

CHART_ROWS = 15  # more bars cannot be read on one screen
CURRENCIES = 12  # each has two charts, which the page carries
LISTED = 20  # of the most over- and underpriced: about a screen of each
FLAGGED_LISTED = 100  # enough to see a pattern; `results` has them all
Card = dict[str, Any]


def card_of(record: Record, preview: Preview | None = None) -> Card:
    garment = record.garments[0] if record.garments else None
    return {
        **{name: getattr(record, name) for name in ("id", "title", "brand", "category", "status")},
        **{name: getattr(record, name) for name in ("price", "listed_price", "error", "flags")},
        "listed_currency": record.listed_currency,
        "garment": garment and msgspec.structs.replace(garment, mask=None, embedding=None),
        "preview": preview,
    }


class Prices:
    """Fair and listed prices, by currency and group."""

    def __init__(self) -> None:
        self.groups: dict[str, dict[str, tuple[str, array[float], array[float]]]] = defaultdict(
            dict
        )

    def add(self, key: str, name: str, record: Record) -> None:
        assert record.price
        groups = self.groups[record.price.currency]
        if key not in groups:
            groups[key] = name, array("d"), array("d")
        groups[key][1].append(record.price.amount)
        if record.price.verdict and record.listed_price:
            groups[key][2].append(record.listed_price)

    def rows(self, currency: str) -> list[dict[str, Any]]:
        largest = heapq.nlargest(CHART_ROWS, self.groups[currency].values(), lambda g: len(g[1]))
        return [
            {
                "name": name,
                "count": len(fair),
                "fair": statistics.quantiles(
                    fair if len(fair) > 1 else fair * 2, method="inclusive"
                ),
                "listed": statistics.median(listed) if listed else None,
            }
            for name, fair, listed in largest
        ]


def summarise(
    records: Iterable[Record], previews: Mapping[str, Preview], cards: int
) -> dict[str, Any]:
    """Counts cover every record. Cards go to those with a preview first."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    by_category, by_brand = Prices(), Prices()
    pictured: list[Card] = []
    plain: list[Card] = []
    flagged: list[Card] = []
    extremes: dict[str, list[tuple[float, int, Record]]] = {"above": [], "below": []}
    for number, record in enumerate(records):
        counts["statuses"][record.status] += 1
        if preview := previews.get(record.job + record.offer) if previews else None:
            pictured.append(card_of(record, preview))
        elif len(plain) < cards:
            plain.append(card_of(record))
        if record.error:
            counts["failures"][record.error.code] += 1
        if set(record.flags) - {IMPLAUSIBLE_FLAG}:
            counts["flags"]["any"] += 1
            if len(flagged) < FLAGGED_LISTED:
                flagged.append(card_of(record))
        if not (record.garments and (price := record.price)):
            continue
        garment = record.garments[0]
        counts["currencies"][price.currency] += 1
        counts["colors"].update(color.family for color in garment.colors[:1])
        by_category.add(garment.superclass, garment.superclass, record)
        by_brand.add(brand_key(record.brand), record.brand or "(no brand)", record)
        if price.verdict:
            counts["verdicts"][price.verdict] += 1
        if price.verdict in extremes and record.listed_price and price.amount:
            ratio, worst = record.listed_price / price.amount, extremes[price.verdict]
            keep = heapq.heappush if len(worst) < LISTED else heapq.heappushpop
            keep(worst, (max(ratio, 1 / ratio), -number, record))
    currencies = [name for name, _ in counts["currencies"].most_common(CURRENCIES)]
    return {
        **{name: dict(counts[name].most_common()) for name in ("statuses", "failures", "colors")},
        "verdicts": counts["verdicts"],
        "prices": {c: [by_category.rows(c), by_brand.rows(c)] for c in currencies},
        **{
            v: [card_of(r) for *_, r in sorted(worst, reverse=True)]
            for v, worst in extremes.items()
        },
        "flagged": flagged,
        "flagged_count": counts["flags"]["any"],
        "cards": (pictured + plain)[:cards],
    }


def page(summary: Mapping[str, Any]) -> bytes:
    # With no "<" in it, nothing that was crawled can end the script that holds the data.
    data = msgspec.json.encode(summary).replace(b"<", b"\\u003c")
    return files("hangtag.report").joinpath("page.html").read_bytes().replace(b"__DATA__", data)
