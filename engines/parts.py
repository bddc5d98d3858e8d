"""The networks' input sizes, and what the segmenter's output channels mean."""

from enum import IntEnum

SEGMENTER_SIDE = 224
TOWER_SIDE = 160
TOWER_GRID = 10  # patches a side
TOWER_REGIONS = 16  # the whole view, then garments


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
