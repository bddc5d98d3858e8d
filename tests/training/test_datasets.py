"""Dataset formats, `hangtag label` and `hangtag evaluate`. Needs the `train` extra."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Garment
from hangtag.shared.taxonomy import STANDARD
from tests.support.helpers import IMAGES, in_process

datasets = pytest.importorskip("hangtag.training.data.datasets")
evaluation = pytest.importorskip("hangtag.training.evaluation.matching")
scores = pytest.importorskip("hangtag.training.evaluation.scores")

VOCABULARY = datasets.Vocabulary(STANDARD)
CORNERS = [[10, 20], [50, 20], [50, 60], [10, 60]]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


PHOTO = Image.new("RGB", (100, 80), "white")
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
    "categories": [{"id": 7, "name": "Cargo Pants"}, {"id": 9, "name": "never used"}],
    "annotations": [
        {
            "id": 1,
            "image_id": 1,
            "category_id": 7,
            "bbox": [10, 20, 40, 40],
            "segmentation": [np.ravel(CORNERS).tolist()],
        }
    ],
}
YOLO = "0 " + " ".join(map(str, np.divide(CORNERS, PHOTO.size).ravel()))
LABELME = {
    "imagePath": "..\\photos\\a.jpg",
    "imageWidth": 100,
    "imageHeight": 80,
    "shapes": [{"label": "cargo_trousers", "shape_type": "polygon", "points": CORNERS}],
}
NAMES = "names: [CARGO TROUSERS]"
MASK = Image.fromarray(np.pad(np.ones((41, 41), np.uint8), ((20, 19), (10, 49))))
LAYOUTS = {
    "coco": {"annotations.json": COCO, "images/a.jpg": PHOTO},
    "coco in splits": {"train/_a.coco.json": COCO, "train/a.jpg": PHOTO, "valid/_a.coco.json": "?"},
    "coco's own": {"annotations/instances_train2017.json": COCO, "train2017/a.jpg": PHOTO},
    "yolo": {"data.yaml": NAMES, "images/train/a.jpg": PHOTO, "labels/train/a.txt": YOLO},
    "yolo in splits": {"data.yaml": NAMES, "train/images/a.jpg": PHOTO, "train/labels/a.txt": YOLO},
    "labelme": {"a.json": LABELME, "a.jpg": PHOTO},
    "table": {
        "labels.csv": "\ufeffImage;Split;Mask;Subclass\n;;;\n"
        "a.jpg;Train;a.png;Cargo trousers\nb;dev;;",
        "a.jpg": PHOTO,
        "a.png": MASK,
    },
}


def laid_out(files, folder):
    for name, content in files.items():
        write(folder / name, content)
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_reads_alike(layout, tmp_path):
    (photo,) = datasets.read_dataset(laid_out(LAYOUTS[layout], tmp_path), VOCABULARY)
    (mark,) = photo.marks
    assert (mark.label.superclasses, mark.label.subclasses) == (("bottom",), ("cargo-trousers",))
    assert photo.outlined and np.count_nonzero(mark.mask() != np.asarray(MASK)) < 90


def test_boxes_are_not_taken_for_outlines(tmp_path):
    files = LAYOUTS["yolo"] | {"labels/train/a.txt": "0 0.3 0.5 0.4 0.5"}
    (photo,) = datasets.read_dataset(laid_out(files, tmp_path), VOCABULARY)
    assert not photo.outlined and photo.marks[0].mask().mean() == pytest.approx(0.2, abs=0.02)


def test_an_unknown_class_is_named_and_can_be_renamed(tmp_path):
    laid_out({"Zq 1/a.jpg": PHOTO, "Shoes/b.jpg": PHOTO, "Shoes/broken.jpg": "?"}, tmp_path)
    with pytest.raises(HangtagError, match="--rename 'Zq 1=NAME'"):
        datasets.read_dataset(tmp_path, VOCABULARY)
    photos = datasets.read_dataset(tmp_path, datasets.Vocabulary(STANDARD, {"zq-1": "polo|henley"}))
    assert [photo.product.name for photo in photos] == ["none", "polo|henley"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": "{"}, "cannot read"),
        ({"a.json": COCO, "b.json": COCO}, "several COCO files"),
        ({"a.json": COCO}, "no readable photos"),
        ({"labels.csv": "photo\na.jpg"}, "no column 'image'"),
        ({"data.yaml": "names: ["}, "cannot read"),
    ],
)
def test_a_bad_dataset_gets_a_clear_error(files, message, tmp_path):
    with pytest.raises(HangtagError, match=message):
        datasets.read_dataset(laid_out(files, tmp_path), VOCABULARY)


def test_label_keeps_the_confident_and_lists_the_rest(tmp_path):
    (loose := tmp_path / "loose").mkdir()
    shutil.copy(IMAGES / "flannel-shirt.jpg", loose)
    write(loose / "blank.png", PHOTO)
    in_process("label", loose, "--out", out := tmp_path / "out", "--format", "yolo")
    (kept,) = datasets.read_dataset(out, VOCABULARY)
    assert [mark.label.name for mark in kept.marks] == ["casual-shirt"]
    (row,) = csv.DictReader((out / "review.csv").read_text("utf-8-sig").splitlines())
    assert row["image"].endswith("blank.png") and row["reason"]
    with pytest.raises(HangtagError, match="not empty"):
        in_process("label", loose, "--out", out)


def test_the_models_agree_with_their_own_labels_and_not_with_wrong_ones(outlined, tmp_path, capsys):
    in_process("evaluate", outlined, "--out", tmp_path)
    found = json.loads(capsys.readouterr().out)
    assert found["superclass"]["hierarchical"]["f1"] == found["box_map_50"] == 1
    assert found["mask_iou"] > 0.95 and found["photos"] == 6
    for name in ("confusion-zone", "confusion-superclass", "confusion-subclass", "worst"):
        assert min(Image.open(tmp_path / f"{name}.png").size) > 300

    # The skirt too, as whether it is taken for a mini or a midi depends on the CPU.
    wrong = ["jeans=shorts", "dress=coat", "midi-skirt=maxi-skirt"]
    in_process("evaluate", outlined, *(f"--rename={one}" for one in wrong))
    found = json.loads(capsys.readouterr().out)
    recalls = [found[level]["flat"]["recall"] for level in ("zone", "superclass", "subclass")]
    assert recalls == [0.833, 0.75, 0.4] and found["box_map_50"] < 1


def test_each_photo_is_scored_in_one_fold(wardrobe, capsys):
    in_process("evaluate", wardrobe, "--folds", 2)
    found = json.loads(capsys.readouterr().out)
    assert [fold["photos"] for fold in found["folds"]] == [3, 3] and found["photos"] == 6


def test_scores_by_hand():
    def case(truth, said, flat=None, confidence=0.9):
        blank = dict.fromkeys(("zone", "superclass", "alternatives", "box", "colors", "complexity"))
        garment = said and Garment(subclass=said, confidence=confidence, **blank)
        return evaluation.Case(None, VOCABULARY.find(truth), garment, flat or said or "missed")

    cases = [
        case("polo|henley", "henley"),
        case("polo|henley", "polo", flat="sweater"),
        case("jeans", "polo", confidence=0.4),
        case("jeans", None),
    ]
    ours, flat = (
        scores.naming(scores.pairs(cases, "subclass", STANDARD, x)) for x in (False, True)
    )
    assert ours["classes"]["polo|henley"] == {
        "precision": 0.667,
        "recall": 1,
        "f1": 0.8,
        "count": 2,
    }
    assert (ours["recall"], ours["f1"], flat["recall"]) == (0.5, 0.4, 0.25)
    assert scores.calibration(cases) == [
        {"confidence": 0.4, "right": 0, "count": 1},
        {"confidence": 0.9, "right": 1, "count": 2},
    ]
