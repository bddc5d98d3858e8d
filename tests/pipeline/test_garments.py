"""What the shipped models make of hard photos, and what they can add to a record."""

from dataclasses import replace
from itertools import cycle, islice

import cv2
import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image, ImageOps

import hangtag
from hangtag import local_photos
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, Region
from hangtag.engines.segmentation.segmenter import ANY_PART
from hangtag.shared.images import decode
from tests.support.helpers import IMAGES, json_lines
from tests.support.helpers import hangtag as command

TILE = 400, 500


def seen_in(image, folder):
    image.save(folder / "photo.jpg", quality=92)
    (record,) = hangtag.run(folder / "photo.jpg")
    return record.garments


@pytest.mark.parametrize(("count", "columns"), [(2, 2), (3, 3), (6, 3), (9, 3), (14, 4)])
@pytest.mark.parametrize("names", [["t-shirt"], ["jeans", "hoodie", "sundress"]], ids="+".join)
def test_each_garment_of_a_mosaic_comes_out_alone(names, count, columns, tmp_path):
    mosaic = Image.new("RGB", (TILE[0] * columns, TILE[1] * -(-count // columns)), "white")
    for number, name in enumerate(placed := list(islice(cycle(names), count))):
        tile = ImageOps.fit(Image.open(IMAGES / f"{name}.jpg"), TILE)
        mosaic.paste(tile, (number % columns * TILE[0], number // columns * TILE[1]))
    found = sorted(
        ((y + height // 2) // TILE[1] * columns + (x + width // 2) // TILE[0], garment.superclass)
        for garment in seen_in(mosaic, tmp_path)
        for x, y, width, height in [garment.box]
    )
    kinds = {"t-shirt": "top", "hoodie": "top", "jeans": "bottom", "sundress": "dress"}
    assert found == list(enumerate(map(kinds.get, placed)))


@pytest.mark.parametrize("name", ["t-shirt", "breton", "sundress", "jeans"])
def test_a_mask_does_not_flood_a_grey_gradient_or_a_shadow(name, engines):
    pixels = decode((IMAGES / f"{name}.jpg").open("rb")).pixels
    size = pixels.shape[1::-1]
    mask = engines.segmenter([pixels])[0][0].mask(*size)
    shadow = cv2.blur(np.roll(mask, (12, 25), (0, 1)).astype(np.float32), (31, 31))
    ground = np.linspace(235, 140, len(pixels))[:, None] * (1 - 0.3 * shadow)
    staged = np.where(mask[..., None], pixels, ground[..., None]).astype(np.uint8)
    found = np.any([one.mask(*size) for one in engines.segmenter([staged])[0]], axis=0)
    assert np.sum(found & (mask > 0)) / np.sum(found | (mask > 0)) > 0.93


def test_of_two_garments_alike_in_size_the_one_at_mid_height_is_for_sale(engines):
    def band(top):
        coverage = np.zeros((100, 100), np.uint8)
        coverage[top : top + 28, 30:70] = 255
        return Region(coverage, WHOLE_PICTURE, ANY_PART)

    tee = engines.classifier.head.prompts[:1].repeat(3, axis=0)
    scores = [score for score, _ in engines.classifier.name(tee, [band(66), band(36)])]
    assert scores[1] > 2 * scores[0]


def test_how_a_garment_is_worn_counts_for_more_in_an_outfit(engines):
    head = engines.classifier.head
    skirt = Region(np.full((9, 9), 255, np.uint8), WHOLE_PICTURE, np.eye(5)[3])

    def lead(*garments):
        tees = head.prompts[:1].repeat(1 + len(garments), axis=0)
        logits = head.logits(tees, head.likeness(tees), garments)[1]
        return logits[head.classes.names.index("mini-skirt")] - logits[0]

    assert lead(skirt, skirt) > lead(skirt) + 2


@pytest.mark.parametrize("name", ["breton", "flannel-shirt", "pleated-skirt", "sundress"])
def test_a_close_up_of_fabric_is_not_named_with_confidence(name, tmp_path):
    photo = Image.open(IMAGES / f"{name}.jpg")
    middle = photo.crop(np.multiply([0.4, 0.5, 0.6, 0.66], photo.size * 2).tolist())
    assert all(garment.confidence < 0.5 for garment in seen_in(middle.resize((600, 600)), tmp_path))


def test_attributes_and_embeddings_come_only_when_asked_for(tmp_path):
    (plain,) = json_lines("run", IMAGES / "jeans.jpg")
    assert not {"attributes", "embedding"} & {*plain["garments"][0], *plain["options"]}

    command("run", IMAGES, "--attributes", "--embeddings", "--out", tmp_path)
    command("results", tmp_path, "--format", "parquet", "--out", tmp_path / "all.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist()
    rows = {row["image_url"].rpartition("/")[2].removesuffix(".jpg"): row for row in table}
    patterns = [rows[name]["pattern"] for name in ("breton", "flannel-shirt", "sundress")]
    assert patterns == ["striped", "checked", "floral"]
    assert [rows[name]["sleeves"] for name in ("t-shirt", "breton", "jeans")] == [
        "short",
        "long",
        None,
    ]
    assert (rows["jeans"]["material"], rows["handbag"]["embedding"]) == ("denim", None)
    tee, breton, jeans = (np.array(rows[n]["embedding"]) for n in ("t-shirt", "breton", "jeans"))
    assert tee @ tee == pytest.approx(1, abs=0.01) and tee @ breton > tee @ jeans


@pytest.mark.parametrize(
    ("name", "title", "settings", "found", "flags", "classified"),
    [
        ("jeans", "Slim jeans", {}, "jeans", [], False),
        ("jeans", "Slim jeans", {"shortcut": None}, "jeans", [], True),
        ("jeans", "Slim jeans", {"attributes": True}, "jeans", [], True),
        ("t-shirt", "T-shirt", {}, "t-shirt", [], True),
        ("t-shirt", "T-shirt", {"shortcut": "broad"}, "t-shirt", [], False),
        ("t-shirt", "Slim jeans", {}, "t-shirt", ["title_disagrees"], True),
        ("jeans", "Fleece hoodie", {}, "jeans", ["title_disagrees"], True),
        ("sundress", "Cargo shorts", {}, "sundress", ["title_disagrees"], True),
        ("handbag", "Fleece hoodie", {}, None, ["title_disagrees"], True),
        ("handbag", "Mini skirt", {}, None, ["title_disagrees"], True),
    ],
)
def test_a_title_stands_in_for_the_classifier_unless_the_photo_contradicts_it(
    engines, monkeypatch, name, title, settings, found, flags, classified
):
    calls = []
    watched = replace(
        engines, classifier=lambda *given: calls.append(1) or engines.classifier(*given)
    )
    monkeypatch.setattr(local_photos, "load_engines", lambda _: watched)
    product = {"image_url": str(IMAGES / f"{name}.jpg"), "title": title}
    (record,) = hangtag.run(product, **{"shortcut": "exact"} | settings)
    first = record.garments[0].subclass if record.garments else None
    assert (first, record.flags, bool(calls)) == (found, flags, classified)
