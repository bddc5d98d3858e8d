"""Colours and complexity, held against scikit-learn and scikit-image."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab
from skimage.filters.rank import entropy
from skimage.morphology import disk
from sklearn.cluster import KMeans

from hangtag.pipeline.appearance.colors import colors, kmeans
from hangtag.pipeline.appearance.complexity import RADIUS, complexity, local_entropy
from hangtag.pipeline.appearance.palette import cielab, nearest
from tests.support.helpers import IMAGES

EVERYWHERE = np.ones((88, 88), bool)


def bands(*parts):
    """An 88x88 crop of (colour, rows) bands."""
    return np.vstack([np.full((rows, 88, 3), color, np.uint8) for color, rows in parts])


@given(st.integers(0, 999), st.integers(1, 256), st.floats(0.02, 1))
def test_complexity_equals_scikit_image(seed, levels, density):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, levels, (40, 30, 3)).astype(np.uint8)
    mask = rng.random((40, 30)) < density
    mask[0, 0] = True
    expected = entropy(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), disk(RADIUS), mask=mask)[mask]
    assert local_entropy(pixels, mask) == pytest.approx(expected, abs=1e-9)
    assert complexity(pixels, mask) == pytest.approx(expected.mean(), abs=0.05)


@pytest.mark.parametrize("period", range(2, 17))
def test_sampling_is_not_fooled_by_stripes(period):
    stripes = np.indices((88, 88))[1] % period == 0
    pixels = np.random.default_rng(0).integers(0, 256, (88, 88, 3), np.uint8) * stripes[..., None]
    exact = local_entropy(pixels, EVERYWHERE).mean()
    assert complexity(pixels, EVERYWHERE) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("path", sorted(IMAGES.iterdir()), ids=lambda path: path.stem)
def test_kmeans_is_as_tight_as_scikit_learn(path):
    points = cv2.resize(cv2.imread(str(path)), (88, 88)).reshape(-1, 3).astype(np.float32)
    centres, _ = kmeans(points, 5)
    error = np.sqrt(((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1).mean())
    best = np.sqrt(KMeans(5, n_init=4, random_state=0).fit(points).inertia_ / len(points))
    assert error <= best + 2  # levels of 255


def test_only_garment_pixels_count():
    pixels = bands(((31, 42, 68), 33), ((208, 28, 40), 11), ((0, 255, 0), 44))
    found = colors(pixels, np.indices((88, 88))[0] < 44, 5)
    assert [(c.name, c.hex, c.share) for c in found] == [
        ("navy", "#1f2a44", 0.75),
        ("red", "#d01c28", 0.25),
    ]


def test_shades_of_a_family_count_together():
    pixels = bands(((255, 255, 255), 36), ((31, 42, 68), 30), ((164, 196, 232), 22))
    assert [(c.name, c.share) for c in colors(pixels, EVERYWHERE, 5)] == [
        ("navy", 0.591),
        ("white", 0.409),
    ]


@given(st.integers(0, 999), st.integers(1, 16), st.integers(1, 88 * 88))
def test_colours_are_repeatable_ordered_and_complete(seed, k, count):
    pixels = np.random.default_rng(seed).integers(0, 256, (88, 88, 3)).astype(np.uint8)
    mask = np.arange(88 * 88).reshape(88, 88) < count
    found = colors(pixels, mask, k)
    shares = [color.share for color in found]
    assert found == colors(pixels, mask, k)
    assert len(found) <= k
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1, abs=0.01)


def test_plain_colours_get_their_plain_names():
    expected = {
        "000000": "black", "ffffff": "white", "808080": "grey", "d2c0a0": "beige",
        "654321": "brown", "ff0000": "red", "ffc0cb": "pink", "ff8000": "orange",
        "ffff00": "yellow", "008000": "green", "0000ff": "blue", "800080": "purple",
        "000080": "blue", "800000": "red", "c0c0c0": "grey", "00ff00": "green",
    }  # fmt: skip
    named = nearest(np.array([list(bytes.fromhex(code)) for code in expected]))
    assert dict(zip(expected, (family for _, family in named), strict=True)) == expected


def test_a_hint_settles_a_doubtful_colour_and_no_other():
    shadowed, red = np.array([[205, 205, 207]]), np.array([[208, 28, 40]])
    assert [nearest(shadowed, hints)[0][1] for hints in ({}, {"white": 1})] == ["grey", "white"]
    assert nearest(red, {"blue": 1}) == nearest(red)


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_cielab_is_that_of_scikit_image(rgb):
    rgb = np.array([rgb], np.uint8)
    assert cielab(rgb) == pytest.approx(rgb2lab(rgb), abs=0.05)
