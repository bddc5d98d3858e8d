"""All of the GPU code that can be tested without a GPU. Stand-ins here prove nothing about one."""

import ast
import importlib.util
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from hangtag.engines import loading
from hangtag.engines.backends import nvidia
from hangtag.engines.backends.agreement import agreement, verify
from hangtag.engines.backends.cpu import CpuNetwork, onnx_runtime
from hangtag.engines.backends.dispatcher import Dispatcher, EngineFailure
from hangtag.engines.backends.graphs import Graph, Tensor, graphs
from hangtag.engines.backends.tensorrt_plans import load_plan, plan_name
from hangtag.engines.model_folder import Models
from hangtag.engines.segmentation.labels import SEAM
from hangtag.engines.segmentation.segmenter import Segmenter
from hangtag.pipeline.garments import VisionOptions
from hangtag.pipeline.photos import Downloader
from hangtag.pipeline.pool import VisionPool
from hangtag.pipeline.vision_cache import PhotoRequest
from hangtag.shared.errors import HangtagError
from hangtag.shared.records import Options
from hangtag.shared.settings import Settings
from hangtag.shared.storage.files import cached_bytes
from tests.support.helpers import IMAGES, agreement_in_pytorch, hangtag, skip_unless

without_gpu = pytest.mark.skipif(bool(nvidia.gpus()), reason="this machine has a GPU")
SEGMENTER, TOWER = BOTH = graphs(Models(), Settings.load().cache_folder)
DOUBLING = Graph("doubling", "1", (Tensor("x", (), int), Tensor("y", (), int)), bytes, Path())


@pytest.mark.parametrize("graph", BOTH, ids=lambda graph: graph.name)
def test_half_graphs_are_standard_and_agree_with_float32_under_onnx_runtime(graph):
    model = onnx.load_from_string(graph.half())
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert sum(t.ByteSize() for t in model.graph.initializer if t.data_type == 1) < 100
    declared = [
        (v.name, tuple(d.dim_value for d in v.type.tensor_type.shape.dim[1:]))
        for v in (*model.graph.input, *model.graph.output)
    ]
    assert declared == [(tensor.name, tensor.shape) for tensor in graph.tensors]
    found = agreement(graph, onnx_runtime(graph.half()))
    assert found.cosine > 0.9995 and found.merged_cosine > 0.98 and not found.changed


def test_pytorch_runs_the_graphs():
    pytest.importorskip("torch")
    from hangtag.engines.backends.torch_cuda import captured_sizes

    assert min(map(agreement_in_pytorch, BOTH)) > 0.99999
    assert (captured_sizes(12), captured_sizes(1)) == ([12, 6, 3, 2, 1], [1])


def replaying(*outputs):
    remaining = iter(outputs)
    return lambda *_: next(remaining)


@pytest.mark.parametrize("spoil", [np.flipud, lambda x: x * np.nan, np.zeros_like])
@pytest.mark.parametrize("graph", BOTH, ids=lambda graph: graph.name)
def test_an_engine_that_disagrees_is_refused(graph, spoil):
    fixed, merged = graph.reference()
    verify(graph, replaying(fixed, merged))
    for outputs in [(spoil(fixed), merged), (fixed, spoil(merged))]:
        with pytest.raises(HangtagError, match="refused"):
            verify(graph, replaying(*outputs))


def test_a_tower_with_one_wrong_activation_is_refused():
    model = onnx.load_from_string(TOWER.exact())
    activation = [node for node in model.graph.node if node.op_type == "Gelu"][8]
    activation.op_type = "Relu"
    activation.ClearField("attribute")
    broken = CpuNetwork(model.SerializeToString(), 1, exact=True)
    with pytest.raises(HangtagError, match=r"cosine 0\.9[3-9]\d+, below 0\.995"):
        verify(TOWER, broken)


def test_one_changed_decision_is_refused_however_close_the_rest():
    fixed, merged = SEGMENTER.reference()
    swapped = fixed.copy()
    parts = swapped[0, :SEAM, 0, 0]
    parts[parts.argmin()] = parts.max() + 1
    with pytest.raises(HangtagError, match="1 clear decisions differ"):
        verify(SEGMENTER, replaying(swapped, merged))


def test_every_tensorrt_name_is_in_its_bindings():
    skip_unless(importlib.util.find_spec("tensorrt_bindings"), "the ci extra")
    folder = Path(importlib.util.find_spec("tensorrt_bindings").origin).parent
    source = Path(nvidia.__file__).with_name("tensorrt_device.py").read_text()
    theirs = {"trt", "builder", "parser", "config", "profile", "engine", "self.runtime"}
    theirs |= {"self.context", "trt.ILogger", "trt.ILogger.Severity", "trt.BuilderFlag"}
    names = {
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in theirs
    } - {"gpu", "close", "__version__"}
    binary = (folder / "tensorrt.so").read_bytes()
    assert len(names) > 15 and b"execute_async_v2\0" not in binary
    assert [name for name in names if f"{name}\0".encode() not in binary] == []


def test_a_plan_is_keyed_by_model_runtime_gpu_and_batch():
    usual = {"graph": TOWER, "runtime_version": "11.4", "gpu": "H100 sm90", "batch": 64}
    changes = {
        "graph": replace(TOWER, version="2"),
        "runtime_version": "11.5",
        "gpu": "L4",
        "batch": 8,
    }
    paths = [plan_name(**usual | {name: value}) for name, value in changes.items()]
    assert len({plan_name(**usual), plan_name(**usual), *paths}) == 5


def test_a_plan_is_built_once_and_again_when_corrupt_or_stale(tmp_path):
    path, builds, accepted = tmp_path / "a.plan", [], {b"plan 1", b"plan 2", b"plan 3"}

    def build():
        time.sleep(0.05)
        builds.append(f"plan {len(builds) + 1}".encode())
        return builds[-1]

    def load(plan):
        if plan not in accepted:
            raise HangtagError("does not fit")
        return plan

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached_bytes(path, build), range(4))) == {b"plan 1"}
    path.write_bytes(path.read_bytes()[:-1])
    assert load_plan(path, build, load) == b"plan 2"
    accepted.remove(b"plan 2")
    assert load_plan(path, build, load) == b"plan 3"
    accepted.clear()
    with pytest.raises(HangtagError):
        load_plan(path, build, load)
    assert len(builds) == 4 and not path.exists()


class StandIn:
    """A device that doubles numbers, and has memory for `room` of them."""

    def __init__(self, room=999):
        self.room, self.batches, self.threads, self.broken = room, [], set(), False
        self.gate = threading.Event()
        self.gate.set()

    def start(self):
        pass

    stop = start

    def is_out_of_memory(self, error):
        return isinstance(error, MemoryError)

    def open(self, graph, batch):
        return [Lane(self, batch), Lane(self, batch)]


class Lane:
    def __init__(self, device, batch):
        self.device, self.inputs = device, [np.zeros(batch, int)]

    def launch(self, rows):
        self.device.threads.add(threading.get_ident())
        self.device.gate.wait()
        if self.device.broken:
            raise RuntimeError("an illegal memory access was encountered")
        if rows > self.device.room:
            raise MemoryError
        self.device.batches.append(rows)

    def wait(self):
        return self.inputs[0] * 2


@pytest.mark.parametrize(("room", "batch"), [(999, 16), (5, 4)])
def test_calls_are_merged_and_split_and_out_of_memory_halves_the_batch(room, batch):
    device, calls = StandIn(room), [np.arange(size) + 100 * size for size in (1, 3, 40, 2, 7, 5)]
    with closing(Dispatcher(device, [DOUBLING] * 2, 16)) as gpu, ThreadPoolExecutor(6) as pool:
        device.gate.clear()
        answers = [pool.submit(gpu.run, int(len(numbers) == 7), numbers) for numbers in calls]
        time.sleep(0.3)
        device.gate.set()
        assert [answer.result().tolist() for answer in answers] == [list(2 * c) for c in calls]
    assert (gpu.batch, max(device.batches), len(device.threads)) == (batch, batch, 1)
    assert room < 16 or len(device.batches) <= 6


def test_a_broken_gpu_fails_the_run_and_no_product(engines):
    device = StandIn()
    with closing(Dispatcher(device, [DOUBLING], 4)) as gpu:
        device.broken = True
        segmenter = Segmenter(lambda pixels: gpu.run(0, np.arange(len(pixels))))
        with closing(VisionPool(replace(engines, segmenter=segmenter), 1)) as pool:
            for _ in range(2):
                download = Downloader(Settings.load()).start(str(IMAGES / "jeans.jpg"))
                with pytest.raises(EngineFailure, match="illegal memory access"):
                    pool.submit(download, PhotoRequest("", VisionOptions())).result()


def test_decoding_in_other_processes_gives_the_same_and_survives_their_death(engines):
    def summaries(pool):
        downloads = [Downloader(Settings.load()).start(str(path)) for path in paths]
        return [
            getattr(seen, "code", None)
            or [(s.box, s.mask, s.appearance.pixels.tobytes()) for s in seen.garments]
            for seen in [
                future.result()
                for future in [
                    pool.submit(d, PhotoRequest("", VisionOptions(Options(masks=True))))
                    for d in downloads
                ]
            ]
        ]

    paths = [IMAGES / "jeans.jpg", Path(__file__), IMAGES / "gone.jpg", IMAGES / "hoodie.jpg"]
    with closing(VisionPool(engines, 1)) as pool:
        expected = summaries(pool)
    with closing(VisionPool(replace(engines, backend="cuda"), 1)) as pool:
        assert summaries(pool) == expected
        pool.processes[0].process.kill()
        assert summaries(pool) == expected
    assert expected[1:3] == ["not_an_image", "not_found"]


@without_gpu
@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_named_back_end_is_never_swapped(backend):
    done = hangtag("run", IMAGES / "jeans.jpg", "--backend", backend, status=1)
    assert f"the {backend} back end cannot be used" in done.stderr and not done.stdout


@without_gpu
def test_auto_says_why_it_passes_a_back_end_over(engines, monkeypatch, caplog):
    monkeypatch.setattr(nvidia, "gpus", lambda: ["a GPU that does not work"])
    assert loading.load_engines(Settings.load()).backend == "cpu"
    assert ["tensorrt" in caplog.messages[0], "cuda" in caplog.messages[1]] == [True, True]


@without_gpu
def test_build_and_check_without_a_gpu(engines):
    assert "cpu back end is ready" in hangtag("engines", "build").stderr
    _, tensorrt, cuda, cpu = hangtag(
        "engines", "check", env={"HF_HUB_OFFLINE": "1"}
    ).stdout.splitlines()
    assert "unavailable" in tensorrt and "unavailable" in cuda and "classifier 0.9" in cpu


@pytest.mark.skipif(not nvidia.gpus(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize(("backend", "module"), [("tensorrt", "tensorrt"), ("cuda", "torch")])
def test_on_a_real_gpu(backend, module):
    pytest.importorskip(module)
    loaded = loading.load_backend(backend, Models(), Settings.load())
    with closing(loaded), closing(VisionPool(loaded, 2)) as pool:
        download = Downloader(Settings.load()).start(str(IMAGES / "jeans.jpg"))
        assert (
            loaded.classes.ranked(
                pool.submit(download, PhotoRequest("", VisionOptions()))
                .result()
                .garments[0]
                .probabilities
            )[0][0]
            == "jeans"
        )
