"""Fits the default book: what the user's own listed prices add to the starter book."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from hangtag.pricing.evidence import inherited_widenings
from hangtag.pricing.fitting.books import market_fields
from hangtag.pricing.fitting.calibration import HeldOut
from hangtag.pricing.fitting.currencies import convert
from hangtag.pricing.fitting.fitter import Fitter, Weights
from hangtag.pricing.fitting.offers import IMPLAUSIBLE, Offers, gather, plausible
from hangtag.pricing.fitting.regression import numbered
from hangtag.pricing.item import Item
from hangtag.pricing.listings import Listing
from hangtag.pricing.market_book import Columns, MarketBook
from hangtag.pricing.pricer import Pricer
from hangtag.pricing.slots import SlotIndex
from hangtag.text.brands import Brands

# Small markets can afford more fits, each of which then leaves less out, and words of one product.
FOLDS, FOLDS_WHEN_SMALL, SMALL_BELOW = 7, 15, 30_000
HALF_LIFE_DAYS = 120  # about a season, after which a shop has a new range
# Penalties are doubled at so many products, and grow steeply below: ten move a price part of the
# way, and fifty nearly all of it.
STIFF_BELOW = 130
BASE_PENALTY = 0.15  # a market may be as far from the starter book as one brand is from another
# At so many products, half of the starter book's word effects are left. They are another market's.
PRIOR_WORDS_HALVED = 1000
NEGLIGIBLE_SHARE = 0.1


class MarketFit(NamedTuple):
    book: MarketBook | None
    products: int
    skipped: dict[str, int]


def current_offers(offers: Offers, days: np.ndarray) -> np.ndarray:
    """Of each product in each market, its last day's offers, with each price once."""
    markets, _ = numbered(
        zip(
            offers.products.tolist(),
            ((i.shop, i.country, i.currency) for i in offers.items),
            strict=True,
        )
    )
    newest = np.zeros(markets.max() + 1, int)
    np.maximum.at(newest, markets, days)
    rows = np.flatnonzero(days == newest[markets])
    prices, _ = numbered(zip(markets[rows].tolist(), offers.prices[rows].tolist(), strict=True))
    return np.isin(np.arange(len(days)), rows[np.unique(prices, return_index=True)[1]])


def offer_weights(offers: Offers, days: np.ndarray) -> np.ndarray:
    """Age counts from the brand's newest offer, as an old crawl is better than none."""
    brands, _ = numbered((item.brand, item.country) for item in offers.items)
    newest = np.zeros(brands.max() + 1, int)
    np.maximum.at(newest, brands, days)
    _, products, sizes = np.unique(offers.products, return_inverse=True, return_counts=True)
    return np.asarray(0.5 ** ((newest[brands] - days) / HALF_LIFE_DAYS) * sizes[products] ** -0.5)


def prior_logs(prior: Pricer, items: Sequence[Item], words: float) -> tuple[np.ndarray, ...]:
    """The prior's log prices in euros, whether it knows the brand, and what it adds for that."""
    numbers, cells = numbered(item.cell for item in items)
    baselines = map(prior.baseline, cells)
    rows = [
        (sum(one.logs.values()), one.support.brand_offers, prior.brand_level(cell))
        for cell, one in zip(cells, baselines, strict=True)
    ]
    logs, known, brand_levels = np.array(rows)[numbers].T
    if words:
        logs = logs + words * np.array([prior.words(item).total for item in items])
    return logs, known > 0, brand_levels


def columns(weights: Weights) -> Columns:
    return Columns(weights.terms, [one.astype(np.float16).tobytes() for one in weights.values.T])


def fit_market(listings: Sequence[Listing], prior: Pricer, aliases: Brands) -> MarketFit:
    # `gather` takes those with a brand first.
    listings = sorted(listings, key=lambda listing: not listing.product.brand)
    known = cast(Brands, prior.book.brands) | aliases
    everything = gather(((one.product, one.garments) for one in listings), known)
    if not (priced := everything.prices > 0).any():
        return MarketFit(None, 0, everything.skipped)
    days = np.array([date.fromisoformat(one.day).toordinal() for one in listings])[priced]
    offers = everything.where(priced)
    offers, days = offers.where(current := current_offers(offers, days)), days[current]

    products = len(np.unique(offers.products))
    words = round(PRIOR_WORDS_HALVED / (PRIOR_WORDS_HALVED + products), 2)
    words *= words > NEGLIGIBLE_SHARE
    expected, is_known, brand_levels = prior_logs(prior, offers.items, words)
    as_of = max(item.date for item in offers.items) or prior.book.as_of
    converted = convert(
        offers.items, offers.prices, as_of, prior.own_rates, prior.book.units, expected
    )
    is_known &= ~np.isin([item.currency for item in offers.items], converted.unrated)
    kept = plausible(offers.items, converted.logs - expected, is_known)
    skipped = (
        everything.skipped | {IMPLAUSIBLE: int((~kept).sum())}
        if not kept.all()
        else everything.skipped
    )
    if not kept.any():
        return MarketFit(None, 0, skipped)
    offers, logs = offers.where(kept), converted.logs[kept]

    count = FOLDS_WHEN_SMALL if products < SMALL_BELOW else FOLDS
    fitter = Fitter(
        offers.items,
        logs - expected[kept],
        offer_weights(offers, days[kept]),
        (offers.products % count).astype(int),
        held_out=count,
        unrated=converted.unrated,
        min_products=1 if products < SMALL_BELOW else 2,
        stiffness=1 + (STIFF_BELOW / products) ** 2,
        base_penalty=BASE_PENALTY,
    )
    held_out = HeldOut(fitter)
    spread, of_known = held_out.known_brands()
    unbranded, of_unknown = held_out.unknown_brands(prior_levels=brand_levels[kept])

    linked = everything.where(np.isin(everything.products, offers.products))
    keys, places = np.unique(linked.keys, return_index=True)
    fields = market_fields(fitter, converted._replace(units=prior.book.units | converted.units))
    common = replace(
        prior.book,
        **fields,
        as_of=as_of,
        brands=offers.brands,
        inflated=False,
        widenings=inherited_widenings(prior.book),
    )
    emptied = "slots weights corrections unbranded spread calibrations paper".split()
    book = MarketBook(
        prior=prior.version,
        prior_words=words,
        common=replace(common, **{name: {} for name in emptied}),
        unrated=converted.unrated,
        tables={
            "weights": columns(fitter.weights),
            "corrections": columns(Weights(fitter.worded.terms, fitter.corrections)),
            "unbranded": columns(unbranded),
            "spread": columns(spread),
        },
        calibrations=[one | other for one, other in zip(of_known, of_unknown, strict=True)],
        slots=SlotIndex.of(offers.items, np.exp(logs).tolist(), fitter.folds.tolist()),
        keys=keys.tobytes(),
        folds=(linked.products[places // linked.keys.shape[1]] % count).astype(np.uint8).tobytes(),
    )
    return MarketFit(book, len(np.unique(offers.products)), skipped)
