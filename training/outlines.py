"""Model-labelled masks for photos of one garment, drawn by SAM 2 to teach the segmenter."""

import random
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from tqdm import tqdm
from transformers import Sam2Config, Sam2Model

from hangtag.training.photos import IMAGENET_MEAN, IMAGENET_STD, Photo, read_photos
from hangtag.training.precision import mixed_precision

TEACHER = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half the teacher's own, which is four times cheaper and enough for one large object
MIN_STABILITY = 0.95
CORNERS = [(0.02, 0.02), (0.98, 0.02), (0.02, 0.98), (0.98, 0.98)]


def load_teacher() -> Sam2Model:
    config = Sam2Config.from_pretrained(TEACHER)
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    config.prompt_encoder_config.image_size = SIDE
    return Sam2Model.from_pretrained(TEACHER, config=config).eval()


def is_one_object(mask: np.ndarray) -> bool:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return bool(0.1 < mask.mean() < 0.85 and border.mean() < 0.2)


@torch.inference_mode()
def outline(teacher: Sam2Model, photo: Photo) -> np.ndarray | None:
    """The garment's mask, or None where the teacher is unsure."""
    image = Image.open(photo.image).convert("RGB")
    pixels = (np.asarray(image.resize((SIDE, SIDE))) - IMAGENET_MEAN) / IMAGENET_STD
    features = teacher.get_image_embeddings(torch.from_numpy(pixels).permute(2, 0, 1)[None])

    # Trousers have a gap in the middle of the photo, so they are pointed at by the hips.
    legs = photo.superclasses == ("bottom",)
    inside = [(0.42, 0.3), (0.58, 0.3)] if legs else [(0.4, 0.4), (0.58, 0.65)]
    guesses = teacher(
        image_embeddings=features,
        input_points=torch.tensor([[inside + CORNERS]]) * SIDE,
        input_labels=torch.tensor([[[1] * len(inside) + [0] * len(CORNERS)]]),
    ).pred_masks[0, 0]
    # Smaller guesses are a print or a pocket.
    mask = max(filter(is_one_object, (guesses > 0).numpy()), key=np.sum, default=None)
    if mask is None:
        return None

    # Points give ragged masks; the box around one gives a clean one.
    for _ in range(2):
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        box = torch.tensor([[[x - 1.0, y - 1, x + width + 1, y + height + 1]]]) * SIDE / len(mask)
        answer = teacher(image_embeddings=features, input_boxes=box, multimask_output=False)
        logits = answer.pred_masks[0, 0, 0].float().numpy()
        mask = logits > 0
    if not is_one_object(mask) or (logits > 1).sum() < MIN_STABILITY * (logits > -1).sum():
        return None
    return np.asarray(cv2.resize(logits, image.size, interpolation=cv2.INTER_CUBIC) > 0)


def draw_outlines(folder: Path, out: Path, per_class: int) -> None:
    """Outline up to `per_class` unmasked photos of each superclass. A rerun skips those it kept."""
    photos = [photo for photo in read_photos(folder) if photo.mask is None]
    random.Random(0).shuffle(photos)
    by_class: dict[tuple[str, ...], list[Photo]] = {}
    for photo in photos:
        by_class.setdefault(photo.superclasses, []).append(photo)
    chosen = [photo for group in by_class.values() for photo in group[:per_class]]
    out.mkdir(parents=True, exist_ok=True)
    teacher = load_teacher()
    with mixed_precision(torch.device("cpu")):
        for photo in tqdm(chosen, unit="photo"):
            target = out / f"{photo.image.stem}.png"
            if not target.exists() and (mask := outline(teacher, photo)) is not None:
                Image.fromarray(mask).save(target)
