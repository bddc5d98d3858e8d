"""Chooses the price book: the one that is named, or else one fitted on the user's own market."""

import gc
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from hangtag.market.last_book import LastBook
from hangtag.pricing.book import STARTER_NAME, PriceBook, starter_book
from hangtag.pricing.identity import parse_all
from hangtag.pricing.listings import Listings
from hangtag.pricing.market_book import AnyPricer, MarketBook, MarketPricer
from hangtag.pricing.pricer import Method, Pricer
from hangtag.producer.feeds.cells import text_of
from hangtag.producer.feeds.columns import simplified
from hangtag.producer.feeds.containers import rows_of
from hangtag.producer.feeds.rows import Header
from hangtag.shared.batches import batches_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.locations import scheme_of
from hangtag.shared.parallel import map_batches
from hangtag.shared.records import Product, Record, digest
from hangtag.shared.settings import Settings
from hangtag.shared.storage.results import ResultStore
from hangtag.shared.storage.scratch import pack, unpack
from hangtag.text.brands import Brands

if TYPE_CHECKING:
    from hangtag.market.catalogue import Catalogue

log = logging.getLogger(__name__)

COMPACTED_FROM = 50_000  # listings; with fewer, a run is far from 1 GB as it is
ALIAS_COLUMNS = ("alias", "brand")


def read_aliases(path: str | None) -> Brands:
    """A table with the columns `alias` and `brand`, in any of the feeds' formats."""
    if not path:
        return Brands()
    header = Header(
        lambda cells: 2 * (set(ALIAS_COLUMNS) <= set(map(simplified, cells))), ["alias"]
    )
    aliases = {}
    try:
        with open(os.path.expanduser(path), "rb") as file:
            for line, row in rows_of(file, header):
                cells = {} if isinstance(row, str) else {simplified(k): v for k, v in row.items()}
                alias, brand = (text_of(cells.get(name)) for name in ALIAS_COLUMNS)
                if not (alias and brand):
                    raise HangtagError(f"line {line} lacks one")
                aliases[alias] = brand
    except OSError as error:
        raise HangtagError(f"{path}: {error.strerror}") from None
    except HangtagError as error:
        problem = str(error).partition(";")[0]
        raise HangtagError(f"{path} needs an alias and a brand on each row: {problem}") from None
    return Brands.with_aliases(aliases)


def load_book(location: str, aliases: str | None) -> PriceBook:
    book = starter_book() if location == STARTER_NAME else PriceBook.load(location)
    if not aliases:
        return book
    if book.brands is None:
        raise HangtagError(f"{location} is too old for --brands; fit it again")
    return replace(book, brands=book.brands | read_aliases(aliases))


def is_live(item: object) -> bool:
    """Standard input or a pipe, whose end cannot be waited for."""
    if not isinstance(item, str | os.PathLike):
        return False
    name = os.fspath(item)
    return name == "-" or (
        os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    )


def spooled[T: Product | Record](batches: Iterable[list[T]], listings: Listings) -> Iterator[T]:
    """Reads them all into `listings` now, and gives them again from a temporary file.

    What went wrong with the input is raised where it was met, after the offers before it.
    """

    def replay(file: IO[bytes], sizes: list[int], problem: Exception | None) -> Iterator[T]:
        with file:
            file.seek(0)
            for size in sizes:
                yield from unpack(file.read(size))
        if problem:
            raise problem

    file, sizes, batches = tempfile.TemporaryFile(), list[int](), iter(batches)  # noqa: SIM115
    while True:
        try:
            batch = next(batches)
        except StopIteration:
            return replay(file, sizes, None)
        except Exception as error:
            return replay(file, sizes, error)
        for offer in batch:
            listings.add(offer)
        sizes.append(file.write(pack(batch)))


def parsed(offers: list[Any], aliases: Brands) -> list[Any]:
    return parse_all(offers, aliases) if set(map(type, offers)) == {Product} else offers


def catalogue_at(settings: Settings) -> Catalogue | None:
    """A producer need not have access to the location."""
    location = settings.results
    if location and (scheme_of(location) or os.path.exists(os.path.expanduser(location))):
        from hangtag.market.catalogue import Catalogue

        try:
            return Catalogue(ResultStore(location), settings)
        except HangtagError as error:
            log.warning("stored prices are not learned from: %s", error)
    return None


def default_pricer(
    listings: Listings,
    aliases: Brands,
    settings: Settings,
    rates: Mapping[str, float],
    sources: list[str],
    catalogue: Catalogue | None,
    will_store: bool,
) -> AnyPricer:
    """Says in one line what it learned from. `sources` are those of the `listings` so far."""
    prior, last = Pricer(starter_book(), rates=rates), None
    if catalogue is not None:
        from hangtag.market.stored import add_stored

        inputs = digest(prior.version, aliases.aliases, rates)
        known = len(catalogue) + len(catalogue.corrections.active())
        last = LastBook(catalogue.store, inputs, known, listings.offers)
        if found := last.still_fitting():
            log.info(
                "prices: learned earlier from %s in %s", *(counted(found[1]), settings.results)
            )
            return MarketPricer(found[0], prior)
        if len(catalogue):
            sources = [*sources, str(settings.results)]
            add_stored(catalogue, listings)
    skipped = ""
    if listings.has_prices:
        from hangtag.pricing.fitting.market import fit_market  # SciPy is slow to import
        from hangtag.pricing.fitting.offers import NO_PRICE

        learned = listings.sorted()
        if catalogue is not None and catalogue.corrections:
            from hangtag.market.corrections.prices import corrected_listings

            learned = corrected_listings(learned, catalogue)
        book, products, causes = fit_market(learned, prior, aliases)
        left_out = [f"{n:,} with {cause}" for cause, n in causes.items() if cause != NO_PRICE]
        skipped = f"; left out: {', '.join(left_out)}" * bool(left_out)
        if book:
            sample = f" (a sample of one in {listings.one_in})" * (listings.one_in > 1)
            log.info(
                "prices: learned from %s in %s, on top of the starter book%s",
                *(counted(products) + sample, " and ".join(sources), skipped),
            )
            if last and will_store:
                last.save(book, products)
            return MarketPricer(book, prior)
    why = "no listed prices to learn from" if sources else "streamed input is not learned from"
    log.info("prices: from the starter book alone: %s%s", why, skipped)
    return Pricer(load_book(STARTER_NAME, settings.brands), rates=rates)


def counted(products: int) -> str:
    return f"{products:,} product{'s' * (products > 1)}"


def choose_pricer[T: Product | Record](
    offers: Iterator[T],
    live: bool,
    settings: Settings,
    method: Method = "slots",
    rates: Mapping[str, float] = {},
    catalogue: Catalogue | None = None,
    will_store: bool = False,
    parse: bool = False,
) -> tuple[Iterator[T], AnyPricer]:
    """The offers again, and what is to price them. `live` ones are not read ahead.

    `will_store` says that their records will go to the settings' results location. `parse` reads
    each title once for the fit and the quote, for offers that this process is going to price.
    """
    if settings.book or method == "paper":
        book = load_book(settings.book or STARTER_NAME, settings.brands)
        return offers, Pricer(book, method, rates)
    listings, aliases = Listings(), read_aliases(settings.brands)
    if not live:
        batches = batches_of(offers)
        if parse:
            known = cast(Brands, starter_book().brands) | aliases
            batches = map_batches(partial(parsed, aliases=known), batches, settings.threads)
        offers = spooled(batches, listings)
        if not listings.newest:  # the caller is about to say why
            return offers, Pricer(starter_book())
    catalogue = catalogue_at(settings) if catalogue is None else catalogue
    sources = [] if live else ["the input"]
    pricer = default_pricer(listings, aliases, settings, rates, sources, catalogue, will_store)
    if isinstance(pricer, MarketPricer) and len(listings.newest) >= COMPACTED_FROM:
        # The book lies scattered among the fit's remains, so a fork would copy nearly every page.
        content = pricer.book.content
        del pricer, listings
        gc.collect()
        pricer = MarketPricer(MarketBook.decode(content), Pricer(starter_book(), rates=rates))
    return offers, pricer
