"""Where a product's time goes, on one thread; and colours and entropy beside scikit's."""

import io
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import click
import cv2
import numpy as np
from PIL import Image
from skimage.filters.rank import entropy
from skimage.morphology import disk
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.measure import Catalogue, photos_option
from hangtag.engines.loading import assemble, load_engines
from hangtag.pipeline.appearance.colors import kmeans
from hangtag.pipeline.appearance.complexity import RADIUS, complexity
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.garments import VisionOptions, result_of
from hangtag.pipeline.pool import BATCH
from hangtag.pipeline.record import DetectedProduct, RecordBuilder, measured
from hangtag.pipeline.titles import title_category
from hangtag.pricing.book import starter_book
from hangtag.pricing.pricer import Pricer
from hangtag.shared.images import WORKING_SIDE, decode
from hangtag.shared.records import Options, Versions
from hangtag.shared.settings import Settings

spent: Counter[str] = Counter()


def timed(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
    """Time that an inner timed call takes is not counted again."""

    def run(*arguments: Any) -> Any:
        started = time.process_time() - spent.total()
        result = work(*arguments)
        spent[name] += time.process_time() - spent.total() - started
        return result

    return run


def floor(content: bytes) -> None:
    with Image.open(io.BytesIO(content)) as image:
        image.draft(None, (WORKING_SIDE, WORKING_SIDE))
        image.load()


def scikit(pixels: np.ndarray, cloth: np.ndarray) -> tuple[np.ndarray, float]:
    centres = KMeans(5, random_state=0).fit(pixels[cloth].astype(np.float32)).cluster_centers_
    local = entropy(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), disk(RADIUS), mask=cloth)
    return centres, local[cloth].mean()


def ours(pixels: np.ndarray, cloth: np.ndarray) -> tuple[np.ndarray, float]:
    return kmeans(pixels[cloth], 5)[0], complexity(pixels, cloth)


def beside_scikit(crops: list[GarmentCrop]) -> None:
    def error(crop: GarmentCrop, centres: np.ndarray) -> float:
        squares = ((crop.pixels[crop.cloth][:, None] - centres) ** 2).sum(axis=2)
        return np.sqrt(squares.min(axis=1).mean())

    spent.clear()
    scikit(*crops[0][:2])
    found = [[timed(way.__name__, way)(*one[:2]) for one in crops] for way in (ours, scikit)]
    rows = [
        (error(crop, mine[0]) - error(crop, theirs[0]), abs(mine[1] - theirs[1]))
        for crop, mine, theirs in zip(crops, *found, strict=True)
    ]
    each = [spent[name] * 1000 / len(crops) for name in ("ours", "scikit")]
    print(
        "K-means and entropy {:.2f} ms, scikit {:.2f}:".format(*each),
        f"{each[1] / each[0]:.1f} times",
    )
    for name, share in (("median", 0.5), ("99th percentile", 0.99)):
        levels, bits = np.quantile(rows, share, axis=0)
        print(f"  {name}: colour error {levels:+.2f} levels of 255, entropy {bits:.3f} bits apart")


@click.command()
@photos_option
@click.option("--count", default=240, show_default=True)
def main(photos: str, count: int) -> None:
    cv2.setNumThreads(1)
    loaded = load_engines(Settings.load(threads=1, backend="cpu"))
    networks = {name: timed(f"{name}: network", one) for name, one in loaded.networks.items()}
    engines, pricer = assemble(loaded.models, networks), Pricer(starter_book())
    versions, crops = Versions(segmenter="", classifier="", book=""), []
    build = RecordBuilder("job", Options(), versions, engines.classes, pricer)
    with Catalogue(photos) as shop, threadpool_limits(1):
        for start in range(-BATCH, count, BATCH):
            if not start:
                spent.clear()  # the first batch warms up
            chosen = [number % len(shop.photos) for number in range(start, start + BATCH)]
            pictures = [timed("decoding", decode)(io.BytesIO(shop.photos[n])) for n in chosen]
            pixels = [picture.pixels for picture in pictures]
            outfits = timed("segmenter: the rest", engines.segmenter)(pixels)
            named = timed("classifier: the rest", engines.classifier)(pixels, outfits)
            for number, picture, garments in zip(chosen, pictures, named, strict=True):
                result = timed("boxes and crops", result_of)(picture, garments, VisionOptions())
                crops += [one.appearance for one in result.garments]
                result = timed("colours and entropy", measured)(result, Options())
                product = shop.products[number]
                title = timed("title and price", title_category)(product, engines.classes.taxonomy)
                timed("title and price", build.kept)(DetectedProduct(product, title, result))
        for name, seconds in spent.items():
            print(f"{name:22} {seconds * 1000 / count:6.2f} CPU ms a product")
        total = spent.total()
        for number in range(count):
            timed("floor", floor)(shop.photos[number % len(shop.photos)])
        least = spent["floor"]
        print(f"{'the floor':22} {least * 1000 / count:6.2f}; all is {total / least:.1f} times it")
        beside_scikit(crops)


if __name__ == "__main__":
    main()
