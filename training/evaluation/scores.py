"""Sums up an evaluation. docs/training.md defines each figure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import supervision as sv
from pycocotools import mask as run_lengths
from sklearn.metrics import precision_recall_fscore_support
from supervision.metrics import MeanAveragePrecision

from hangtag.shared.taxonomy import Taxonomy
from hangtag.training.evaluation.matching import Case, Outcome

LEVELS = ("zone", "superclass", "subclass")
CONFIDENCE_EDGES = (0, 0.5, 0.7, 0.85, 0.95, 1.001)  # narrower where most answers are
FEWEST_EXAMPLES = 10  # of a class, for it to count in a mean


def mean(values: Iterable[float]) -> float | None:
    return round(float(np.mean(listed)), 3) if (listed := list(values)) else None


def lifted(name: str, level: str, taxonomy: Taxonomy) -> str:
    """A subclass's name at `level`."""
    superclass = taxonomy.superclass_of.get(name, name)
    zone = taxonomy.zone_of.get(superclass, superclass)
    return dict(zip(LEVELS, (zone, superclass, name), strict=True))[level]


def accepted(case: Case, level: str, taxonomy: Taxonomy) -> Sequence[str]:
    if level == "zone":
        return [taxonomy.zone_of.get(name, name) for name in case.label.superclasses]
    return case.label.subclasses if level == "subclass" else case.label.superclasses


def said(case: Case, level: str, taxonomy: Taxonomy, flat: bool = False) -> str:
    subclass = case.garment.subclass if case.garment and not flat else None
    return lifted(subclass or case.flat, level, taxonomy)


def pairs(
    cases: Sequence[Case], level: str, taxonomy: Taxonomy, flat: bool = False
) -> list[tuple[str, str]]:
    """The true and the given name of each case that has a label at this level."""
    known = [
        (names, said(case, level, taxonomy, flat))
        for case in cases
        if (names := accepted(case, level, taxonomy))
    ]
    if level != "subclass":
        return [(name if name in names else names[0], name) for names, name in known]
    # A label such as "sweatshirt|hoodie" is a class, and a wrong answer counts against its own.
    commonest_last = Counter(names for names, _ in known).most_common()[::-1]
    class_of = {name: "|".join(names) for names, _ in commonest_last for name in names}
    return [
        ("|".join(names), "|".join(names) if name in names else class_of.get(name, name))
        for names, name in known
    ]


def naming(truth_and_given: list[tuple[str, str]]) -> dict[str, Any]:
    truth, given = zip(*truth_and_given, strict=True)
    names = sorted(set(truth))
    *figures, counts = precision_recall_fscore_support(
        truth, given, labels=names, average=None, zero_division=0
    )
    counted = counts >= (FEWEST_EXAMPLES if counts.max() >= FEWEST_EXAMPLES else 1)
    by_name = dict(zip(("precision", "recall", "f1"), figures, strict=True))
    return {key: mean(values[counted]) for key, values in by_name.items()} | {
        "classes": {
            name: {key: mean([values[n]]) for key, values in by_name.items()}
            | {"count": int(counts[n])}
            for n, name in enumerate(names)
        }
    }


def box_precision(outcomes: Sequence[Outcome], taxonomy: Taxonomy) -> dict[str, float | None]:
    """COCO's mean average precision by superclass, on the photos whose every garment is marked."""
    numbers = list(taxonomy.zone_of)

    def boxes(rows: list[tuple[Any, str, float]]) -> sv.Detections:
        if not rows:
            return sv.Detections.empty()
        places, names, confidences = zip(*rows, strict=True)
        corners = sv.xywh_to_xyxy(np.array(places, float))
        return sv.Detections(
            corners, None, np.array(confidences), np.array(list(map(numbers.index, names)))
        )

    whole = [one for one in outcomes if not one.photo.product]
    truths = [
        boxes(
            [
                (run_lengths.toBbox(mark.encoded), name, 1)
                for mark in one.photo.garments
                for name in mark.label.superclasses[:1]
            ]
        )
        for one in whole
    ]
    if not any(map(len, truths)):
        return {}
    found = [
        boxes([(g.box, g.superclass, g.confidence or 0) for g in one.garments]) for one in whole
    ]
    result = MeanAveragePrecision().update(found, truths).compute()
    return {"box_map": mean([result.map50_95]), "box_map_50": mean([result.map50])}


def calibration(cases: Sequence[Case]) -> list[dict[str, Any]]:
    """How often the subclass is right, by band of confidence."""
    answers = [
        (case.garment.confidence or 0, case.garment.subclass in case.label.subclasses)
        for case in cases
        if case.garment and case.label.subclasses
    ]
    bands = np.digitize([confidence for confidence, _ in answers], CONFIDENCE_EDGES)
    rows = []
    for band in np.unique(bands):
        confidences, hits = np.array(answers)[bands == band].T
        rows.append({"confidence": mean(confidences), "right": mean(hits), "count": len(hits)})
    return rows


def scores(outcomes: Sequence[Outcome], taxonomy: Taxonomy) -> dict[str, Any]:
    cases = [case for outcome in outcomes for case in outcome.cases]
    outlined = [(case.overlap, case.skin) for case in cases if case.overlap is not None]
    figures = {
        "photos": len(outcomes),
        **{
            level: {
                "hierarchical": naming(found),
                "flat": naming(pairs(cases, level, taxonomy, True)),
            }
            for level in LEVELS
            if (found := pairs(cases, level, taxonomy))
        },
        "mask_iou": mean(overlap for overlap, _ in outlined),
        "mask_iou_by_skin": {
            tone: {"iou": mean(some), "count": len(some)}
            for tone in ("darker", "lighter")
            if (some := [overlap for overlap, skin in outlined if skin == tone])
        },
        "mask_precision": mean(real for outcome in outcomes for real in outcome.real),
        "skin_hair_leak": mean(share for outcome in outcomes for share in outcome.on_body),
        **box_precision(outcomes, taxonomy),
        "color_accuracy": mean(
            bool(case.garment) and case.garment.colors[0].family == case.photo.color  # type: ignore[union-attr]
            for case in cases
            if case.photo.product and case.photo.color
        ),
        "calibration": calibration(cases),
    }
    return {name: value for name, value in figures.items() if value not in (None, {}, [])}
