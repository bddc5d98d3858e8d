"""What the benchmarks share: shop-sized photos, and the cost of a whole command."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import click
from PIL import Image, ImageOps

from hangtag.producer.inputs import images_under
from tests.helpers import IMAGES

SIZE = (1200, 1500)

photos_option = click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False),
    default=str(IMAGES),
    help="A folder of your own photos.  [default: the examples]",
)


def write_photos(source: str, out: Path, count: int) -> list[Path]:
    """`count` JPEGs of SIZE, going round the photos under `source` as often as it takes."""
    paths = []
    for number, original in enumerate(islice(cycle(images_under(source)), count)):
        paths.append(out / f"{number:06}.jpg")
        photo = ImageOps.pad(Image.open(original).convert("RGB"), SIZE, color="white")
        photo.save(paths[-1], quality=90)
    return paths


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


# A child's peak memory starts at its parent's, so a small process stands in between.
SPAWNER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status)
"""


def cost_of(*command: object, env: dict[str, str] | None = None) -> Cost:
    """From start to exit, so imports and loading models count."""
    started = time.perf_counter()
    report = subprocess.check_output(
        [sys.executable, "-c", SPAWNER, *map(str, command)], env=os.environ | (env or {})
    )
    cpu_seconds, peak = map(float, report.split())
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - started, cpu_seconds, peak * unit / 1e6)
