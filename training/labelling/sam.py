"""Model-labelled masks for photos of one garment, drawn by SAM 2 to teach the segmenter."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from transformers import Sam2Config, Sam2Model

from hangtag.engines.segmentation.labels import PartLabel
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, cut
from hangtag.shared.images import Picture
from hangtag.training.data.photos import IMAGENET_MEAN, IMAGENET_STD, Mark, Photo
from hangtag.training.labelling.pseudo_labels import Proposal
from hangtag.training.trainers.loop import best_device, mixed_precision

TEACHER = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half the teacher's own, which is four times cheaper and enough for one large object
CORNERS = [(0.02, 0.02), (0.98, 0.02), (0.02, 0.98), (0.98, 0.98)]


def load_teacher() -> Sam2Model:
    config = Sam2Config.from_pretrained(TEACHER)
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    config.prompt_encoder_config.image_size = SIDE
    return Sam2Model.from_pretrained(TEACHER, config=config).eval().to(best_device())


def is_one_object(mask: np.ndarray) -> bool:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return bool(0.1 < mask.mean() < 0.85 and border.mean() < 0.2)


@torch.inference_mode()
def outline(teacher: Sam2Model, picture: Picture, legs: bool) -> tuple[np.ndarray | None, float]:
    """The garment's mask, and how little it changes with the threshold."""
    tensor = partial(torch.tensor, device=teacher.device)
    pixels = (cut(picture.pixels, WHOLE_PICTURE, SIDE) - IMAGENET_MEAN) / IMAGENET_STD
    features = teacher.get_image_embeddings(tensor(pixels).permute(2, 0, 1)[None])

    # Trousers have a gap in the middle of the photo, so they are pointed at by the hips.
    inside = [(0.42, 0.3), (0.58, 0.3)] if legs else [(0.4, 0.4), (0.58, 0.65)]
    guesses = teacher(
        image_embeddings=features,
        input_points=tensor([[inside + CORNERS]]) * SIDE,
        input_labels=tensor([[[1] * len(inside) + [0] * len(CORNERS)]]),
    ).pred_masks[0, 0]
    # Smaller guesses are a print or a pocket.
    mask = max(filter(is_one_object, (guesses > 0).cpu().numpy()), key=np.sum, default=None)
    if mask is None:
        return None, 0

    # Points give ragged masks; the box around one gives a clean one.
    for _ in range(2):
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        box = tensor([[[x - 1.0, y - 1, x + width + 1, y + height + 1]]]) * SIDE / len(mask)
        answer = teacher(image_embeddings=features, input_boxes=box, multimask_output=False)
        logits = answer.pred_masks[0, 0, 0].float().cpu().numpy()
        mask = logits > 0
    if not is_one_object(mask):
        return None, 0
    enlarged = cv2.resize(logits, picture.size, interpolation=cv2.INTER_CUBIC)
    return enlarged > 0, float((logits > 1).sum() / (logits > -1).sum())


def propose_outline(photo: Photo, teacher: Sam2Model) -> Proposal:
    """For a photo of one unworn garment whose class is known."""
    if not photo.product:
        return Proposal(replace(photo, marks=()), 0, "the teacher needs the photo's class")
    with mixed_precision(teacher.device):
        mask, stability = outline(
            teacher, photo.picture(), photo.product.parts == (PartLabel.BOTTOM,)
        )
    marks = () if mask is None else (Mark.of(photo.product, mask),)
    doubt = "" if marks else "no single object was found"
    return Proposal(replace(photo, product=None, marks=marks), stability, doubt)
