"""Flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from hangtag.cli.output import FORMATS
from hangtag.shared.errors import HangtagError

Command = Callable[..., Any]


def pairs(flag: str, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if not all(value.partition("=")):
            raise HangtagError(f"{flag} takes NAME=VALUE, not {value!r}")
    return dict(value.split("=", 1) for value in values)


def feed_options(command: Command) -> Command:
    """Passes the command a `reading`."""

    @click.option(
        "--set",
        "defaults",
        multiple=True,
        metavar="FIELD=VALUE",
        help="A value for products that lack one, such as country=DE.",
    )
    @click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="How to read 03/04/2026.")
    @click.option(
        "--map",
        "mapping",
        multiple=True,
        metavar="FIELD=COLUMN",
        help="Where a field is: a column, or a path such as skus.*.price.",
    )
    @click.option("--base", metavar="URL|FOLDER", help="What image paths are relative to.")
    @click.option("--cents", is_flag=True, help="Read a price of 2900 as 29.00.")
    @wraps(command)
    def with_reading(
        defaults: tuple[str, ...],
        dates: str | None,
        mapping: tuple[str, ...],
        base: str | None,
        cents: bool,
        **others: Any,
    ) -> Any:
        from hangtag.producer.feeds.reader import Reading

        reading = Reading(
            defaults=pairs("--set", defaults),
            mapping=pairs("--map", mapping),
            base=base,
            cents=cents,
            day_first=dates == "dmy" if dates else None,
        )
        return command(reading=reading, **others)

    return with_reading


def record_options(command: Command) -> Command:
    """The flags that change what a record holds."""
    command = click.option("--colors", metavar="K", help="K-means clusters.  [default: 5]")(command)
    command = click.option(
        "--shortcut",
        type=click.Choice(["exact", "broad", "off"]),
        help="Which titles may stand in for the classifier, and its embedding.  [default: off]",
    )(command)
    for flag, added in (
        ("--embeddings", "whole embedding, for a search of your own"),
        ("--attributes", "pattern, sleeves and material"),
        ("--masks", "mask"),
    ):
        option = click.option(flag, is_flag=True, default=None, help=f"Add each garment's {added}.")
        command = option(command)
    text_alone = "Fetch no photo; the category comes from the text."
    return click.option("--no-photos", is_flag=True, default=None, help=text_alone)(command)


def market_filters(command: Command) -> Command:
    for option in (
        click.option("--category", multiple=True, help="Only this zone, superclass or subclass."),
        click.option("--brand", multiple=True, help="Only this brand."),
        click.option("--shop", multiple=True, help="Only this shop."),
        click.option("--until", metavar="DATE", help="Up to and including this day."),
        click.option("--since", metavar="DATE", help="From this day on."),
        click.argument("location", required=False),
    ):
        command = option(command)
    return command


book_option = click.option(
    "--book",
    metavar="BOOK",
    help='A price book, or "starter".  [default: learned from your market]',
)
brands_option = click.option(
    "--brands", metavar="FILE", help="A table of other names for brands: alias, brand."
)
stored_option = click.option(
    "--results", metavar="LOCATION", help="Also learn prices from the records stored there."
)
models_option = click.option(
    "--models",
    metavar="LOCATION",
    help="A model folder, s3://BUCKET/PREFIX or hf://OWNER/NAME.  [default: the shipped one]",
)
backend_option = click.option(
    "--backend",
    type=click.Choice(["auto", "tensorrt", "cuda", "cpu"]),
    help="What runs the models.  [default: auto, the best that works]",
)
previews_option = click.option(
    "--previews",
    metavar="N|all",
    help="Keep thumbnails of only the first N products.  [default: all]",
)
format_option = click.option(
    "--format",
    "kind",
    type=click.Choice(["table", *FORMATS]),
    help="[default: as the file's name says; else a table on a terminal, and jsonl in a pipe]",
)
out_option = click.option(
    "--out", "-o", type=Path, metavar="FILE", help="Write here, not to standard output."
)
