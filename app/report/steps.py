"""Draws what each step of the pipeline makes of a photo, for `hangtag run --show`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path, PurePath
from typing import cast

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from pycocotools import mask as run_lengths

from hangtag.engines.loading import Engines, load_engines
from hangtag.pipeline.appearance.colors import kmeans
from hangtag.pipeline.appearance.complexity import MAX_BITS, local_entropy
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.garments import VisionOptions, find_garments
from hangtag.pipeline.photos import Downloader, picture_of
from hangtag.shared.images import Picture
from hangtag.shared.records import Options, Product, Record
from hangtag.shared.settings import Settings

SIGNATURES_KEPT = 10_000  # only a feed's first few photos with a garment are drawn
PANEL = (230, 290)  # six in a row fit a laptop's screen
GAP, CAPTION = 10, 26
TINTS = ((230, 0, 126), (0, 130, 230), (0, 170, 90), (240, 150, 0))


def tinted(pixels: np.ndarray, masks: Sequence[np.ndarray]) -> np.ndarray:
    painted = pixels.copy()
    for number, mask in enumerate(masks):
        painted[mask] = 0.45 * pixels[mask] + 0.55 * np.array(TINTS[number % len(TINTS)])
    return painted


def panels(engines: Engines, picture: Picture, record: Record) -> dict[str, np.ndarray]:
    pixels, garment = picture.pixels, record.garments[0]
    (result,) = find_garments(engines, [picture], [VisionOptions(Options(masks=True))])
    assert not isinstance(result, Exception)
    detections = sorted(result.garments, key=lambda detection: detection.box != garment.box)

    def fitted(plane: np.ndarray) -> np.ndarray:
        return np.asarray(cv2.resize(plane.astype(np.float32), pixels.shape[1::-1]) > 0.5)

    masks = [
        fitted(run_lengths.decode({"size": list(s.mask.size), "counts": s.mask.counts}))
        for s in detections
        if s.mask
    ]
    crop, cloth, _ = cast(GarmentCrop, detections[0].appearance)
    centres, _ = kmeans(crop[cloth], record.options.colors)
    clustered, entropy = np.full((2, *crop.shape), 255, np.uint8)
    clustered[cloth] = centres[np.linalg.norm(crop[cloth][:, None] - centres, axis=2).argmin(1)]
    levels = (local_entropy(crop, cloth).clip(0, MAX_BITS) * 255 / MAX_BITS).astype(np.uint8)
    entropy[cloth] = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    return {
        "Photo": pixels,
        "Garments": tinted(pixels, masks),
        "Skin and hair": tinted(pixels, list(map(fitted, engines.segmenter.body(pixels)))),
        f"{garment.subclass} {garment.confidence:.0%}": np.where(masks[0][..., None], pixels, 255),
        "K-means: " + ", ".join(color.name for color in garment.colors[:1]): clustered,
        f"Entropy: {garment.complexity:.2f} bits": entropy,
    }


def sheet(steps: dict[str, np.ndarray], footer: str) -> Image.Image:
    width, height = PANEL
    page = Image.new("RGB", (GAP + len(steps) * (width + GAP), height + 2 * CAPTION + GAP), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    for number, (caption, pixels) in enumerate(steps.items()):
        left = GAP + number * (width + GAP)
        page.paste(ImageOps.pad(Image.fromarray(pixels), PANEL, color="white"), (left, CAPTION))
        pen.text((left, 4), caption, "black", font)
    pen.text((GAP, CAPTION + height + GAP), footer, "black", font)
    return page


def noting_signatures(products: Iterable[Product], signed: dict[str, str]) -> Iterator[Product]:
    """Records have no signatures, and the photos that are drawn are fetched again."""
    for product in products:
        if product.signed_url and len(signed) < SIGNATURES_KEPT:
            signed[product.image_url] = product.signed_url
        yield product


def save_steps(
    records: Sequence[Record], settings: Settings, signed: Mapping[str, str]
) -> Iterator[Path]:
    """Into the current folder, never over a file that is there."""
    with closing(load_engines(settings)) as engines, closing(Downloader(settings)) as downloader:
        for record in records:
            picture = picture_of(downloader.start(signed.get(record.image_url, record.image_url)))
            if isinstance(picture, Picture) and record.price:
                stem = re.sub(r"\W+", "-", PurePath(record.image_url.partition("?")[0]).stem)[:60]
                path, number = Path(f"{stem}-steps.png"), 1
                while path.exists():
                    path = Path(f"{stem}-steps-{(number := number + 1)}.png")
                footer = f"Fair price {record.price}, from {record.price.basis}"
                sheet(panels(engines, picture, record), footer).save(path)
                yield path
