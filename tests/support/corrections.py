"""Stored products to correct, and short ways to do so."""

import numpy as np
from msgspec.structs import replace

import hangtag
from hangtag.market.catalogue import Catalogue
from hangtag.shared.records import Attribute, Color
from tests.support.locations import record

(POLO,) = record().garments
POLO = replace(POLO, attributes={"sleeves": Attribute("short", 0.9)})
JEANS = replace(
    POLO,
    zone="lower",
    superclass="bottom",
    subclass="jeans",
    box=(0, 10, 9, 20),
    colors=[Color("denim", "blue", "#3c5070", 1.0)],
    attributes=None,
)


def wearing(id, *garments, **fields):
    return replace(record(id, **fields), garments=list(garments))


def correct(location, id, **said):
    return hangtag.correct(location, {"id": id} | said)


def shown(location, **filters):
    """Each product's category, colour and flags."""

    def summary(one):
        first = one.garments[0] if one.garments else None
        color = first.colors[0].name if first and first.colors else None
        return first and (first.subclass or first.superclass), color, *one.flags

    return {one.id: summary(one) for one in hangtag.results(location, **filters)}


def opened(location):
    """With the newest position of each id."""
    catalogue = Catalogue.open(str(location))
    ids = catalogue.take(np.arange(len(catalogue)), ["id"])["id"].to_pylist()
    return catalogue, {id: position for position, id in enumerate(ids)}
