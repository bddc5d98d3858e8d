"""The made-up market's photos: the garments of render.py, in any colour and pattern.

Drawing takes seconds, so each shape is drawn once, in pure blue, and each pattern once, in the
three primaries. A photo then only puts its own colours in their place.
"""

from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from examples import render
from examples.render import Canvas, colour, plain, reduced, ribbed

RED, GREEN, BLUE = "ff0000", "00ff00", "0000ff"
CREAM, INK = "f4f1ea", "1c2030"


def shorts(canvas: Canvas, code: str) -> None:
    canvas.panel("0,190 80,192~ 140,184 142,220 0,224", colour(code) * 0.6, depth=4)
    canvas.panel("0,220 144,212 186,340~ 204,540 34,572 8,440 0,432", colour(code), depth=22)
    canvas.panel("0,206 80,206~ 141,188 147,220 80,238~ 0,238", colour(code), depth=3, shadow=2)
    canvas.seam("92,234 104,310~ 166,316", width=1.4)
    canvas.seam("201,518 31,550")
    canvas.seam("0,238 0,432", width=1.6, pair=False)
    canvas.buttons("0,222", "b9a27a", 6)


def puffer_jacket(canvas: Canvas, code: str) -> None:
    quilted = colour(code) * (0.68 + 0.4 * np.abs(np.sin(render.Y / 19)) ** 0.5)[..., None]
    canvas.panel("140,160 208,172~ 226,300 268,470~ 262,600 196,608 130,320", quilted, True, 24)
    canvas.panel("0,150 70,134 156,166 150,260~ 158,330 170,540~ 152,622 0,630", quilted, depth=24)
    canvas.panel("0,96 62,88 80,110~ 76,146 40,178~ 0,180", colour(code), depth=12, shadow=5)
    canvas.seam("0,98 0,628", "b9b8b0", 3, pair=False)
    canvas.seam("96,450 108,540", width=2.5)


SHAPES = {
    "t-shirt": render.t_shirt,
    "long sleeve": partial(render.breton, weave=colour),
    "shirt": partial(render.flannel_shirt, weave=colour),
    "hoodie": render.hoodie,
    "jeans": partial(render.jeans, weave=colour),
    "shorts": shorts,
    "puffer": puffer_jacket,
    "sundress": partial(render.sundress, weave=colour),
    "skirt": render.pleated_skirt,
}


def dots() -> np.ndarray:
    rows = render.Y // 26
    inside = np.hypot((render.X + 15 * rows) % 30 - 15, render.Y % 26 - 13) < 4.5
    return render.mix(plain(RED), colour(GREEN), render.blur(inside, 0.4))


# Red is the ground, green the colour that contrasts with it, and blue the one that does not.
PATTERNS = {
    "plain": lambda: plain(RED),
    "ribbed": lambda: ribbed(RED),
    "striped": lambda: render.stripes(RED, GREEN),
    "checked": lambda: render.tartan(RED, BLUE, GREEN),
    "dotted": dots,
    "denim": lambda: render.denim(RED, "b05000"),
    "floral": lambda: render.floral("000000"),  # its flowers keep their own colours
}


@cache
def shape_of(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The picture with black cloth, and how much of the cloth's colour each pixel takes."""
    SHAPES[name](canvas := Canvas(), BLUE)
    pixels = reduced(canvas.pixels)
    excess = np.maximum(pixels[..., 2] - pixels[..., 1], 0)
    pixels[..., 2] -= excess
    return pixels, cv2.merge([excess / 255] * 3)


@cache
def pattern_of(name: str) -> np.ndarray:
    return reduced(PATTERNS[name]().astype(np.float32))


def cloth_of(pattern: str, code: str) -> np.ndarray:
    ground, drawn = colour(code), pattern_of(pattern)
    if pattern == "floral":
        return drawn + ground * np.clip(1 - drawn[..., :1] / 230, 0, 1)
    contrast = colour(INK if ground.mean() > 170 else CREAM)
    return cv2.transform(drawn, np.stack([ground, contrast, ground * 0.35], axis=1) / 255)


def draw(file: Path, shape: str, pattern: str, code: str, zoom: float) -> None:
    """`zoom` frames it as one shop does, so that two shops' photos of a product differ."""
    unlit, share = shape_of(shape)
    size = render.WIDTH, render.HEIGHT
    framing = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 0, zoom)
    pixels = unlit + share * cloth_of(pattern, code)
    render.save(cv2.warpAffine(pixels, framing, size, borderMode=cv2.BORDER_REPLICATE), file)
