"""Takes JSON values one at a time from text of any length, and steps over damaged ones."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hangtag.producer.feeds.formats.lines import Line
from hangtag.producer.feeds.values import DECODER

MAX_PRODUCT_CHARACTERS = 16_000_000  # far above a product with hundreds of variants
READ_AHEAD_CHARACTERS = 65_536  # many products' worth, so that few are decoded twice
LONGEST_TOKEN = len("-Infinity")  # an error this near the end may only be the buffer's end

GAP = re.compile(r"[\s,]*")
BARE_TEXT = re.compile(r"(?s:.)[^\n,{\]]*")
# A string ends at a quote that JSON's punctuation follows, so one stray quote does not invert all.
TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.|"(?![ \t]*[,:}\]\r\n]))*+"?|\n[ \t]*(?=\{)|[][{}]')


class Damaged(Exception):
    """The message says what is wrong with one value."""


class CutOff(Damaged):
    def __init__(self) -> None:
        super().__init__("the JSON is cut off here; the products before it are kept")


class Scanner:
    def __init__(self, pieces: Iterator[Line], line: int) -> None:
        self.pieces, self.line = pieces, line
        self.text, self.at = "", 0
        self.gap = "\n"  # what stood before the next value

    def read(self, characters: int = 1) -> bool:
        """Whether there was more to read."""
        added = []
        while characters > 0 and (piece := next(self.pieces, None)):
            added.append(piece[1])
            characters -= len(piece[1])
        if added:
            self.text, self.at = self.text[self.at :] + "".join(added), 0
        return bool(added)

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at, self.gap = to, ""

    def peek(self) -> str:
        """The next character that is no space or comma; empty at the end."""
        while True:
            found = GAP.match(self.text, self.at)
            assert found
            gap = (self.gap + found[0])[-200:]
            self.advance(found.end())
            self.gap = gap
            if self.at < len(self.text) or not self.read():
                return self.text[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self.advance(self.at + 1)
        return found

    def decode(self) -> tuple[Any, int]:
        """The next value and its end, without moving past it."""
        while True:
            try:
                return DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                held = len(self.text) - self.at
                unfinished = "Unterminated" in error.msg or (
                    error.pos + LONGEST_TOKEN >= len(self.text)
                )
                if unfinished and held > MAX_PRODUCT_CHARACTERS:
                    raise Damaged(f"it is over {MAX_PRODUCT_CHARACTERS:,} characters") from None
                wanted = min(max(held, READ_AHEAD_CHARACTERS), MAX_PRODUCT_CHARACTERS + 1 - held)
                if not (unfinished and self.read(wanted)):
                    raise Damaged(f"not a JSON object ({error.msg.removesuffix(' at')})") from None
            except RecursionError:
                raise Damaged("it is nested too deeply") from None
            except ValueError:
                raise Damaged("it has a number of thousands of digits") from None

    def value(self) -> Any:
        """The next value, or what is wrong with it."""
        try:
            value, end = self.decode()
        except Damaged as damage:
            self.skip()
            return damage
        self.advance(end)
        return value

    def skip(self) -> None:
        """To the bracket that closes this value, or the next line to start one at its indent."""
        if self.text[self.at : self.at + 1] not in ("[", "{"):
            if not (found := BARE_TEXT.match(self.text, self.at)):
                raise CutOff
            self.advance(found.end())
            return
        sibling, depth = self.gap[self.gap.rfind("\n") :] if "\n" in self.gap else None, 0
        while True:
            rest = "\n" * self.text.endswith("\n")
            for token in TOKEN.finditer(self.text, self.at):
                depth += (token[0] in "[{") - (token[0] in "]}")
                if token[0] == sibling or not depth:
                    self.advance(token.start() if depth else token.end())
                    return
                if token[0][0] == '"' and token.end() == len(self.text):
                    rest = '"'  # the string goes on in the next piece
            self.advance(len(self.text) - len(rest))
            self.text, self.at = rest, 0
            if not self.read(READ_AHEAD_CHARACTERS):
                self.text = ""
                raise CutOff

    def skip_to_line(self, starts: str) -> None:
        """To the next line that begins with one of these characters, or else to the end."""
        pattern = re.compile(f"\n(?=[{re.escape(starts)}])")
        while not (found := pattern.search(self.text, self.at)):
            self.advance(max(self.at, len(self.text) - 1))
            if not self.read():
                self.advance(len(self.text))
                return
        self.advance(found.start())

    def elements(self) -> Iterator[tuple[int, Any]]:
        """The line and value of each, in the array whose bracket was just taken."""
        while not self.take("]"):
            if self.at == len(self.text):
                raise CutOff
            yield self.line, self.value()
