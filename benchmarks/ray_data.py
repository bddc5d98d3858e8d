"""Ray Data's batch-inference recipe. `benchmarks.fleet` runs it.

It reads URLs from standard input and prints products a second. With the argument `pytorch`, it is
what a user would write: our networks in float32 PyTorch, and no pricing. With `stages`, it drives
hangtag's own stage functions, so that it differs from the fleet only in how work is shared out.
"""

import io
import sys
import time
from itertools import repeat
from urllib.request import urlopen

import cv2
import numpy as np
import ray
import torch
from PIL import Image

from benchmarks.stages import scikit
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.backends.torch_graph import TorchGraph
from hangtag.engines.loading import assemble, load_engines
from hangtag.engines.model_folder import Models
from hangtag.pipeline.garments import VisionOptions, find_garments
from hangtag.pipeline.pool import BATCH
from hangtag.pipeline.record import DetectedProduct, RecordBuilder
from hangtag.pricing.book import starter_book
from hangtag.pricing.pricer import Pricer
from hangtag.shared.images import Picture, decode
from hangtag.shared.records import Options, Product, Versions
from hangtag.shared.settings import Settings, usable_cores
from hangtag.text.lexicon import Category

WORKING_SIZE = (300, 375)  # what hangtag's decoder gives


def load(row: dict) -> dict:
    with urlopen(row["url"]) as response:
        image = Image.open(io.BytesIO(response.read())).convert("RGB")
    return {"image": np.asarray(image.resize(WORKING_SIZE, reducing_gap=1)), "size": image.size}


class Predictor:
    def __init__(self) -> None:
        def in_pytorch(graph: TorchGraph):
            return torch.inference_mode()(lambda *xs: graph(*map(torch.from_numpy, xs)).numpy())

        cv2.setNumThreads(1)
        both = graphs(Models(), Settings.load().cache_folder)
        networks = {one.name: in_pytorch(TorchGraph(one.exact(), "cpu")) for one in both}
        self.engines = assemble(Models(), networks)

    def __call__(self, batch: dict) -> dict:
        pictures = [
            Picture(x, tuple(map(int, size))) for x, size in zip(*batch.values(), strict=True)
        ]
        results = find_garments(self.engines, pictures, [VisionOptions()] * len(pictures))
        found = [[scikit(*one.appearance[:2])[1] for one in result.garments] for result in results]
        return {"garments": list(map(len, found)), "done": [time.time()] * len(found)}


def download(row: dict) -> dict:
    with urlopen(row["url"]) as response:
        return row | {"photo": response.read()}


class Stages:
    def __init__(self) -> None:
        cv2.setNumThreads(1)
        self.engines, pricer = load_engines(Settings.load(threads=1)), Pricer(starter_book())
        versions = Versions(segmenter="", classifier="", book=pricer.version)
        self.build = RecordBuilder("ray", Options(), versions, self.engines.classes, pricer)

    def __call__(self, batch: dict) -> dict:
        pictures = [decode(io.BytesIO(photo)) for photo in batch["photo"]]
        options = [VisionOptions(preview=True, measure=True)] * len(pictures)
        products = [Product(id=url, image_url=url) for url in batch["url"]]
        outcomes = find_garments(self.engines, pictures, options)
        kept = self.build(list(map(DetectedProduct, products, repeat(Category()), outcomes)))
        garments = [len(record.garments) for record, _ in kept]
        return {"garments": garments, "done": [time.time()] * len(kept)}


RECIPES = {"pytorch": (load, Predictor), "stages": (download, Stages)}

if __name__ == "__main__":
    urls, cores = sys.stdin.read().split(), usable_cores()
    first, actor = RECIPES[sys.argv[1]]
    # Twice the cores are declared, so that actors can have all of them and loading still runs.
    ray.init(num_cpus=2 * cores, include_dashboard=False, _node_ip_address="127.0.0.1")
    rows = (
        ray.data.from_items([{"url": url} for url in urls], override_num_blocks=len(urls) // BATCH)
        .map(first)
        .map_batches(
            actor, batch_size=BATCH, compute=ray.data.ActorPoolStrategy(size=cores), num_cpus=1
        )
        .take_all()
    )
    assert len(rows) == len(urls) and any(row["garments"] for row in rows)
    # From when the actors are warm. Whatever was loaded before then is free, in Ray's favour.
    times = sorted(row["done"] for row in rows)[2 * cores * BATCH - 1 :]
    print((len(times) - 1) / (times[-1] - times[0]))
