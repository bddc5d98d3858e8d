import numpy as np
import pytest

from hangtag.engines.classification.classes import Classes
from hangtag.pipeline.garments import Detection
from hangtag.pipeline.titles import reconcile, title_category
from hangtag.shared.records import Product
from hangtag.shared.taxonomy import STANDARD, Taxonomy

CLASSES = Classes(STANDARD)


def reconciled(found, classes, **text):
    product = Product(id="", image_url="", **text)
    return reconcile(title_category(product, classes.taxonomy), product.category, found, classes)


def detection(probabilities, classes=CLASSES):
    return Detection(
        np.array([probabilities.get(name, 0) for name in classes.names]), (0, 0, 1, 1), None, None
    )


OUTFIT = [
    detection({"polo": 0.8, "t-shirt": 0.2}),
    detection({"mini-skirt": 0.9, "midi-skirt": 0.1}),
]


@pytest.mark.parametrize(
    ("found", "text", "names", "flags"),
    [
        (OUTFIT, {}, ["polo", "mini-skirt"], []),
        (OUTFIT, {"title": "Pleated midi skirt"}, ["midi-skirt", "polo"], []),
        (OUTFIT, {"title": "T-shirt"}, ["polo", "mini-skirt"], []),
        (OUTFIT, {"title": "ANNA", "category": "Skirts"}, ["mini-skirt", "polo"], []),
        (OUTFIT, {"title": "Polo", "category": "Dresses"}, ["polo", "mini-skirt"], ["category"]),
        (OUTFIT, {"title": "Evening gown"}, ["polo", "mini-skirt"], ["title"]),
        (OUTFIT, {"title": "Leather belt"}, ["polo", "mini-skirt"], ["title"]),
        ([], {"title": "Leather belt"}, [], []),
        ([], {"title": "Jeans"}, [], ["title"]),
    ],
)
def test_the_text_picks_refines_or_flags(found, text, names, flags):
    garments, raised = reconciled(found, CLASSES, **text)
    assert [CLASSES.ranked(garment.probabilities)[0][0] for garment in garments] == names
    assert raised == [f"{flag}_disagrees" for flag in flags]


@pytest.mark.parametrize(
    ("title", "name"),
    [("Silk Kimono Top", "kimono"), ("Polo", "polo"), ("Jeans", "tee"), ("Evening gown", "tee")],
)
def test_titles_speak_a_taxonomy_of_the_users_own(title, name):
    own = Classes(Taxonomy({"upper": {"casual": ["tee", "polo"], "robe": ["kimono"]}}))
    found = [detection({"tee": 0.6, "polo": 0.2, "kimono": 0.2}, own)]
    (garment,), flags = reconciled(found, own, title=title)
    assert (own.ranked(garment.probabilities)[0][0], flags) == (name, [])
