"""The fp16 graphs beside float32 on real photos, both run on the CPU."""

import click
import numpy as np

from benchmarks.measure import photos_option, products_in
from hangtag.engines.backends.cpu import CpuNetwork, onnx_runtime
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.loading import Engines, assemble
from hangtag.engines.model_folder import Models
from hangtag.shared.images import decode
from hangtag.shared.settings import Settings


def first_garment(engines: Engines, pixels: np.ndarray) -> tuple[str | None, np.ndarray]:
    (outfit,) = engines.segmenter([pixels])
    (named,) = engines.classifier([pixels], [outfit])
    region = named[0].region if named else outfit[0]
    return engines.classes.ranked(named[0].probabilities)[0][0] if named else None, region.mask(
        256, 256
    ) > 0


@click.command()
@photos_option
@click.option("--count", default=200, show_default=True)
def main(photos: str, count: int) -> None:
    both = graphs(Models(), Settings.load().cache_folder)
    exact = assemble(Models(), {one.name: CpuNetwork(one.exact(), 1, exact=True) for one in both})
    half = assemble(Models(), {one.name: onnx_runtime(one.half()) for one in both})
    same, overlaps = [], []
    for product in products_in(photos, count):
        with open(product.image_url, "rb") as file:
            pixels = decode(file).pixels
        (name, mask), (half_name, half_mask) = (first_garment(e, pixels) for e in (exact, half))
        same.append(name == half_name)
        overlaps.append((mask & half_mask).sum() / max((mask | half_mask).sum(), 1))
    print(
        f"{len(same)} photos: same subclass {np.mean(same):.1%}, mask IoU {np.mean(overlaps):.4f}"
    )


if __name__ == "__main__":
    main()
