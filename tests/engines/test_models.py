import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from hangtag.engines import model_folder as models
from hangtag.engines.backends.cpu import CpuNetwork, first_call_alone, onnx_runtime
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.classification import siglip
from hangtag.engines.classification.classifier import Classifier
from hangtag.engines.loading import assemble, load_engines
from hangtag.engines.model_folder import Models
from hangtag.pipeline.garments import VisionOptions, find_garments
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.images import Picture, decode
from hangtag.shared.settings import Settings
from tests.support.helpers import IMAGES


@pytest.fixture(scope="module")
def pictures():
    return [decode(path.open("rb")) for path in sorted(IMAGES.iterdir())]


def test_the_segmenter_is_standard_onnx_with_only_its_batch_free():
    model = onnx.load(Models().path("segmenter.onnx"))
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    assert [d.dim_param or d.dim_value for d in dimensions] == ["batch", 224, 224, 3]


def test_shipped_models_are_under_25_mb():
    assert sum(path.stat().st_size for path in models.SHIPPED.iterdir()) < 25_000_000


def test_int8_agrees_with_float(engines, pictures):
    graph = siglip.tower_graph(Models(), Settings.load().cache_folder, int8=False)
    exact = Classifier(CpuNetwork(graph, threads=1, exact=True), engines.classifier.head)
    pixels = [picture.pixels for picture in pictures]
    figures = list(zip(pixels, engines.segmenter(pixels), strict=True))
    ours, truth = (np.vstack(c.embed(figures)) for c in (engines.classifier, exact))
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(truth, axis=1)
    cosines = (ours * truth).sum(axis=1) / lengths
    assert cosines.min() > 0.93 and cosines.mean() > 0.975  # rounding changes which patches merge


def test_a_photo_gets_the_same_answer_in_any_batch(engines, pictures):
    def summary(seen):
        return [(garment.probabilities.round(3).tolist(), garment.box) for garment in seen.garments]

    together = find_garments(engines, pictures, [VisionOptions()] * len(pictures))
    alone = [find_garments(engines, [picture], [VisionOptions()])[0] for picture in pictures]
    assert list(map(summary, together)) == list(map(summary, alone))


def test_a_picture_that_breaks_the_engines_fails_alone(engines, pictures):
    broken = Picture(np.zeros((0, 0, 3), np.uint8), (0, 0))
    first, second, third = find_garments(
        engines, [pictures[0], broken, pictures[1]], [VisionOptions()] * 3
    )
    assert isinstance(second, ProductError)
    assert (len(first.garments), second.code, len(third.garments)) == (1, "internal_error", 1)


def test_the_path_of_cpus_without_bfloat16_finds_the_examples(engines, pictures):
    tower = siglip.int8_tower(Models(), Settings.load().cache_folder)
    plain = assemble(
        Models(),
        {
            "segmenter": CpuNetwork(Models().path("segmenter.onnx"), threads=1, exact=True),
            "classifier": onnx_runtime(tower),
        },
    )
    names = [path.stem for path in sorted(IMAGES.iterdir())]
    seen = dict(
        zip(names, find_garments(plain, pictures, [VisionOptions()] * len(names)), strict=True)
    )
    assert [
        plain.classes.ranked(seen[name].garments[0].probabilities)[0][0]
        for name in ("t-shirt", "jeans")
    ] == [
        "t-shirt",
        "jeans",
    ]


def test_a_run_loads_neither_torch_nor_telemetry(engines):
    code = (
        f"import sys, hangtag; hangtag.run({str(IMAGES / 'jeans.jpg')!r}); "
        "print([m for m in sys.modules if m == 'torch' or 'openvino' in m and 'telemetry' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_weights_with_the_wrong_checksum_are_refused_and_removed(tmp_path):
    repository = tmp_path / "hub" / f"models--{siglip.SIGLIP.replace('/', '--')}"
    weights = repository / "snapshots" / siglip.SIGLIP_REVISION / "model.safetensors"
    weights.parent.mkdir(parents=True)
    weights.write_bytes(b"not the published weights")
    with pytest.raises(HangtagError, match="checksum"):
        siglip.int8_tower(Models(), tmp_path)
    assert not weights.exists()


def test_a_damaged_cached_tower_is_made_again(engines, tmp_path):
    cache = Settings.load().cache_folder
    os.symlink(cache / "hub", tmp_path / "hub")
    good = siglip.int8_tower(Models(), cache)
    (tmp_path / good.name).write_bytes(good.read_bytes()[:100_000])
    load_engines(Settings.load(cache=tmp_path))
    assert (tmp_path / good.name).stat().st_size == good.stat().st_size


def test_compiled_models_give_the_same_answers_when_kept_damaged_or_unwritable(engines, tmp_path):
    tower = siglip.int8_tower(Models(), Settings.load().cache_folder)
    segmenter, classifier = graphs(Models(), tmp_path)

    def answers(folder):
        first = CpuNetwork(Models().path("segmenter.onnx"), 1, kept_as=folder / "segmenter")
        second = onnx_runtime(tower, folder)
        return first(*segmenter.probes(1)), second(*classifier.probes(1))

    def files():
        found = (one for one in (tmp_path / "kept").rglob("*") if one.is_file())
        return {one: one.stat() for one in found if one.suffix != ".lock"}

    (tmp_path / "a file").touch()
    without, made, before = answers(tmp_path / "a file"), answers(tmp_path / "kept"), files()
    loaded = answers(tmp_path / "kept")
    assert len(before) == 3
    assert all(files()[path].st_mtime_ns == stat.st_mtime_ns for path, stat in before.items())
    for path, stat in before.items():
        if path.suffix != ".onnx":
            os.truncate(path, stat.st_size // 2)
    mended = answers(tmp_path / "kept")
    assert all(files()[path].st_size > 0.9 * stat.st_size for path, stat in before.items())
    for found in (made, loaded, mended):
        assert all(map(np.array_equal, found, without))


def test_no_call_overlaps_a_networks_first():
    events = []

    def run(_):
        events.append("in")
        time.sleep(0.05)
        events.append("out")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(first_call_alone(run), range(4)))
    assert events[:2] == ["in", "out"] and len(events) == 8
