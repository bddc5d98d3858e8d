"""Draws a photo's thumbnail, and the garments' outlines over it."""

from collections.abc import Iterable

import cv2
import numpy as np

from hangtag.engines.segmentation.regions import Region, resized
from hangtag.shared.images import Picture
from hangtag.shared.records import Preview

PREVIEW_SIDE = 320  # fills a card, and is still fair at twice a card's size
JPEG = cv2.IMWRITE_JPEG_QUALITY, 70  # about 10 KB
GRID = 256  # a byte for each coordinate, as the vision cache keeps millions of outlines
TOLERANCE = 1.0  # in cells; 0.7 takes half as many corners again

# For each closed line, the x and y of its corners, on a grid stretched over the whole picture.
type Outline = tuple[bytes, ...]


def outline_of(region: Region) -> Outline:
    contours, _ = cv2.findContours(region.mask(GRID, GRID), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    lines = (cv2.approxPolyDP(contour, TOLERANCE, closed=True) for contour in contours)
    return tuple(corners.astype(np.uint8).tobytes() for corners in lines if len(corners) > 2)


def svg_path(outline: Outline, size: tuple[int, int]) -> str:
    cells = (np.frombuffer(line, np.uint8).reshape(-1, 2) + 0.5 for line in outline)
    lines = (np.rint(corners * size / GRID).astype(int).ravel().tolist() for corners in cells)
    return "".join(f"M{' '.join(map(str, corners))}Z" for corners in lines)


def preview_of(
    picture: Picture, garments: Iterable[tuple[tuple[int, int, int, int], Outline]]
) -> Preview:
    """`garments` are each one's box and outline."""
    scale = min(1, PREVIEW_SIDE / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    size, small = (width, height), resized(picture.pixels, width, height)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), JPEG)[1].tobytes()
    return Preview(jpeg, size, [(box, svg_path(outline, size)) for box, outline in garments])
