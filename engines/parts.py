"""The networks' input sizes, and what the segmenter's output channels mean."""

from enum import IntEnum

SEGMENTER_SIDE = 224
TOWER_GRID, TOWER_PATCH = 10, 16  # patches a side, and pixels a side of each
TOWER_SIDE = TOWER_GRID * TOWER_PATCH
TOWER_REGIONS = 8  # the whole view of a figure, then its garments
TOWER_WIDTH = 768
DETECTOR_SIDE, DETECTIONS, MASK_SIDE = 256, 15, 28


class Part(IntEnum):
    """Garments are told apart by how they are worn; the classifier names them."""

    BACKGROUND = 0  # shoes, bags and other accessories too
    SKIN = 1
    HAIR = 2
    TOP = 3
    OUTER = 4
    BOTTOM = 5
    SKIRT = 6
    WHOLE = 7


GARMENT_PARTS = (Part.TOP, Part.OUTER, Part.BOTTOM, Part.SKIRT, Part.WHOLE)
SEAM = len(Part)  # one more channel: where one garment ends and another begins

# The ways each superclass can be worn, the usual one first.
WORN_AS: dict[str, tuple[Part, ...]] = {
    "top": (Part.TOP,),
    "shirt": (Part.TOP,),
    "knitwear": (Part.TOP, Part.OUTER),
    "outerwear": (Part.OUTER,),
    "suit": (Part.OUTER,),
    "bottom": (Part.BOTTOM,),
    "skirt": (Part.SKIRT,),
    "dress": (Part.WHOLE,),
    "jumpsuit": (Part.WHOLE,),
}
# Further ways, for some subclasses.
ALSO_WORN_AS = {
    **dict.fromkeys(("kurta", "tunic", "bodysuit"), Part.WHOLE),
    **dict.fromkeys(("hoodie", "casual-shirt"), Part.OUTER),
    "waistcoat": Part.TOP,
}
WORN_IN_ZONE = {
    "upper": (Part.TOP, Part.OUTER),
    "lower": (Part.BOTTOM, Part.SKIRT),
    "whole": (Part.WHOLE,),
}


def worn_as(superclass: str, zone: str) -> tuple[Part, ...]:
    """A superclass of a user's own goes by its zone, and a zone of their own is worn any way."""
    return WORN_AS.get(superclass) or WORN_IN_ZONE.get(zone, GARMENT_PARTS)
