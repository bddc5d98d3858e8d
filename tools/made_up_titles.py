"""Made-up, model-labelled pairs of short titles, as clothes shops write them.

The public pairs are long and noisy, so alone they teach that a word or two may differ.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

from hangtag.text.word_kinds import COLOR_OF, WORDS

NOUNS = "Jacket Pants Hoodie Shorts Vest Dress Shirt T-Shirt Jeans Coat Gloves Boots Skirt Bag Hat"
SYLLABLES = "ka ro mi ten al vor su ne dra li om ber ti qua zen lo ar is ven to"
STYLES = (
    "{brand} {name} - {gender}",
    "{gender} {brand} {name}",
    "{brand} {gender} {name}",
    "{name} - {gender}",
    "{name}",
    "{brand} {name}",
    "{brand} {name} - {color}",
    "{brand} {name} in {color}",
    "{gender} {name} / {color}",
    "{brand} {name} - {gender} - 2026",
    "{brand} {name} | {shop}",
    "{brand} {name} {code}",
)
DIFFERING = "line name name variant variant description noun color".split()
DESCRIPTIONS = sorted(WORDS["descriptive"])
COLORS = sorted(set(COLOR_OF.values()))


class Model(NamedTuple):
    line: str
    name: str
    variant: str
    description: str
    material: str
    noun: str
    color: str
    code: str


class Pair(NamedTuple):
    brand: str
    mine: str
    theirs: str
    same: bool


def pairs(count: int, seed: int = 0) -> Iterator[Pair]:
    dice = random.Random(seed)

    def word() -> str:
        return "".join(dice.choices(SYLLABLES.split(), k=3)).title()

    def variant() -> str:
        initials = "".join(dice.choices("BCFGHLMRSVX", k=2))
        return dice.choice([initials, initials, str(dice.randint(2, 40)), dice.choice(lines)])

    def model() -> Model:
        return Model(
            " ".join(dice.sample(names, dice.choice([0, 0, 0, 1, 2, 3]))),
            " ".join(dice.sample(names, dice.choice([0, 1, 1, 1, 1, 2]))),
            variant() * (dice.random() < 0.5),
            " ".join(dice.sample(DESCRIPTIONS, dice.choice([0, 0, 1, 1, 1, 2]))),
            " ".join(dice.sample(DESCRIPTIONS, dice.choice([0, 0, 0, 1, 3, 5]))),
            dice.choice(NOUNS.split()),
            dice.choice(COLORS),
            str(dice.randint(100_000, 999_999)),
        )

    def title(one: Model, style: str, brand: str, gender: str) -> str:
        name = " ".join(filter(None, one[:6]))
        known = {"brand": brand, "gender": gender, "shop": dice.choice(shops)}
        return style.format(name=name, color=one.color, code=one.code, **known)

    names, lines, brands, shops = ([word() for _ in range(n)] for n in (600, 30, 40, 5))
    for _ in range(count):
        ours = theirs = model()
        styles = dice.choices(STYLES, k=2)
        if same := dice.random() < 0.4:
            # One shop adds a material or leaves out the noun. Without a name, either would count.
            if ours.name and (dice.random() < 0.25):
                fewer = " ".join(ours.description.split()[1:])
                change = {"description": fewer} if fewer or ours.variant else {"noun": ""}
                theirs = ours._replace(**change)
        else:
            fields = dice.sample(DIFFERING, dice.choice([1, 1, 1, 2, 3, 4]))
            if "color" in fields[:1]:
                styles = dice.choices([style for style in STYLES if "color" in style], k=2)
            while getattr(theirs, fields[0]) == getattr(ours, fields[0]):
                other = model()._asdict()
                theirs = ours._replace(**{name: other[name] for name in [*fields, "code"]})
            if dice.random() < 0.15:  # a bundle
                theirs = ours._replace(noun=f"{ours.noun} + {' '.join(model()[1:6])}")
        known = dice.choice(brands), dice.choice(["Men's", "Women's", "Kids'", "Unisex"])
        yield Pair(known[0], title(ours, styles[0], *known), title(theirs, styles[1], *known), same)
