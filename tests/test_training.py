"""Needs the `train` extra."""

import numpy as np
import pytest
from PIL import Image

from hangtag.engines import models
from hangtag.engines.cpu import CpuNetwork
from hangtag.engines.parts import SEAM, Part
from hangtag.shared.settings import Settings
from tests.helpers import IMAGES

torch = pytest.importorskip("torch")
segmenter = pytest.importorskip("hangtag.training.segmenter")


@pytest.fixture
def photos(tmp_path):
    """The three kinds of folder, each holding the red T-shirt."""
    image = Image.open(IMAGES / "t-shirt.jpg").resize((240, 300))
    red = np.asarray(image)[..., 1] < 120
    for name in ("street", "home", "studio", "outlines"):
        (tmp_path / name).mkdir()
        image.save(tmp_path / name / "a.jpg")
        Image.fromarray(red.astype(np.uint8)).save(tmp_path / name / "a.png")
        rows = "image,split,mask,superclass\na.jpg,train,a.png,top\nunread.jpg,dev,unread.png,top\n"
        (tmp_path / name / "labels.csv").write_text(rows)
    (tmp_path / "street" / "legend.csv").write_text("value,name,meaning\n0,null,\n1,t-shirt,top\n")
    return tmp_path


def test_any_allowed_part_is_as_good_as_another():
    def loss(said):
        logits = torch.full((1, SEAM + 1, 4, 4), -9.0)
        logits[0, said] = 9
        shape = (1, segmenter.LABEL_SIDE, segmenter.LABEL_SIDE)
        allowed = torch.full(shape, 1 << Part.TOP | 1 << Part.OUTER, dtype=torch.uint8)
        return segmenter.loss_of(logits, allowed, torch.zeros(shape, dtype=torch.int8)).item()

    assert loss(Part.TOP) == pytest.approx(loss(Part.OUTER), abs=1e-5)
    assert loss(Part.TOP) < 0.01 < loss(Part.SKIRT) < loss(Part.SKIN)


def test_training_resumes_and_its_export_matches_torch(photos):
    checkpoint = photos / "segmenter.pt"
    with torch.compiler.set_stance("force_eager"):
        segmenter.train_segmenter(photos, photos / "outlines", checkpoint, steps=1)
        segmenter.train_segmenter(photos, photos / "outlines", checkpoint, steps=2)
    state = torch.load(checkpoint, map_location="cpu")
    assert state["optimiser"]["state"][0]["step"] == 2

    segmenter.export_segmenter(checkpoint, photos / "segmenter.onnx")
    network = segmenter.SegmenterNetwork().eval()
    network.load_state_dict(state["network"])
    pixels = next(segmenter.batches(photos, photos / "outlines", [0]))[0][:3]
    exported = CpuNetwork(photos / "segmenter.onnx", 1, exact=True)(pixels.numpy())
    np.testing.assert_allclose(exported, network(pixels).detach(), atol=2e-3, rtol=1e-3)
    assert b"site-packages" not in (photos / "segmenter.onnx").read_bytes()


def test_our_tower_equals_the_published_model():
    from transformers import SiglipVisionConfig, SiglipVisionModel

    cache = Settings.load().cache_folder
    weights = models.tower_weights(cache)
    published = SiglipVisionModel(SiglipVisionConfig()).eval()
    names = published.state_dict()
    published.load_state_dict(
        {n: torch.tensor(weights(n.removeprefix("vision_model."))) for n in names}
    )
    pixels = np.array(Image.open(IMAGES / "jeans.jpg").resize((160, 160)))[None]
    scaled = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    expected = published(scaled, interpolate_pos_encoding=True).pooler_output.detach()
    tower = CpuNetwork(models.tower_graph(cache, int8=False), 1, exact=True)
    np.testing.assert_allclose(
        tower(pixels, np.zeros((1, 16, 100), np.float32))[:, 0], expected, atol=2e-3
    )
