"""What a dataset's class names mean in a taxonomy."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from hangtag.engines.segmentation.labels import WORN_AS, WORN_IN_ZONE, PartLabel, worn_as
from hangtag.shared.errors import HangtagError
from hangtag.shared.taxonomy import OTHER, RESERVED, Taxonomy
from hangtag.text.lexicon import lexicon
from hangtag.text.words import words_of

BODY = {"skin": (PartLabel.SKIN,), "hair": (PartLabel.HAIR,), OTHER: (PartLabel.BACKGROUND,)}
# Worn otherwise than the rest of their superclass.
EXCEPTIONS = {"cardigan": (PartLabel.OUTER,), "waistcoat": (PartLabel.TOP, PartLabel.OUTER)}


@dataclass(frozen=True)
class Label:
    """Any of its names is right. A superclass alone leaves the subclass open."""

    superclasses: tuple[str, ...]
    subclasses: tuple[str, ...]
    parts: tuple[PartLabel, ...]  # how it may be worn

    @property
    def name(self) -> str:
        return "|".join(self.subclasses or self.superclasses)

    @property
    def is_garment(self) -> bool:
        return max(self.parts) >= PartLabel.TOP

    @property
    def lower(self) -> bool:
        return self.parts[0] in WORN_IN_ZONE["lower"]


def key_of(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.strip().casefold())


class Vocabulary:
    """Knows the taxonomy's names in any case or spacing, and the nouns that titles use."""

    def __init__(self, taxonomy: Taxonomy, renames: Mapping[str, str] = {}) -> None:
        self.taxonomy = taxonomy
        self.renames = {key_of(name): new for name, new in renames.items()}
        self.known = {key_of(n): n for n in (*taxonomy.classes, *taxonomy.zone_of, *RESERVED)}
        self.find = cache(self._find)

    def _name(self, text: str) -> str | None:
        if known := self.known.get(key := key_of(text)) or self.known.get(key.removesuffix("s")):
            return known
        said = lexicon().category(words_of(text))
        names = (None if said.broad else said.subclass, said.superclass)
        return next((name for name in names if name in self.known), None)

    def _find(self, text: str, broad: bool = False) -> Label | None:
        """With `broad`, a name that is both a superclass and a subclass is the superclass."""
        names = [self._name(one) for one in self.renames.get(key_of(text), text).split("|")]
        superclasses, subclasses = [], []
        parts: list[PartLabel] = []
        for name in names:
            if name is None:
                return None
            superclass = self.taxonomy.superclass_of.get(name, name)
            superclasses.append(superclass)
            if name in self.taxonomy.superclass_of and not (broad and name == superclass):
                subclasses.append(name)
            usual = worn_as(superclass, self.taxonomy.zone_of.get(superclass, ""))
            parts += (
                BODY.get(name)
                or EXCEPTIONS.get(name)
                or usual[: 1 if superclass in WORN_AS else None]
            )
        return Label(
            tuple(dict.fromkeys(superclasses)),
            tuple(subclasses) if len(subclasses) == len(names) else (),
            tuple(dict.fromkeys(parts)),
        )

    def labels(self, names: Iterable[str], source: object) -> list[Label]:
        found = [(name, self.find(name)) for name in names]
        if unknown := sorted({name for name, label in found if not label}):
            raise HangtagError(
                f"{source} has classes that are not in the taxonomy: {', '.join(unknown)}. "
                f"Say what each is with --rename '{unknown[0]}=NAME', or =none for no garment"
            )
        return [label for _, label in found if label]
