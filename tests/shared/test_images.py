import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from hangtag.shared.errors import ProductError
from hangtag.shared.images import decode
from tests.support.helpers import encoded

RED, BLUE = (200, 30, 40), (20, 40, 180)


def flag(size=(80, 120)):
    """Red in the top left corner only."""
    image = Image.new("RGB", size, BLUE)
    image.paste(RED, (0, 0, size[0] // 2, size[1] // 2))
    return image


def assert_is_flag(picture):
    corners = picture.pixels[[5, 5, -5, -5], [5, -5, 5, -5]]
    assert np.abs(corners.astype(int) - [RED, BLUE, BLUE, BLUE]).max() <= 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP"])
def test_formats(kind):
    picture = decode(encoded(flag(), kind))
    assert picture.size == (80, 120)
    assert_is_flag(picture)


def test_cmyk():
    assert_is_flag(decode(encoded(flag().convert("CMYK"), "JPEG")))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (8, "ROTATE_270"),
    ],
)
def test_photos_come_out_upright(kind, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture = decode(encoded(flag().transpose(Image.Transpose[stored]), kind, exif=exif))
    assert picture.size == (80, 120)
    assert_is_flag(picture)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_large_photos_are_reduced_and_keep_their_size_on_record(kind):
    picture = decode(encoded(flag((1200, 1500)), kind))
    assert (picture.pixels.shape, picture.size) == ((375, 300, 3), (1200, 1500))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(mode):
    image = Image.new("RGBA", (32, 32), (0, 0, 0, 0)).convert(mode)
    assert (decode(encoded(image, "PNG")).pixels == 255).all()


def test_16_bit_grey_keeps_its_level():
    image = Image.fromarray(np.full((32, 32), 20000, np.uint16))
    assert (decode(encoded(image, "PNG")).pixels == 78).all()


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    stored = Image.fromarray(np.asarray(flag())[..., ::-1])
    assert_is_flag(decode(encoded(stored, "PNG", icc_profile=swapped)))


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ((1, 1), "image_too_small"),
        ((9000, 9000), "image_too_large"),
        ((14000, 14000), "image_too_large"),
    ],
)
def test_limits(size, code):
    with pytest.raises(ProductError) as caught:
        decode(encoded(Image.new("1", size), "PNG"))
    assert caught.value.code == code


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.floats(0, 0.9))
def test_a_cut_off_file_is_never_taken_for_a_picture(kind, share):
    content = encoded(flag(), kind).read()
    with pytest.raises(ProductError):
        decode(io.BytesIO(content[: int(len(content) * share)]))
