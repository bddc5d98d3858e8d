"""Rows from JSON Lines, whole JSON documents and XML product feeds."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from hangtag.producer.feeds.values import Number
from hangtag.shared.errors import HangtagError

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | str]  # its line, and its cells by column or what is wrong with it

WRAPPERS = ("products", "items", "data", "results")
WRAPPER = re.compile(rf'"({"|".join(WRAPPERS)})"\s*:\s*\[')
# Python writes these into JSON, which does not allow them. Strings are matched to be skipped.
NOT_A_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity')
LOOK_AHEAD_CHARACTERS = 20_000  # room for the metadata that an API puts first
MAX_PRODUCT_CHARACTERS = 16_000_000  # far above a product with hundreds of variants

# Numbers stay as they were written, so that an id of 1.10 is not 1.1.
decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=Number).decode


def json_lines(lines: Iterable[Line]) -> Iterator[Row]:
    """Also an array with an object a line, as Scrapy writes, so a bad line costs no other."""
    in_array = False
    for number, line in lines:
        text = line.strip()
        if text[:1] in ("[", "]"):
            in_array, text = text != "]", text.lstrip("[], ")
        if in_array and text.endswith("}]"):
            in_array, text = False, text[:-1]
        if not text.strip(","):
            continue
        if "NaN" in text or "Infinity" in text:
            text = NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
        try:
            row = decode_object(text.removesuffix(","))
        except (msgspec.DecodeError, RecursionError) as error:
            yield number, f"not a JSON object ({error})"
            continue
        page = row.get("products")
        if isinstance(page, list) and "title" not in row and "name" not in row:
            yield from ((number, as_row(item)) for item in page)
        else:
            yield number, row
    if in_array:
        yield number, "the file is cut off after this line; the products before it are kept"


def as_row(item: Any) -> dict[str, Any] | str:
    if isinstance(item, str):
        return {"image_url": item}
    return item if isinstance(item, dict) else "not a JSON object"


def json_document(pieces: Iterator[Line]) -> Iterator[Row]:
    """An array of products, an object that holds one, or one indented object after another."""
    import ijson

    head, size = [], 0
    while size < LOOK_AHEAD_CHARACTERS and (piece := next(pieces, None)):
        head.append(piece)
        size += len(piece[1])
    start = "".join(text for _, text in head).lstrip()
    wrapper = WRAPPER.search(start[:LOOK_AHEAD_CHARACTERS])
    prefix = "item" if start.startswith("[") else f"{wrapper[1]}.item" if wrapper else ""
    items = ijson.sendable_list()
    parser, number, size = ijson.items_coro(items, prefix, multiple_values=True), 0, 0
    problem = None
    try:
        for number, text in chain(head, pieces):
            if (size := len(text) if items else size + len(text)) > MAX_PRODUCT_CHARACTERS:
                raise HangtagError(f"line {number}: no product in {size:,} characters")
            items.clear()
            parser.send(text.encode())
            yield from ((number, as_row(item)) for item in items)
        items.clear()
        parser.close()
    except ijson.JSONError:
        problem = "the JSON is cut off or damaged here; the products before it are kept"
    yield from ((number, as_row(item)) for item in items)
    if problem:
        yield number, problem


def xml_rows(file: BinaryIO) -> Iterator[Row]:
    """Google Merchant Center's RSS or Atom. Rows are numbered as items, not lines."""
    from defusedxml import DefusedXmlException, ElementTree

    def name_of(element: Any) -> str:
        return str(element.tag.rpartition("}")[2])

    parents, number = [], 0
    try:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start":
                parents.append(element)
                continue
            parents.pop()
            if name_of(element) in ("item", "entry", "product") and 0 < len(parents) < 3:
                number += 1
                # Backwards, so that the first of several images is the one that stays.
                yield number, {name_of(c): c.text or c.get("href") for c in reversed(element)}
                parents[-1].remove(element)
    except DefusedXmlException:
        raise HangtagError("it declares XML entities, which are not expanded") from None
    except (ElementTree.ParseError, ValueError) as error:
        yield number + 1, f"the XML is cut off or damaged ({error}); the items before it are kept"
    if not number:
        raise HangtagError("it is XML or HTML with no <item> or <entry>")
