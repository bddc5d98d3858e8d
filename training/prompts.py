"""Makes the parts of the classifier that need no labels: its prompts and its 8-bit ranges."""

import random
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer, SiglipTextModel

from hangtag.engines.classifier import CLASSES, OTHER
from hangtag.engines.cpu import CpuNetwork
from hangtag.engines.models import SIGLIP, SIGLIP_REVISION, tower_weights
from hangtag.engines.parts import TOWER_GRID, TOWER_REGIONS, TOWER_SIDE
from hangtag.engines.regions import WHOLE_PICTURE, cut
from hangtag.engines.siglip_graph import TowerWriter
from hangtag.training.photos import read_photos
from hangtag.training.samples import read_pixels

PHOTOS_PER_FOLDER = 32


def write_prompt_head(out: Path) -> None:
    """Embeds the phrases of prompts.toml, in the order of CLASSES, with no correction yet."""
    prompts = tomllib.loads(files("hangtag.training").joinpath("prompts.toml").read_text("utf-8"))
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP, revision=SIGLIP_REVISION)
    tower = SiglipTextModel.from_pretrained(SIGLIP, revision=SIGLIP_REVISION).eval()

    @torch.inference_mode()
    def embed(phrase: str, templates: list[str]) -> np.ndarray:
        texts = [template.format(phrase) for template in templates]
        tokens = tokenizer(texts, padding="max_length", return_tensors="pt").input_ids
        vectors = torch.nn.functional.normalize(tower(tokens).pooler_output.float())
        return torch.nn.functional.normalize(vectors.mean(0), dim=0).numpy()

    labels, embeddings = [], []
    for label in CLASSES:
        templates = prompts["other_templates" if label == OTHER else "templates"]
        for phrase in prompts["other"] if label == OTHER else prompts["subclasses"][label]:
            labels.append(label)
            embeddings.append(embed(phrase, templates))
    correction = np.zeros((len(embeddings[0]), len(CLASSES)), np.float16)
    np.savez(out, labels=labels, embeddings=np.array(embeddings, np.float16), correction=correction)


def write_tower_ranges(folders: list[Path], cache_folder: Path, out: Path) -> None:
    """Records how low and high each channel goes on real photos, for rounding to 8 bits."""
    writer = TowerWriter(tower_weights(cache_folder), ranges=None)
    model = writer.write()
    # The pooling head is small and stays in floating point.
    watched = {name: x for name, x in writer.linear_inputs.items() if name.startswith("encoder")}
    for value in watched.values():
        model.graph.output.add().name = value
    network = CpuNetwork(model.SerializeToString(), threads=1, exact=True)

    everywhere = np.zeros((1, TOWER_REGIONS, TOWER_GRID**2), np.float32)
    extremes: dict[str, list[np.ndarray]] = {name: [] for name in watched}
    for folder in folders:
        for photo in random.Random(0).sample(read_photos(folder), PHOTOS_PER_FOLDER):
            pixels = cut(read_pixels(photo), WHOLE_PICTURE, TOWER_SIDE)
            _, *activations = network.outputs(pixels[None], everywhere)
            for name, (tokens,) in zip(watched, activations, strict=True):
                extremes[name] += [tokens.min(axis=0), tokens.max(axis=0)]
    ranges = {name: [np.min(seen, axis=0), np.max(seen, axis=0)] for name, seen in extremes.items()}
    np.savez(out, allow_pickle=False, **{k: np.array(v, np.float16) for k, v in ranges.items()})
