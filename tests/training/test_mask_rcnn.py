"""The paper's models, trained briefly, exported, imported and run. `make paper` runs these."""

import numpy as np
import pytest
from PIL import Image

import hangtag
from hangtag.engines.backends.cpu import CpuNetwork
from hangtag.engines.backends.graphs import graphs
from hangtag.engines.model_folder import Models
from hangtag.shared.errors import HangtagError
from hangtag.shared.taxonomy import ZONE_OF
from tests.support.helpers import IMAGES, agreement_in_pytorch, in_process

mask_rcnn = pytest.importorskip("hangtag.training.trainers.mask_rcnn", reason="needs detectron2")
torch = pytest.importorskip("torch")


def test_trained_and_exported_it_finds_what_detectron2_does(
    outlined, wardrobe, tmp_path, monkeypatch
):
    built, build = [], mask_rcnn.build
    monkeypatch.setattr(
        mask_rcnn, "build", lambda *a, **k: built.append(build(*a, **k)) or built[0]
    )
    monkeypatch.setattr(mask_rcnn, "BATCH", 2)
    steps = "--steps", 45, "--skin-steps", 15
    in_process("train", "mask-rcnn", outlined, "--out", tmp_path, "--from-scratch", *steps)

    pixels = np.array(Image.open(IMAGES / "jeans.jpg").resize((256, 256)))
    ours = CpuNetwork(tmp_path / "detector.onnx", 1, exact=True)(pixels[None])[0, 0]
    built[0].proposal_generator.pre_nms_topk[False] = 500
    built[0].proposal_generator.post_nms_topk[False] = 200
    built[0].roi_heads.box_predictor.test_score_thresh = 0.01
    with torch.no_grad():
        image = {"image": torch.from_numpy(pixels).permute(2, 0, 1).flip(0)}
        theirs = built[0].inference([image], do_postprocess=False)[0][0]
    box, probabilities, mask = np.split(ours, [4, 13])
    assert probabilities.argmax() == theirs.pred_classes.item() == list(ZONE_OF).index("bottom")
    assert probabilities.max() == pytest.approx(theirs.scores.item(), 1e-3)
    np.testing.assert_allclose(box * 256, theirs.pred_boxes.tensor[0], atol=0.1)
    np.testing.assert_allclose(mask, theirs.pred_masks.ravel(), atol=1e-2)

    design = "--backbone", "resnet18.a1_in1k", "--side", 64, "--epochs", 2, "--models", tmp_path
    in_process("train", "classifier", wardrobe, "--out", out := tmp_path / "whole", *design)
    (record,) = hangtag.run(IMAGES / "jeans.jpg", models=out)
    assert record.garments[0].subclass == "jeans" and record.price
    assert record.versions.segmenter == Models(tmp_path).segmenter_version
    assert min(map(agreement_in_pytorch, graphs(Models(out), tmp_path))) > 0.999


def test_a_checkpoint_is_imported_only_if_it_fits(outlined, tmp_path):
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    config = model_zoo.get_config(mask_rcnn.CONFIG)
    config.MODEL.DEVICE, config.MODEL.ROI_HEADS.NUM_CLASSES = "cpu", 2
    weights = build_model(config).state_dict()
    weights["roi_heads.box_predictor.cls_score.weight"].zero_()
    weights["roi_heads.box_predictor.cls_score.bias"].copy_(torch.tensor([0.1, 0.7, 0.2]).log())
    for name in weights:
        if name.endswith("conv3.norm.weight"):  # untrained, these blow the activations up
            weights[name].zero_()
    torch.save({"model": weights}, checkpoint := tmp_path / "model_final.pth")

    command = "train", "mask-rcnn", outlined, "--out", tmp_path, "--checkpoint", checkpoint
    with pytest.raises(HangtagError, match="of 3 classes"):
        in_process(*command, "--steps", 0, "--classes", "top,skirt,dress")
    in_process(*command, "--steps", 0, "--skin-steps", 1, "--classes", "Tops,Pants")
    assert Models(tmp_path).manifest.detected == ["top", "bottom"]
    found = CpuNetwork(tmp_path / "detector.onnx", 1, exact=True)(np.zeros((1, 256, 256, 3), "u1"))
    assert found[0, 0, 4:6] == pytest.approx([0.1, 0.7], abs=1e-3)
