"""`--models`, and what a model folder may hold."""

import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hangtag.engines.backends.graphs import graphs
from hangtag.engines.classification import siglip
from hangtag.engines.classification.classes import Classes
from hangtag.engines.classification.crop_classifier import CropClassifier
from hangtag.engines.loading import load_engines
from hangtag.engines.model_folder import SHIPPED, Choice, Crops, Models
from hangtag.engines.segmentation.detector import Detector
from hangtag.shared.errors import HangtagError
from hangtag.shared.settings import Settings
from hangtag.shared.storage.s3 import Bucket
from hangtag.shared.taxonomy import STANDARD, Taxonomy
from tests.support.helpers import IMAGES, json_lines

JEANS = IMAGES / "jeans.jpg"


@pytest.fixture
def folder(tmp_path):
    """The shipped models, with the superclass of jeans renamed."""
    copy = shutil.copytree(SHIPPED, tmp_path / "models")
    (copy / "taxonomy.json").write_bytes(STANDARD.written().replace(b'"bottom"', b'"legwear"'))
    return copy


def test_a_hub_repository_is_a_model_folder(folder, tmp_path):
    from hangtag.engines.model_folder import open_models

    commit = "a" * 40
    shutil.copytree(folder, tmp_path / "hub" / "models--us--ours" / "snapshots" / commit)
    found = open_models(Settings.load(models=f"hf://us/ours@{commit}", cache=tmp_path))
    assert "legwear" in found.taxonomy.zone_of


def test_own_models_run_beside_a_read_only_cache(folder, engines, tmp_path, monkeypatch):
    """As in the images, which hold the graphs of the shipped models alone."""
    (sealed := tmp_path / "sealed").mkdir()
    tower = siglip.int8_tower(Models(), Settings.load().cache_folder)
    (sealed / tower.name).symlink_to(tower)
    real = os.access  # root may write anywhere
    monkeypatch.setattr(os, "access", lambda path, *mode: path != sealed and real(path, *mode))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(siglip, "siglip_checkpoint", lambda _: pytest.fail("it asked the hub"))
    monkeypatch.setenv("HANGTAG_CACHE", str(sealed))
    settings = Settings.load(models=folder)
    segmenter, _ = graphs(Models(folder), settings.model_cache())
    assert segmenter.half() and segmenter.reference().size
    assert "legwear" in load_engines(settings).models.taxonomy.zone_of
    assert [path.name for path in sealed.iterdir()] == [tower.name]

    arrays = Models(folder).arrays("tower.npz")
    np.savez(folder / "tower.npz", **dict(reversed(arrays.items())))
    monkeypatch.setattr(siglip, "tower_graph", lambda *_, int8: tower.read_bytes())
    load_engines(settings)
    assert [path.name for path in sealed.iterdir()] == [tower.name]
    assert len(list(settings.model_cache().glob("siglip-int8-*"))) == 2


def test_only_the_gpu_workers_need_the_models(folder, fleet):
    fleet.start("gpu", real=True, models=folder).ready()
    fleet.start("cpu").ready()
    flags = "--attributes", "--embeddings"
    fleet.hangtag("enqueue", fleet.feed([JEANS]), "--wait", *flags)
    (record,), (local,) = fleet.records(), json_lines("run", JEANS, "--models", folder, *flags)
    assert record["garments"][0]["superclass"] == "legwear"
    assert (record["garments"], record["versions"]) == (local["garments"], local["versions"])
    assert record["versions"]["classifier"] != Models().classifier_version


def test_models_in_s3_are_fetched_again_when_they_change(folder, minio, tmp_path, monkeypatch):
    from hangtag.engines.model_folder import open_models

    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    bucket = Bucket(location := "s3://hangtag/models")
    settings = Settings.load(models=location, cache=tmp_path / "cache")
    with pytest.raises(HangtagError, match=r"has no models\.json"):
        open_models(settings)
    for path in folder.iterdir():
        bucket.put(path.name, path.read_bytes())
    assert open_models(settings).classifier_version == Models(folder).classifier_version
    bucket.put("taxonomy.json", STANDARD.written())
    assert open_models(settings).classifier_version == Models().classifier_version


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("models.json", '{"format": 2, "crops": 0}', "format 2; upgrade"),
        ("models.json", "{", "models.json is damaged"),
        ("head.npz", "?", "head.npz is damaged"),
        ("segmenter.onnx", "?", "segmenter.onnx is damaged"),
        ("segmenter.onnx", None, "has no segmenter.onnx"),
        ("taxonomy.json", '{"a": {"b": ["c"]}}', "run: hangtag train taxonomy"),
    ],
)
def test_a_bad_folder_gets_a_clear_error(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(HangtagError, match=message):
        load_engines(Settings.load(models=folder))


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"a": {"b": ["c"], "d": ["c"]}}, "'c' is listed twice"),
        ({"a": {"b": ["c"]}, "d": {"b": ["e"]}}, "'b' is listed twice"),
        ({"a": {"b": []}}, "'b' is empty"),
        ({"a": {}, "b": {"a": ["c"]}}, "'a' is empty"),
        ({"a": {"b": ["none"]}}, "'none' cannot be a name"),
        ({"a": {"b": ["c|d"]}}, "cannot be a name"),
        ({"a": ["b"]}, "is not a taxonomy"),
        ({}, "from 1 to 1,000"),
    ],
)
def test_a_bad_taxonomy_gets_a_clear_error(tree, message):
    with pytest.raises(HangtagError, match=message):
        Taxonomy.parse(json.dumps(tree).encode(), "ours.json")


@given(st.integers(0, 999))
def test_the_first_subclass_is_the_likeliest_of_the_likeliest_superclass(seed):
    classes = Classes(STANDARD)
    probabilities = dict(
        zip(classes.names, np.random.default_rng(seed).dirichlet([0.1] * 67), strict=True)
    )
    held = max(STANDARD.members.values(), key=lambda names: sum(map(probabilities.get, names)))
    (name, _), *others = classes.ranked(np.array(list(probabilities.values())), 4)
    rest = sorted(probabilities.keys() - {name, "none"}, key=probabilities.get, reverse=True)
    assert (name, [other for other, _ in others]) == (max(held, key=probabilities.get), rest[:3])


def test_a_detectors_superclass_chooses_the_network_and_its_mask_loses_the_skin():
    classes, ran = Classes(STANDARD), []
    found, skin = np.zeros((1, 15, 4 + 2 + 28 * 28)), np.full((1, 1, 256, 256), -1)
    found[0, 0], found[0, 0, :6], skin[0, 0, :128] = 1, (0.25, 0.25, 0.75, 0.75, 0.1, 0.9), 1
    detector = Detector(lambda _: found, lambda _: skin, ["top", "bottom"], classes)
    networks = {n: lambda _, n=n: ran.append(n) or np.log([[0.25, 0.75]]) for n in "abc"}
    tops, bottoms = dict.fromkeys(["polo", "henley"]), dict.fromkeys(["jeans", "shorts"])
    root = Choice({"top": Choice(tops, "b"), "bottom": Choice(bottoms, "c"), "none": None}, "a")
    pictures = [np.zeros((300, 300, 3), np.uint8)]
    ((named,),) = CropClassifier(networks, Crops(32, root), classes)(pictures, detector(pictures))
    assert named.region.box == (0.25, 0.5, 0.75, 0.75) and ran == ["c"]
    assert classes.ranked(named.probabilities) == [("shorts", pytest.approx(0.675, abs=1e-3))]
