"""Rows from XML product feeds, such as Google Merchant Center's RSS and Atom."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.parsers import expat

from hangtag.producer.feeds.formats.header import Header, Row
from hangtag.producer.feeds.formats.lines import pieces_of
from hangtag.shared.errors import HangtagError

ITEMS = ("item", "entry", "product")
ITEM_WITHIN_LEVELS = 2  # RSS has a channel between its root and its items
BEFORE_ITEM = re.compile(rf"(?=<(?:{'|'.join(ITEMS)})[\s>])")
DECLARATION = re.compile(rb"""<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)
# XML 1.0 forbids these, and they would cost an item that is otherwise whole.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Items:
    """Collects the items in the text that it is fed. An element with children is an object."""

    def __init__(self) -> None:
        self.done: list[dict[str, Any]] = []
        self.open: list[tuple[dict[str, Any], list[str], dict[str, str]]] = []
        self.level = 0
        # Without namespaces, since after damage it starts again below their declarations.
        self.parser = expat.ParserCreate()
        self.parser.SetReparseDeferralEnabled(False)
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.CharacterDataHandler = self.text
        self.parser.EntityDeclHandler = self.refuse

    def refuse(self, *_: object) -> None:
        raise HangtagError("it declares XML entities, which are not expanded")

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if self.open or (name.rpartition(":")[2] in ITEMS and 0 < self.level <= ITEM_WITHIN_LEVELS):
            self.open.append(({}, [], attributes))
        self.level += 1

    def text(self, text: str) -> None:
        if self.open:
            self.open[-1][1].append(text)

    def end(self, name: str) -> None:
        self.level -= 1
        if not self.open:
            return
        children, texts, attributes = self.open.pop()
        if not self.open:
            self.done.append(children)
            return
        value: Any = "".join(texts).strip() or children or attributes.get("href")
        if "currency" in attributes and isinstance(value, str):
            value = {"amount": value, "currency": attributes["currency"]}
        self.open[-1][0].setdefault(name.rpartition(":")[2], value)  # of several images, the first


def declared_encoding(start: bytes) -> str | None:
    with suppress(LookupError):
        if found := DECLARATION.match(start):
            b"<".decode(found[1].decode(), "replace")  # it may name a codec that is not for text
            return codecs.lookup(found[1].decode()).name
    return None


def xml_rows(file: io.BufferedReader, header: Header) -> Iterator[Row]:
    """Rows are numbered as items, not lines."""
    items: Items | None = Items()
    number, line, resumed, begun = 0, 0, False, False
    for line, piece in pieces_of(file, header, declared_encoding(file.peek())):
        text, begun = piece if begun else piece.lstrip(), begun or not piece.isspace()
        for part in BEFORE_ITEM.split(FORBIDDEN.sub("", text)):
            if items is None and BEFORE_ITEM.match(part):
                items, part, resumed = Items(), f"<feed>{part}", True
            if items is None:
                continue
            problem = None
            try:
                items.parser.Parse(part)
            except expat.ExpatError as error:
                problem = f"the XML is damaged at line {line} ({expat.ErrorString(error.code)})"
            for item in items.done:
                yield (number := number + 1), item
            items.done.clear()
            if problem:
                # The closing tags at the end were opened before the parser that met them.
                if items.open or (number and not (resumed and "</" in part)):
                    yield (number := number + 1), problem
                items = None
    if not number:
        raise HangtagError("it is XML or HTML with no <item> or <entry>")
    if items and items.level:
        yield number + 1, f"the XML is cut off at line {line}; the items before it are kept"
