"""`hangtag price fit` and `price quote`."""

import codecs
import logging
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from hangtag.cli.options import (
    book_option,
    brands_option,
    feed_options,
    format_option,
    out_option,
    pairs,
    stored_option,
)
from hangtag.cli.output import (
    format_for,
    log_skipped,
    print_lines,
    print_table,
    skipped_text,
    writing,
)
from hangtag.shared.batches import batches_of
from hangtag.shared.errors import HangtagError
from hangtag.shared.parallel import map_batches
from hangtag.shared.settings import Settings

if TYPE_CHECKING:
    from hangtag.pricing.fitting.assessment import Assessment
    from hangtag.pricing.pricer import Method
    from hangtag.producer.feeds.reader import Reading

log = logging.getLogger(__name__)

rate_option = click.option(
    "--rate", "rates", multiple=True, metavar="CODE=UNITS", help="Units to the euro, as AED=4.3."
)


@click.group()
def price() -> None:
    """Fit price books, and price products without their photos."""


def print_assessment(found: Assessment) -> None:
    if found.accuracy:
        print(f"On held-out products; MAE in {found.currency}, then median error and r:\n")
        rows = [
            [name, f"{group.offers:,}"]
            + [
                f"{e.mae:,.2f} {e.median_percent:4.0f}% {'' if e.r is None else f'{e.r:.2f}':>5}"
                for e in group.methods.values()
            ]
            for name, group in found.accuracy.items()
        ]
        print_table(["Superclass"], ["Offers", "hangtag", "Paper's method", "Median guess"], rows)
    if found.attributes:
        print("\nMann-Whitney test of each value's prices against the rest:\n")
        rows = [
            [name, str(test.values), str(test.significant), "yes" if test.moves_price else "no"]
            for name, test in found.attributes.items()
        ]
        print_table(["Attribute"], ["Values", "With p < 0.05", "Moves price"], rows)


@price.command()
@click.argument("inputs", metavar="OFFERS...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="BOOK", help="A file or s3:// address.")
@click.option("--selling-prices", is_flag=True, help="Fit on prices after markdowns.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@rate_option
@brands_option
@feed_options
def fit(
    inputs: tuple[str, ...],
    out: str,
    selling_prices: bool,
    as_json: bool,
    brands: str | None,
    rates: tuple[str, ...],
    reading: Reading,
) -> None:
    """Fit a price book on feeds with prices or on stored results, and report its errors."""
    from hangtag import prices
    from hangtag.pricing.rates import read_rates
    from hangtag.producer.feeds.inputs import check_exists
    from hangtag.shared.storage.blobs import check_writable

    check_exists(inputs)
    check_writable(out)
    reading.needs = prices.FIT_NEEDS
    book, found = prices.fit(
        inputs, reading, selling_prices, read_rates(pairs("--rate", rates)), brands
    )
    book.save(out)
    if as_json:
        print_lines([found], at_once=False, nothing="")
    else:
        print_assessment(found)
    skipped = Counter({f"with {cause}": count for cause, count in found.skipped.items()})
    log.info(
        "book %s, of %s offers, is in %s%s%s",
        *(book.version, f"{found.offers:,}", out),
        skipped_text(skipped + reading.skipped),
        f"; priced without an exchange rate: {', '.join(found.unrated)}" if found.unrated else "",
    )


@price.command()
@click.argument("inputs", metavar="FEED...", nargs=-1, required=True)
@book_option
@click.option("--method", type=click.Choice(["slots", "paper"]), default="slots", show_default=True)
@click.option("--date", metavar="YYYY-MM", help="Price as in this month.")
@click.option("--explain", is_flag=True, help="Add the slots and words behind each price.")
@format_option
@out_option
@stored_option
@rate_option
@brands_option
@feed_options
def quote(
    inputs: tuple[str, ...],
    method: Method,
    date: str | None,
    explain: bool,
    kind: str | None,
    out: Path | None,
    rates: tuple[str, ...],
    reading: Reading,
    **flags: str | None,
) -> None:
    """Print a price for each row of FEED, or stored results with new prices."""
    from hangtag import prices
    from hangtag.books import is_live
    from hangtag.producer.feeds.inputs import check_exists

    check_exists(inputs)
    if out and out.exists() and any(Path(n).is_file() and out.samefile(n) for n in inputs):
        raise HangtagError(f"{out} is an input; name another file for --out")
    kind = format_for(kind, out, table_on_terminal=True)
    reading.needs, live = prices.QUOTE_NEEDS, any(map(is_live, inputs))
    settings = Settings.load(**flags)
    quoter, listed = prices.quoting(
        inputs, live, reading, settings, method, pairs("--rate", rates), date, explain
    )
    if (first := next(listed, None)) is None:
        raise HangtagError("the input holds no products")
    listed = chain([first], listed)
    quotes = prices.quoted(quoter, listed, live)
    with writing(out) as file:
        if kind == "jsonl" and live:
            print_lines(quotes, live, "", file)
        elif kind == "jsonl":
            encode, batches = msgspec.json.Encoder().encode_lines, batches_of(listed)
            blocks = map_batches(lambda some: [encode(quoter(some))], batches, settings.threads)
            file.writelines(chain.from_iterable(blocks))
            file.flush()
        elif kind == "table":
            from hangtag.cli.display import QuoteTable

            table = QuoteTable(explain, codecs.getwriter("utf-8")(file) if out else None)
            for one in quotes:
                table.add(one)
        else:
            from hangtag.export import quote_tables, write_tables

            write_tables(quote_tables(quotes), kind, file, for_spreadsheet=bool(out))
    log_skipped(reading.skipped)
