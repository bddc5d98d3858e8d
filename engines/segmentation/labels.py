"""What the segmenter's output channels mean."""

from enum import IntEnum


class PartLabel(IntEnum):
    """Garments are told apart by how they are worn; the classifier names them."""

    BACKGROUND = 0  # shoes, bags and other accessories too
    SKIN = 1
    HAIR = 2
    TOP = 3
    OUTER = 4
    BOTTOM = 5
    SKIRT = 6
    WHOLE = 7


GARMENT_PARTS = (PartLabel.TOP, PartLabel.OUTER, PartLabel.BOTTOM, PartLabel.SKIRT, PartLabel.WHOLE)
SEAM = len(PartLabel)  # one more channel: where one garment ends and another begins

# The ways each superclass can be worn, the usual one first.
WORN_AS: dict[str, tuple[PartLabel, ...]] = {
    "top": (PartLabel.TOP,),
    "shirt": (PartLabel.TOP,),
    "knitwear": (PartLabel.TOP, PartLabel.OUTER),
    "outerwear": (PartLabel.OUTER,),
    "suit": (PartLabel.OUTER,),
    "bottom": (PartLabel.BOTTOM,),
    "skirt": (PartLabel.SKIRT,),
    "dress": (PartLabel.WHOLE,),
    "jumpsuit": (PartLabel.WHOLE,),
}
# Further ways, for some subclasses.
ALSO_WORN_AS = {
    **dict.fromkeys(("kurta", "tunic", "bodysuit"), PartLabel.WHOLE),
    **dict.fromkeys(("hoodie", "casual-shirt"), PartLabel.OUTER),
    "waistcoat": PartLabel.TOP,
}
WORN_IN_ZONE = {
    "upper": (PartLabel.TOP, PartLabel.OUTER),
    "lower": (PartLabel.BOTTOM, PartLabel.SKIRT),
    "whole": (PartLabel.WHOLE,),
}


def worn_as(superclass: str, zone: str) -> tuple[PartLabel, ...]:
    """A superclass of a user's own goes by its zone, and a zone of their own is worn any way."""
    return WORN_AS.get(superclass) or WORN_IN_ZONE.get(zone, GARMENT_PARTS)
