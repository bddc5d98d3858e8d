"""Training on the corrections of a results location. Needs the `train` extra."""

import pytest
from PIL import Image, ImageOps

import hangtag
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.shared.taxonomy import STANDARD
from tests.support.corrections import correct
from tests.support.helpers import IMAGES, in_process
from tests.support.locations import record, store

pytest.importorskip("torch")
labels = pytest.importorskip("hangtag.training.data.labels")
reviewed = pytest.importorskip("hangtag.training.data.reviewed")


def test_the_classifier_learns_corrections_and_says_how_it_does_on_others(tmp_path, capsys):
    skirt = Image.open(IMAGES / "pleated-skirt.jpg")
    orders = [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1), (1, 2, 0)]
    for number, order in enumerate(orders):
        Image.merge("RGB", [skirt.split()[n] for n in order]).save(tmp_path / f"{number}.jpg")
    ImageOps.grayscale(skirt).save(tmp_path / "5.jpg")
    rows = [{"id": f"{n}", "image_url": str(tmp_path / f"{n}.jpg")} for n in range(6)]
    rows.append({"id": "jeans", "image_url": str(IMAGES / "jeans.jpg")})
    hangtag.run(rows, out=(location := tmp_path / "results"), book="starter")
    said = ["maxi-skirt"] * 6 + ["jeans"]
    hangtag.correct(location, [r | {"category": c} for r, c in zip(rows, said, strict=True)])

    in_process("train", "classifier", location, "--out", tmp_path / "new")
    counts = [line.split()[-3:] for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[:2] for row in counts] == [["7", "1"], ["6", "0"], ["1", "1"]]
    assert int(counts[1][2]) >= 2 and counts[2][2] == "1"
    (made,) = hangtag.run(IMAGES / "pleated-skirt.jpg", models=tmp_path / "new", book="starter")
    assert made.garments[0].subclass == "maxi-skirt"


def test_photos_are_fetched_once_and_copies_share_a_fold(tmp_path, shop):
    def read():
        settings = Settings.load(cache=str(tmp_path / "cache"), allow_hosts="127.0.0.1")
        return reviewed.read_reviewed(str(tmp_path), labels.Vocabulary(STANDARD), settings)

    names = {"a": "jeans.jpg", "b": "jeans.jpg", "c": "handbag.jpg", "d": "404"}
    store(tmp_path, *(record(id, image_url=f"{shop.url}/{name}") for id, name in names.items()))
    with pytest.raises(HangtagError, match="no corrected category"):
        read()
    for id, category in zip(names, ("jeans", "bottom", "other", "coat"), strict=True):
        correct(tmp_path, id, category=category)
    a, b, c = read()
    assert [one.product.name for one in (a, b, c)] == ["jeans", "bottom", "none"]
    assert a.group == b.group != c.group
    assert a.image.read_bytes() == (IMAGES / "jeans.jpg").read_bytes()
