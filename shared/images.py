"""Decodes any product photo to a small, upright sRGB picture."""

import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from hangtag.shared.errors import ProductError

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")
MAX_PIXELS = 64_000_000  # above any product photo, and 256 MB when decoded
MAX_JPEG_PIXELS = 170_000_000  # they are decoded at an eighth of their size
MIN_SIDE = 16  # smaller ones are tracking pixels and placeholders
WORKING_SIDE = 288  # the shorter side is reduced to no less than this
MAX_WORKING_SIDE = 2048  # bounds the cost of a very long strip

pillow_heif.register_heif_opener(thumbnails=False, decode_threads=1)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our limits are checked


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # (height, width, 3) uint8 sRGB, reduced
    size: tuple[int, int]  # width and height of the upright original


@lru_cache(maxsize=16)
def transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, damaged, or made for another kind of image."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None


def to_8_bits(image: Image.Image) -> Image.Image:
    """L, RGB or CMYK, or the first two with alpha."""
    if image.mode.startswith("I"):
        values = np.asarray(image)
        grey = Image.fromarray((values >> 8).astype(np.uint8))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        return grey
    mode = image.mode if image.mode in ("L", "CMYK") else "L" if image.mode == "LA" else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def to_srgb_on_white(image: Image.Image, profile: bytes | None) -> Image.Image:
    alpha = None
    if image.mode in ("LA", "RGBA"):
        image, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    transform = transform_to_srgb(profile, image.mode) if profile else None
    if transform or image.mode != "RGB":
        image = transform.apply(image) if transform else image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def load(image: Image.Image) -> Picture:
    width, height = image.size
    limit = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
    if width * height > limit:
        raise ProductError("image_too_large", f"{width}x{height} is over {limit:,} pixels")
    if min(width, height) < MIN_SIDE:
        raise ProductError("image_too_small", f"{width}x{height} is under {MIN_SIDE} pixels a side")
    # TIFF reports its upright size from the start.
    if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    image.draft(None, (WORKING_SIDE, WORKING_SIDE))
    ImageOps.exif_transpose(image, in_place=True)
    factor = max(1, min(image.size) // WORKING_SIDE, max(image.size) // MAX_WORKING_SIDE)
    reduced = to_8_bits(image).reduce(factor) if factor > 1 else to_8_bits(image)
    shown = to_srgb_on_white(reduced, image.info.get("icc_profile"))
    return Picture(np.asarray(shown), (width, height))


def decode(file: IO[bytes]) -> Picture:
    """Tells the format by content. Raises ProductError for all but a whole, usable image."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            return load(image)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!d", b"<h")):
            raise ProductError("html_page", "a web page, not an image") from None
        raise ProductError("not_an_image", f"not one of {', '.join(FORMATS)}") from None
    except Image.DecompressionBombError:
        raise ProductError("image_too_large", f"over {MAX_JPEG_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise ProductError("image_damaged", f"cut off or damaged: {error}") from None
