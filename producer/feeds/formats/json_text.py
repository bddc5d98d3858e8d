"""Rows from JSON Lines and from whole JSON documents."""

import pickle
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

from hangtag.producer.feeds.formats.header import Header, Row
from hangtag.producer.feeds.formats.json_lists import MAX_DEPTH, Finder, Path, step, wraps
from hangtag.producer.feeds.formats.json_scanner import CutOff, Damaged, Scanner
from hangtag.producer.feeds.formats.lines import Line, is_whole, rest_of_line
from hangtag.producer.feeds.values import DECODER

Found = tuple[int, Path, Any]

BYTES_IN_MEMORY = 8_000_000  # a page of an API; a whole catalogue waits on disk


class Spool:
    """Candidates, kept until the end of the document shows which list is the one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.count = file, 0

    def add(self, found: Found) -> None:
        try:
            self.file.write(pickle.dumps(found))
        except RecursionError:
            self.file.write(pickle.dumps((*found[:2], None)))
        self.count += 1

    def __iter__(self) -> Iterator[Found]:
        self.file.seek(0)
        return (pickle.load(self.file) for _ in range(self.count))


def walk(scanner: Scanner, finder: Finder, path: Path, keys: dict[str, None]) -> Iterator[Found]:
    """Candidates and damage in an object that need not fit in memory. It fills `keys`."""
    scanner.take("{")
    while not scanner.take("}"):
        if not scanner.peek():
            raise CutOff
        key, end = scanner.decode()
        if not isinstance(key, str):
            raise Damaged("not a JSON object (a key is missing)")
        scanner.advance(end)
        if not scanner.take(":"):
            raise Damaged("not a JSON object (a colon is missing)")
        keys[key] = None
        inner = (*path, step(key))
        if scanner.take("["):
            values, listed = scanner.elements(), True
        elif scanner.peek() == "{" and len(path) < MAX_DEPTH and not is_product(scanner, finder):
            yield from walk(scanner, finder, inner, {})
            continue
        else:
            values, listed = iter([(scanner.line, scanner.value())]), False
        for line, value in values:
            if isinstance(value, Damaged):
                yield line, inner, value
            else:
                yield from ((line, *c) for c in finder.candidates(value, inner, listed=listed))


def is_product(scanner: Scanner, finder: Finder) -> bool:
    """Whether the next object is whole, and holds no products."""
    with suppress(Damaged):
        return not finder.inside(scanner.decode()[0], ())
    return False


def wrapped_rows(scanner: Scanner, finder: Finder) -> Iterator[Row]:
    """Of an object that is damaged, very long, or a wrapper."""
    start, keys = scanner.line, dict[str, None]()
    problems: list[Row] = []
    with tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY) as file:
        spool = Spool(file)
        try:
            for line, path, item in walk(scanner, finder, (), keys):
                if isinstance(item, Damaged):
                    problems.append((line, str(item)))
                elif wraps(path[:1]) or not finder.traits_of_keys(tuple(islice(keys, 99))).named:
                    spool.add((line, path, item))
        except Damaged as damage:
            problems.append((scanner.line, str(damage)))
            if not spool.count:
                scanner.skip_to_line("{")
        yield from finder.rows(spool, start)
        yield from problems if spool.count else problems[:1] or [(start, "it holds no product")]


def document_rows(scanner: Scanner, finder: Finder) -> Iterator[Row]:
    """Any number of arrays and objects, one after another."""
    try:
        while start := scanner.peek():
            if scanner.take("["):
                objects = False
                for line, value in scanner.elements():
                    objects = objects or not isinstance(value, str)
                    if isinstance(value, Damaged):
                        yield line, str(value)
                    elif objects and isinstance(value, str):  # the rest of a damaged one
                        yield line, "not a JSON object"
                    else:
                        yield from finder.rows_in(value, line)
            elif start == "{" and is_product(scanner, finder):
                line = scanner.line
                yield from finder.rows_in(scanner.value(), line)
            elif start == "{":
                yield from wrapped_rows(scanner, finder)
            elif not (scanner.take("]") or scanner.take("}")):
                yield scanner.line, "not a JSON object"
                scanner.skip_to_line("[{")
    except CutOff as damage:
        yield scanner.line, str(damage)


def object_on(line: str) -> dict[str, Any] | None:
    try:
        value, end = DECODER.raw_decode(line)
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) and not line[end:].strip(", \t\r\n") else None


def line_rows(pieces: Iterator[Line], finder: Finder) -> Iterator[Row]:
    """Each line stands alone, so a bad one costs no other."""
    for piece in pieces:
        number, text = piece
        if is_whole(text) and (value := object_on(text)) is not None:
            yield from finder.rows_in(value, number)
        else:
            line = rest_of_line(piece, pieces)
            yield from document_rows(Scanner(line, number), finder)
            deque(line, maxlen=0)


def json_rows(first: Line, pieces: Iterator[Line], header: Header) -> Iterator[Row]:
    head, start = [first], first[1].strip()
    by_line = object_on(start) is not None
    if not by_line and start[0] == "{" and start[-1] not in "[{" and is_whole(first[1]):
        head += islice(pieces, 1)  # the first line may be the damaged one
        by_line = head[-1][1].rstrip().endswith("}") and object_on(head[-1][1].lstrip()) is not None
    rest, finder = chain(head, pieces), Finder(header)
    return line_rows(rest, finder) if by_line else document_rows(Scanner(rest, first[0]), finder)
