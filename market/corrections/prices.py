"""The fair price of a corrected product, and corrected categories for the default book's fit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from msgspec.structs import replace

from hangtag.market.catalogue import Catalogue
from hangtag.market.corrections.flags import CORRECTED_FLAG
from hangtag.market.corrections.patch import BARE
from hangtag.market.corrections.rules import rules_of
from hangtag.market.identity import keys_of
from hangtag.market.last_book import last_learned
from hangtag.pricing.book import STARTER_NAME, PriceBook, starter_book
from hangtag.pricing.item import Item
from hangtag.pricing.listings import Listing, names_category
from hangtag.pricing.market_book import AnyPricer, MarketPricer
from hangtag.pricing.pricer import Pricer, precision, verdict
from hangtag.pricing.quotes import IMPLAUSIBLE_FLAG, price_flags, repriced
from hangtag.shared.errors import HangtagError
from hangtag.shared.pages import shop_of
from hangtag.shared.records import Garment, Price, Product, Record
from hangtag.shared.taxonomy import OTHER
from hangtag.text.lexicon import category_in


def is_noun(word: str) -> bool:
    """A single letter is part of one, as in "T-shirt"."""
    return len(word) == 1 or category_in([word], None).superclass is not None


class CorrectedPricer(MarketPricer):
    """The default book trusts the text's category over the photo's. A correction overrules both."""

    def _choose(self, product: Product, garments: Sequence[Garment]) -> tuple[Pricer, Item]:
        pricer, item = super()._choose(product, garments)
        superclass, subclass = garments[0].superclass, garments[0].subclass or ""
        words = item.words
        if superclass != item.superclass:  # the title's noun would bring its price back in
            words = " ".join(word for word in words.split() if not is_noun(word))
        return pricer, replace(item, superclass=superclass, subclass=subclass, words=words)


@lru_cache(maxsize=2)
def by_garment(pricer: AnyPricer) -> AnyPricer:
    is_default = isinstance(pricer, MarketPricer)
    return CorrectedPricer(pricer.book, pricer.prior) if is_default else pricer  # type: ignore[arg-type]


def with_price(record: Record, product: Product, price: Price | None) -> Record:
    flags = [flag for flag in record.flags if flag != IMPLAUSIBLE_FLAG]
    return replace(record, price=price, flags=price_flags(product, price) + flags)


def requoted(pricer: AnyPricer, record: Record, product: Product) -> Record:
    """As `repriced`, for a record that may have a corrected category."""
    quoted = repriced(pricer, record, product)
    if CORRECTED_FLAG in record.flags and record.garments[0].confidence == 1:
        return with_price(quoted, product, by_garment(pricer).quote(product, record.garments))
    return quoted


def scaled(price: Price, ratio: float, listed: float | None) -> Price:
    if (ratio := round(ratio, 3)) == 1:
        return price
    digits = precision(price.currency)
    amounts = {name: round(getattr(price, name) * ratio, digits) for name in ("low", "high")}
    new = replace(
        price,
        **amounts,
        amount=round(price.amount * ratio, digits),
        factors=replace(price.factors, subclass=round(price.factors.subclass * ratio, 3)),
        reason=f"Its fair price of {price} before the correction, times {ratio:.2f}.",
    )
    return replace(new, verdict=verdict(listed, new)) if listed and price.verdict else new


class Repricer:
    """By the book that priced the record, if that is at hand. Else the nearest one scales it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @cached_property
    def pricers(self) -> list[AnyPricer]:
        """The nearest to the location's own market first."""
        pricers: list[AnyPricer] = [starter := Pricer(starter_book())]
        with suppress(HangtagError):  # it was learned on top of another starter book
            if book := last_learned(self.catalogue.store):
                pricers.insert(0, MarketPricer(book, starter))
        if (named := self.catalogue.settings.book) and named != STARTER_NAME:
            pricers.append(Pricer(PriceBook.load(named)))
        return pricers

    def __call__(self, before: Record, after: Record, recategorized: bool) -> Record:
        product, old = before.product, before.price
        if after.status != "ok" or not (old or recategorized):
            return with_price(after, product, None)
        own = next((one for one in self.pricers if one.version == before.versions.book), None)
        pricer = own or self.pricers[0]
        new = (by_garment(pricer) if recategorized else pricer).quote(product, after.garments)
        if old and not (own and old.currency == new.currency):
            # Most likely a default book priced it, by its text if that names a category.
            by_text = recategorized and not own and names_category(product)
            base = pricer.quote(product, () if by_text else before.garments)
            new = scaled(old, new.amount / base.amount if base.amount else 1, product.price)
        return with_price(after, product, new)


def corrected_listings(listings: list[Listing], catalogue: Catalogue) -> list[Listing]:
    """Those of the input too, which has no garments yet."""
    rules = rules_of(catalogue)
    said = [*rules.garments.corrections, *rules.categories.corrections]
    meant = {one.product_key: one for one in said if not one.agrees}
    ids = {one.product_id for one in meant.values()}

    def corrected(listing: Listing) -> Listing:
        product = listing.product
        if one := meant.get(keys_of(product, product.shop or shop_of(product.url)).product):  # type: ignore[arg-type]
            garment = replace(BARE, superclass=one.superclass or OTHER, subclass=one.subclass)
            return listing._replace(garments=[garment])
        return listing

    return [corrected(one) if one.product.id in ids else one for one in listings]
