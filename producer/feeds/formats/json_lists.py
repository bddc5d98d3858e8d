"""Finds the list that holds the products, among all that an API wraps around it."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from hangtag.producer.feeds.columns import simplified
from hangtag.producer.feeds.formats.header import Header, Row

Path = tuple[str, ...]
Candidate = tuple[Path, Any]

# Of REST and GraphQL APIs, search engines and schema.org.
WRAPPERS = frozenset(
    """products items data results product item productlist hits source edges nodes node graph
    itemlistelement records docs entries""".split()
)
PRICED = frozenset(["price", "sale_price", "original_price", "prices", "variants"])
MAX_DEPTH = 12  # GraphQL's collections of edges of nodes take eight levels


class Traits(NamedTuple):
    """What an object's keys show."""

    needed: bool
    titled: bool
    pictured: bool
    priced: bool
    identified: bool
    wrappers: tuple[str, ...]

    @property
    def named(self) -> bool:
        return self.titled or self.pictured


def step(key: str) -> str:
    """Keys that are data, such as SKUs or page numbers, all count as one."""
    return key if key.lstrip("@_").replace("_", "").isalpha() else "*"


@lru_cache(maxsize=1024)
def wraps(path: Path) -> bool:
    return not path or simplified(path[-1]) in WRAPPERS


def as_row(item: Any) -> dict[str, Any] | str:
    if isinstance(item, str):
        return {"image_url": item}
    return item if isinstance(item, dict) else "not a JSON object"


class Finder:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.traits_of_keys = lru_cache(maxsize=1024)(self._traits)

    def _traits(self, keys: tuple[str, ...]) -> Traits:
        sources = self.header.sources(keys)
        mapped = {source.partition(".")[0] for source in sources.values()}
        return Traits(
            needed=self.header.score(keys) > 0,
            titled="title" in sources,
            pictured="image_url" in sources,
            priced=not PRICED.isdisjoint(sources),
            identified="id" in sources,
            wrappers=tuple(key for key in keys if wraps((key,)) and key not in mapped),
        )

    def traits(self, item: Any) -> Traits:
        row = as_row(item)
        return self.traits_of_keys(tuple(row) if isinstance(row, dict) else ())

    def inside(self, value: dict[str, Any], path: Path, depth: int = 0) -> list[Candidate]:
        """The products that an object holds; none if it is one itself."""
        own = self.traits_of_keys(tuple(value))
        if own.named and (not own.wrappers or (own.priced and own.pictured and own.titled)):
            return []
        found = []
        for key in own.wrappers if own.named else value:
            for where, item in self.candidates(value[key], (*path, step(key)), depth + 1):
                inner = self.traits(item)
                if not (own.named or own.priced or own.identified) or key == "products":
                    is_better = True
                elif key in own.wrappers:
                    is_better = inner.named and (inner.priced or inner.pictured > own.pictured)
                else:
                    is_better = inner.titled and inner.pictured and inner.priced
                if is_better:
                    found.append((where, item))
        return found

    def candidates(
        self, value: Any, path: Path, depth: int = 0, listed: bool = False
    ) -> Iterator[Candidate]:
        """Whatever may be a product, with the keys that lead to it."""
        if depth > MAX_DEPTH:
            return
        if isinstance(value, list):
            for item in value:
                yield from self.candidates(item, path, depth + 1, listed=True)
        elif isinstance(value, dict) and (found := self.inside(value, path, depth)):
            yield from found
        elif listed and wraps(path):
            yield path, value
        elif isinstance(value, dict):
            own = self.traits(value)
            if own.named and (listed or own.priced or wraps(path) or path[-1] == "*"):
                yield path, value

    def rank(self, path: Path, item: Any) -> tuple[bool, ...]:
        own = self.traits(item)
        return own.needed, "products" in map(simplified, path), own.priced, wraps(path)

    def choose(self, ranks: dict[Path, tuple[bool, ...]], line: int) -> set[Path] | str:
        """The lists to read, or why that cannot be told."""
        names = {path: ".".join(path) for path in ranks}
        if wanted := self.header.products:
            chosen = {path for path in ranks if fnmatchcase(f"{names[path]}.", f"{wanted}.*")}
            return chosen or f"--map products: it has no list {wanted!r}"
        first, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
        for other in others:
            pair = f"{names[first][:60]!r} and {names[other][:60]!r}"
            fix = "add --map products=NAME, or products=* for all"
            if ranks[other] == ranks[first]:
                return f"both {pair} could hold the products; {fix}"
            if ranks[other][0] and ranks[other][2]:
                self.header.note(line, f"of {pair}, only the first is read; to change that, {fix}")
        # What is no product in the chosen list is counted too: an edge without its node, say.
        return {first, *(path for path in others if path == first[: len(path)])}

    def rows(self, found: Iterable[tuple[int, Path, Any]], line: int) -> Iterator[Row]:
        """`found` is gone through twice."""
        ranks: dict[Path, tuple[bool, ...]] = {}
        for _, path, item in found:
            ranks[path] = max(ranks.get(path, ()), self.rank(path, item))
        if ranks and isinstance(chosen := self.choose(ranks, line), str):
            yield line, chosen
        elif ranks:
            yield from ((number, as_row(item)) for number, path, item in found if path in chosen)

    def rows_in(self, value: Any, line: int) -> Iterable[Row]:
        """Of one whole value: a product, or a page of them."""
        if isinstance(value, dict):
            if (own := self.traits_of_keys(tuple(value))).named and not own.wrappers:
                return ((line, value),)  # nearly every row, so it gets a short way through
            found = self.inside(value, ())
            is_empty_page = not own.named and any(value[key] == [] for key in own.wrappers)
            if not found and not is_empty_page:
                return ((line, value),)
        else:
            found = list(self.candidates(value, (), listed=True))
        return self.rows([(line, *candidate) for candidate in found], line)
