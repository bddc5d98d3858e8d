"""`hangtag train`, briefly but for real. Needs the `train` extra."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import hangtag
from hangtag.engines.backends.cpu import CpuNetwork
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.classification.preprocessing import tower_inputs
from hangtag.engines.classification.siglip import tower_weights
from hangtag.engines.classification.siglip_graph import TowerWriter
from hangtag.engines.model_folder import Models
from hangtag.engines.segmentation.labels import SEAM, PartLabel
from hangtag.engines.shapes import TOWER_REGIONS
from hangtag.shared.errors import HangtagError
from hangtag.shared.images import decode
from hangtag.shared.settings import Settings
from hangtag.shared.taxonomy import OTHER, Taxonomy
from tests.support.helpers import IMAGES, agreement_in_pytorch, in_process

torch = pytest.importorskip("torch")
segmenter = pytest.importorskip("hangtag.training.trainers.segmenter")
loops = pytest.importorskip("hangtag.training.trainers.loop")


def first(name, models):
    (record,) = hangtag.run(IMAGES / f"{name}.jpg", models=models)
    return record.garments[0] if record.garments else None


def test_any_allowed_part_is_as_good_as_another():
    def loss(said):
        logits = torch.full((1, SEAM + 1, 4, 4), -9.0)
        logits[0, said] = 9
        shape = (1, segmenter.LABEL_SIDE, segmenter.LABEL_SIDE)
        allowed = torch.full(shape, 1 << PartLabel.TOP | 1 << PartLabel.OUTER, dtype=torch.uint8)
        return segmenter.loss_of(logits, allowed, torch.zeros(shape, dtype=torch.int8)).item()

    assert loss(PartLabel.TOP) == pytest.approx(loss(PartLabel.OUTER), abs=1e-5)
    assert loss(PartLabel.TOP) < 0.01 < loss(PartLabel.SKIRT) < loss(PartLabel.SKIN)


def taught(loop, stop_at=None, review=None):
    """The weights of a small network after a course, and the steps that it was given."""
    torch.manual_seed(0)
    network, given = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1)), []

    def batches(steps):
        for step in steps:
            if step == stop_at:
                raise KeyboardInterrupt
            given.append(step)
            yield [torch.full((4, 3), float(step))]

    groups = [{"params": network.parameters(), "lr": 0.1}]
    loop.run(network, groups, batches, lambda x: network(x).square().mean(), review)
    return network[1].weight.tolist(), given


def test_an_interrupted_loop_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "CHECKPOINT_SECONDS", -1)
    broken = loops.TrainingLoop(tmp_path / "broken.pt", 10)
    with pytest.raises(KeyboardInterrupt):
        taught(broken, stop_at=6)
    assert taught(broken) == (
        taught(loops.TrainingLoop(tmp_path / "whole.pt", 10))[0],
        [6, 7, 8, 9],
    )
    with pytest.raises(HangtagError, match="other data or options"):
        taught(loops.TrainingLoop(tmp_path / "broken.pt", 10, recipe="another"))


def test_muon_resumes_exactly_and_learns(tmp_path):
    from hangtag.training.trainers.muon import Muon

    def trained(interrupted):
        torch.manual_seed(0)
        network, x = torch.nn.Conv2d(8, 8, 3, padding=1), torch.randn(4, 8, 6, 6)
        optimiser = Muon(network.parameters(), lr=0.03, fused=True)
        for step in range(60):
            if step == 30 and interrupted:
                torch.save(optimiser.state_dict(), tmp_path / "state")
                optimiser = Muon(network.parameters(), lr=0.03, fused=True)
                optimiser.load_state_dict(torch.load(tmp_path / "state"))
            (loss := (network(x) - x).square().mean()).backward()
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    assert trained(False) == trained(True) < 0.1


def test_a_class_of_ones_own_is_no_longer_among_the_non_garments():
    from hangtag.training.trainers.prompts import prompts_for

    own = Taxonomy({"upper": {"top": ["t-shirt"]}, "head": {"headwear": ["hat"]}})
    others = [sentences[0] for label, sentences in prompts_for(own) if label == OTHER]
    assert "a beanie" in others and not [one for one in others if one.endswith(" hat")]


def test_a_stage_ends_after_three_reviews_without_a_new_low(tmp_path):
    loop, losses = loops.TrainingLoop(tmp_path / "stage.pt", 40), iter([5, 4, 6, 3, 4, 4, 4, 1])
    assert len(taught(loop, review=(2, losses.__next__))[1]) == 14
    assert taught(loop)[1] == []


def test_a_further_trained_segmenter_runs_and_matches_its_weights(outlined, tmp_path):
    in_process("train", "segmenter", outlined, "--out", tmp_path, "--steps", 2)
    assert Models(tmp_path).segmenter_version != Models().segmenter_version
    assert Models(tmp_path).classifier_version == Models().classifier_version
    assert first("jeans", tmp_path).subclass == "jeans"
    assert not any(path.is_dir() for path in tmp_path.iterdir())

    network = segmenter.SegmenterNetwork().eval()
    network.load_state_dict(segmenter.load_file(tmp_path / "segmenter.safetensors"))
    pixels = np.array(Image.open(IMAGES / "jeans.jpg").resize((224, 224)))[None]
    exported = CpuNetwork(tmp_path / "segmenter.onnx", 1, exact=True)(pixels)
    np.testing.assert_allclose(exported, network(torch.from_numpy(pixels)).detach(), atol=0.2)
    assert b"site-packages" not in (tmp_path / "segmenter.onnx").read_bytes()


def test_a_segmenter_is_not_trained_on_classes_alone(wardrobe, tmp_path):
    with pytest.raises(HangtagError, match="hangtag label"):
        in_process("train", "segmenter", wardrobe, "--out", tmp_path)


def test_the_classifier_learns_a_shops_own_use_of_a_name(tmp_path):
    (folder := tmp_path / "data" / "maxi-skirt").mkdir(parents=True)
    for number in range(12):
        Image.open(IMAGES / "pleated-skirt.jpg").rotate(number - 6).save(folder / f"{number}.jpg")
    assert first("pleated-skirt", None).subclass in ("mini-skirt", "midi-skirt")  # a near tie
    in_process("train", "classifier", folder.parent, "--out", tmp_path / "new")
    names = [first(name, tmp_path / "new").subclass for name in ("pleated-skirt", "jeans")]
    assert names == ["maxi-skirt", "jeans"]


@pytest.mark.parametrize(
    ("backbone", "hierarchy", "networks"), [("lenet5", "zone", 3), ("cnn", "flat", 1)]
)
def test_the_hierarchy_papers_networks_learn(wardrobe, tmp_path, backbone, hierarchy, networks):
    design = "--backbone", backbone, "--hierarchy", hierarchy, "--side", 32, "--epochs", 120
    for path in wardrobe.glob("*/*"):  # twins, so that what is held out is also taught
        (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True)
        for number in range(3):
            shutil.copy(path, folder / f"{number}.jpg")
    in_process("train", "classifier", tmp_path / "data", "--out", out := tmp_path / "new", *design)
    assert len(list(out.glob("crops-*.onnx"))) == networks
    assert (first("jeans", out).subclass, first("handbag", out)) == ("jeans", None)
    assert first("sundress", out).superclass == "dress"
    assert agreement_in_pytorch(graphs(Models(out), tmp_path)[-1]) > 0.9999


def test_a_pretrained_backbone_is_tuned_in_four_stages(wardrobe, tmp_path, monkeypatch):
    stages, run = [], loops.TrainingLoop.run

    def noted(loop, network, groups, *others):
        stages.append(sum(one.numel() for one in network.parameters() if one.requires_grad))
        run(loop, network, groups, *others)

    monkeypatch.setattr(loops.TrainingLoop, "run", noted)
    design = "--backbone", "resnet18.a1_in1k", "--hierarchy", "flat", "--side", 64, "--epochs", 1
    in_process("train", "classifier", wardrobe, "--out", tmp_path, *design)
    assert [round(count / 1e6, 1) for count in stages] == [0, 8.4, 10.5, 11.2]
    assert agreement_in_pytorch(graphs(Models(tmp_path), tmp_path)[-1]) > 0.9999


@pytest.mark.parametrize("name", ["torchvision/mobilenet_v3_small", "vit_tiny_patch16_224"])
def test_backbones_are_found_by_name(name):
    from hangtag.training.trainers.networks import backbone_named

    assert backbone_named(name, False, 64, 5)(torch.zeros(2, 64, 64, 3)).shape == (2, 5)
    with pytest.raises(HangtagError, match="give a timm name"):
        backbone_named(f"{name}x", False, 64, 5)


def test_a_taxonomy_of_ones_own_needs_no_photos(tmp_path, capsys):
    in_process("train", "taxonomy")
    tree = json.loads(capsys.readouterr().out)
    tree["upper"]["top"].remove("long-sleeve-tee")
    tree["upper"]["nautical"] = {"Breton top": ["a long sleeve top with navy sailor stripes"]}
    tree["carried"] = {"bag": ["handbag"]}
    (tmp_path / "ours.json").write_text(json.dumps(tree), "utf-8-sig")
    in_process("train", "taxonomy", tmp_path / "ours.json", "--out", out := tmp_path / "new")

    records = hangtag.run(IMAGES, models=out, out=tmp_path / "results")
    names = {(g.zone, g.superclass, g.subclass) for record in records for g in record.garments[:1]}
    assert names > {("upper", "nautical", "Breton top"), ("carried", "bag", "handbag")}
    assert ("lower", "bottom", "jeans") in names and all(record.price for record in records)
    in_process("results", tmp_path / "results", "--category", "nautical")
    assert len(capsys.readouterr().out.splitlines()) == 1


def test_a_tower_is_not_made_from_a_handful_of_photos(wardrobe, tmp_path):
    with pytest.raises(HangtagError, match="96 views or more"):
        in_process("train", "tower", wardrobe, "--out", tmp_path)


def test_distilling_brings_the_quick_tower_nearer_the_published_one(engines, tmp_path, monkeypatch):
    from hangtag.training.trainers import tower

    monkeypatch.setattr(tower, "LEARNING_RATE", 1e-4)
    pixels = decode((IMAGES / "hoodie.jpg").open("rb")).pixels
    figures, weights = (
        [(pixels, engines.segmenter([pixels])[0])],
        tower_weights(Settings.load().cache_folder),
    )
    prompts, loop = engines.classifier.head.prompts, loops.TrainingLoop(tmp_path / "tower.pt", 5)
    changes = tower.train_tower(weights, figures, prompts, loop, tmp_path / "teacher")
    (example_of,) = tower.teacher_examples(weights, figures, tmp_path / "teacher")

    def likeness(changes):
        graph = TowerWriter(weights, changes).write().SerializeToString()
        ours = CpuNetwork(graph, 1, exact=True)(*(x[None] for x in tower_inputs(*figures[0])))[0, 0]
        ours, theirs = (
            torch.from_numpy(prompts @ x * 58 / np.linalg.norm(x))
            for x in (ours, example_of.answer[0])
        )
        return (theirs.softmax(0) @ ours.log_softmax(0)).item()

    learned = ("up/", "down/", "positions")
    assert likeness(changes) > likeness(
        {k: v for k, v in changes.items() if not k.startswith(learned)}
    )


def test_our_tower_equals_the_published_model():
    from transformers import SiglipVisionConfig, SiglipVisionModel

    cache = Settings.load().cache_folder
    weights = tower_weights(cache)
    published = SiglipVisionModel(SiglipVisionConfig()).eval()
    names = published.state_dict()
    published.load_state_dict(
        {n: torch.tensor(weights(n.removeprefix("vision_model."))) for n in names}
    )
    pixels = np.array(Image.open(IMAGES / "jeans.jpg").resize((160, 160)))[None]
    scaled = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    expected = published(scaled, interpolate_pos_encoding=True).pooler_output.detach()
    tower = CpuNetwork(TowerWriter(weights, {}).write().SerializeToString(), 1, exact=True)
    np.testing.assert_allclose(
        tower(pixels, np.zeros((1, TOWER_REGIONS, 100), np.float32))[:, 0], expected, atol=2e-3
    )
