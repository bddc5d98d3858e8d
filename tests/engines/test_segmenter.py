"""How the network's output becomes garments, on outputs drawn by the tests."""

import cv2
import numpy as np
import pytest

from hangtag.engines.segmentation.instances import Maps, garments_of
from hangtag.engines.segmentation.labels import GARMENT_PARTS, SEAM, PartLabel
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, resized
from hangtag.shared.images import decode
from tests.support.helpers import IMAGES


def garments(*patches, seams=()):
    """Each patch is a part and its rows and columns. Gives each garment's part and mask."""
    logits = np.zeros((SEAM + 1, 56, 56), np.float32)
    logits[PartLabel.BACKGROUND], logits[SEAM] = 9, -9
    for part, where in patches:
        logits[:SEAM][(slice(None), *where)] = 0
        logits[part][where] = 9
    for where in seams:
        logits[SEAM][where] = 9
    maps = Maps.of(np.stack([cv2.resize(plane, (112, 112)) for plane in logits]))
    regions = [one for figure in maps.figures() for one in garments_of(maps, figure, WHOLE_PICTURE)]
    return [(GARMENT_PARTS[region.parts.argmax()], region.mask(56, 56)) for region in regions]


def test_skin_and_hair_are_left_out():
    ((part, mask),) = garments(
        (PartLabel.TOP, np.s_[10:40, 10:40]),
        (PartLabel.SKIN, np.s_[10:20, 20:30]),
        (PartLabel.HAIR, np.s_[10:25, 10:15]),
    )
    assert part == PartLabel.TOP
    assert not mask[11:19, 21:29].any()
    assert not mask[11:24, 11:14].any()
    assert mask[26:39, 11:39].all()


def test_a_seam_separates_garments_and_its_absence_joins_them():
    outfit = (PartLabel.TOP, np.s_[5:25, 15:40]), (PartLabel.SKIRT, np.s_[25:50, 15:40])
    assert [part for part, _ in garments(*outfit, seams=[np.s_[23:27]])] == [
        PartLabel.SKIRT,
        PartLabel.TOP,
    ]
    assert len(garments(*outfit)) == 1


def test_an_open_jacket_is_one_garment():
    found = garments(
        (PartLabel.OUTER, np.s_[5:40, 10:45]),
        (PartLabel.TOP, np.s_[5:40, 22:32]),
        seams=[np.s_[:, 20:24], np.s_[:, 30:34]],
    )
    assert [part for part, _ in found] == [PartLabel.OUTER, PartLabel.TOP]


def test_tops_side_by_side_are_two_garments():
    assert (
        len(garments((PartLabel.TOP, np.s_[10:40, 3:25]), (PartLabel.TOP, np.s_[10:40, 30:52])))
        == 2
    )


def test_tops_that_touch_are_parted_by_their_seams():
    row = (PartLabel.TOP, np.s_[10:40, 3:53])
    found = garments(row, seams=[np.s_[:, 18:20], np.s_[:, 35:37]])
    assert sorted(mask[25].sum() for _, mask in found) == pytest.approx([16, 17, 17], abs=1)
    assert len(garments(row, seams=[np.s_[10:28, 18:20]])) == 1  # a zip or a fold


def test_a_hem_above_trousers_and_a_speck_beside_them_are_dropped():
    trousers, speck = (
        (PartLabel.BOTTOM, np.s_[0:52, 15:40]),
        (PartLabel.BOTTOM, np.s_[30:32, 43:45]),
    )
    ((_, mask),) = garments(
        trousers, (PartLabel.SKIN, np.s_[30:32, 40:43]), speck, seams=[np.s_[7:9]]
    )
    assert mask[10:50, 16:39].all() and not mask[:6].any() and not mask[:, 42:].any()


@pytest.mark.parametrize("size", [(256, 320), (224, 224), (160, 160), (88, 88), (10, 10)])
def test_resizing_is_close_to_an_average_over_areas(size):
    pixels = decode((IMAGES / "flannel-shirt.jpg").open("rb")).pixels
    exact = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(resized(pixels, *size), exact).mean() < 1.5
