"""A product's price with what is said of its listed one, for a feed's row or for a record."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hangtag.pricing.market_book import AnyPricer
from hangtag.pricing.pricer import is_implausible
from hangtag.shared.countries import currency_of
from hangtag.shared.records import Garment, Price, Product, Record
from hangtag.shared.taxonomy import OTHER
from hangtag.text.lexicon import Category, category_in, shop_category
from hangtag.text.words import title_words

IMPLAUSIBLE_FLAG = "price_implausible"


class Quote(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    title: str | None
    brand: str | None
    listed_price: float | None
    listed_currency: str | None
    gap_percent: float | None
    price: Price | None  # None only for a stored record that has none
    flags: list[str]
    explanation: dict[str, Any] | None = None


def comparable_price(product: Product, price: Price | None) -> float | None:
    """The listed price, if it is known to be in the quote's currency."""
    currency = product.currency or currency_of(product.country, product.date)
    return product.price if price and price.amount and currency == price.currency else None


def gap_percent(product: Product, price: Price | None) -> float | None:
    """How far the listed price is above the fair one."""
    listed = comparable_price(product, price)
    return round(100 * (listed / price.amount - 1), 1) if listed and price else None


def price_flags(product: Product, price: Price | None) -> list[str]:
    listed = comparable_price(product, price)
    return [IMPLAUSIBLE_FLAG] if listed and price and is_implausible(listed, price) else []


def quote_with(product: Product, price: Price | None, flags: list[str]) -> Quote:
    return Quote(
        id=product.id,
        title=product.title,
        brand=product.brand,
        listed_price=product.price,
        listed_currency=product.currency,
        gap_percent=gap_percent(product, price),
        price=price,
        flags=flags,
    )


def quotes_of(pricer: AnyPricer, products: Sequence[Product], explain: bool) -> Iterator[Quote]:
    for product, price in zip(products, pricer.quotes(products), strict=True):
        quote = quote_with(product, price, price_flags(product, price))
        yield replace(quote, explanation=pricer.explain(product)) if explain else quote


def as_quote(one: Quote | Record) -> Quote:
    return one if isinstance(one, Quote) else quote_with(one.product, one.price, one.flags)


def garment_price(
    pricer: AnyPricer, product: Product, title: Category, garments: Sequence[Garment]
) -> Price | None:
    """None if the text names no garment: a gift card or a belt is often shown with one."""
    named = title.superclass or shop_category(product.category).superclass
    return pricer.quote(product, garments) if garments and named != OTHER else None


def repriced(pricer: AnyPricer, record: Record, product: Product) -> Record:
    """`product` is the record's own, or that with other values."""
    title = category_in(title_words(product.title, product.brand), None)
    if record.options.no_photos and record.garments and record.garments[0].box is None:
        price: Price | None = pricer.quote(product)
    else:
        price = garment_price(pricer, product, title, record.garments)
    flags = [flag for flag in record.flags if flag != IMPLAUSIBLE_FLAG]
    return replace(
        record,
        price=price,
        flags=flags + price_flags(product, price),
        versions=replace(record.versions, book=pricer.version),
    )
