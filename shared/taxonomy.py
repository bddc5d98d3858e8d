"""The names of garments: zones hold superclasses, which hold subclasses."""

import json
from importlib.resources import files

_TREE: dict[str, dict[str, list[str]]] = json.loads(
    files("hangtag.shared").joinpath("taxonomy.json").read_bytes()
)

ZONE_OF = {superclass: zone for zone, group in _TREE.items() for superclass in group}
SUPERCLASS_OF = {
    subclass: superclass
    for group in _TREE.values()
    for superclass, subclasses in group.items()
    for subclass in subclasses
}
