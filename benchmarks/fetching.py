"""Downloading and decoding beside img2dataset, which resizes to 256 pixels and stores nothing."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import click

from benchmarks.measure import Catalogue, Cost, cost_of, photos_option
from hangtag.pipeline.photos import Downloader, picture_of
from hangtag.shared.images import Picture
from hangtag.shared.settings import Settings, usable_cores

QUIET = {
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
}
AHEAD = 64
FEW = 20


def fetch(path: str) -> None:
    urls, settings = Path(path).read_text().split(), Settings.load(allow_hosts="127.0.0.1")
    with closing(Downloader(settings)) as downloader, ThreadPoolExecutor(settings.threads) as pool:
        for start in range(0, len(urls), AHEAD):
            downloads = list(map(downloader.start, urls[start : start + AHEAD]))
            assert all(isinstance(one, Picture) for one in pool.map(picture_of, downloads))


@click.command()
@photos_option
@click.option("--count", default=2000, show_default=True)
@click.option("--img2dataset", "rival", default="img2dataset", help="Its command.")
def main(photos: str, count: int, rival: str) -> None:
    """A run on a few photos is taken from each, which leaves start-up out."""

    def cost(name: str, size: int) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            urls = Path(folder, "urls.txt")
            urls.write_text("\n".join(str(row["image_url"]) for row in shop.rows(size)))
            command = [sys.executable, "-c", f"import {__spec__.name} as m; m.fetch({str(urls)!r})"]
            if name == "img2dataset":
                flags = {
                    "output_folder": os.path.join(folder, "out"),
                    "output_format": "dummy",
                    "image_size": 256,
                    "processes_count": usable_cores(),
                    "thread_count": 16,
                    "number_sample_per_shard": -(-size // usable_cores()),
                    "compute_hash": None,
                    "extract_exif": False,
                }
                command = [rival, urls, *(f"--{flag}={value}" for flag, value in flags.items())]
            shop.statuses.clear()
            spent = cost_of(*command, env=QUIET)
            assert shop.statuses == [200] * size
            return spent

    rates = {}
    with Catalogue(photos) as shop:
        for name in ("img2dataset", "hangtag"):
            few, many = cost(name, FEW), cost(name, FEW + count)
            rates[name] = count / (many.seconds - few.seconds)
            each = (many.cpu_seconds - few.cpu_seconds) * 1000 / count
            print(f"{name:12} {rates[name]:5.0f} photos/s, {each:.1f} CPU ms each")
    print(f"{rates['hangtag'] / rates['img2dataset']:.1f} times as many")


if __name__ == "__main__":
    main()
