"""The names of garments: zones hold superclasses, which hold subclasses."""

import re
from collections import Counter
from functools import cached_property
from importlib.resources import files

import msgspec

from hangtag.shared.errors import HangtagError

OTHER = "none"  # not a garment
RESERVED = (OTHER, "skin", "hair")
NAME = re.compile(r"[^\W_]+(?:[- '][^\W_]+)*")
MAX_SUBCLASSES = 1000  # tables of classes against classes grow with its square
# A superclass lists its subclasses, or maps each to phrases that describe it.
Tree = dict[str, dict[str, list[str] | dict[str, list[str]]]]


class Taxonomy:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.zone_of = {name: zone for zone, group in tree.items() for name in group}
        self.members = {name: held for group in tree.values() for name, held in group.items()}
        self.superclass_of = {name: kind for kind, held in self.members.items() for name in held}

    @classmethod
    def parse(cls, content: bytes, source: object) -> Taxonomy:
        try:
            taxonomy = cls(msgspec.json.decode(content.decode("utf-8-sig"), type=Tree))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise HangtagError(f"{source} is not a taxonomy: {error}") from None
        if problem := taxonomy.problem():
            raise HangtagError(f"{source}: {problem}")
        return taxonomy

    def problem(self) -> str | None:
        superclasses = [name for group in self.tree.values() for name in group]
        subclasses = [name for held in self.members.values() for name in held]
        for name, held in (*self.tree.items(), *self.members.items()):
            if not held:
                return f"{name!r} is empty"
        if not 0 < len(subclasses) <= MAX_SUBCLASSES:
            return f"it needs from 1 to {MAX_SUBCLASSES:,} subclasses"
        for names in (list(self.tree), superclasses, subclasses):
            for name, count in Counter(names).items():
                if count > 1:
                    return f"{name!r} is listed twice"
                if name in RESERVED or not NAME.fullmatch(name):
                    return f"{name!r} cannot be a name; use letters, digits, spaces and hyphens"
        return None

    def written(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.tree)) + b"\n"

    def phrases(self, subclass: str) -> list[str]:
        held = self.members[self.superclass_of[subclass]]
        return held[subclass] if isinstance(held, dict) else []

    @cached_property
    def classes(self) -> list[str]:
        """What a classifier chooses among, in the order of its probabilities."""
        return [*self.superclass_of, OTHER]


STANDARD_FILE = files("hangtag.shared").joinpath("taxonomy.json")
STANDARD = Taxonomy(msgspec.json.decode(STANDARD_FILE.read_bytes()))
ZONE_OF, SUPERCLASS_OF = STANDARD.zone_of, STANDARD.superclass_of
