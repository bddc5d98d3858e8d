"""Makes the classifier's head for a taxonomy from words alone."""

import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize
from tqdm import tqdm
from transformers import AutoTokenizer, SiglipTextModel
from transformers.utils import logging as transformers_logging

from hangtag.engines.classification.classes import Classes
from hangtag.engines.classification.head import CLOSE_UP, COLOR, classes_in
from hangtag.engines.classification.siglip import SIGLIP, SIGLIP_REVISION, siglip_checkpoint
from hangtag.shared.records import digest
from hangtag.shared.taxonomy import OTHER, Taxonomy

Arrays = dict[str, np.ndarray]


def prompts_for(taxonomy: Taxonomy) -> Iterator[tuple[str, list[str]]]:
    """Each prompt's label, and the sentences whose mean it is."""
    ours = tomllib.loads(
        files("hangtag.training.trainers").joinpath("prompts.toml").read_text("utf-8")
    )
    names = [name.replace("-", " ").lower() for name in taxonomy.superclass_of]
    for name, words in zip(taxonomy.superclass_of, names, strict=True):
        for phrase in taxonomy.phrases(name) or ours["subclasses"].get(name) or [f"a {words}"]:
            yield name, [template.format(phrase) for template in ours["templates"]]
    for phrase in ours["other"]:
        # What a taxonomy lists, such as a scarf, is no longer something else.
        words = f" {phrase} "
        if not any(f" {n.removesuffix('s')}{end} " in words for n in names for end in ("", "s")):
            yield OTHER, [template.format(phrase) for template in ours["other_templates"]]
    for phrase in ours["close_ups"]:
        yield CLOSE_UP, [phrase, f"{phrase}."]
    for family, words in ours["colors"].items():
        for word in words:
            yield (
                f"{COLOR}={family}",
                [template.format(word) for template in ours["color_templates"]],
            )
    for attribute, values in ours["attributes"].items():
        for value, phrases in values.items():
            for phrase in phrases:
                yield f"{attribute}={value}", [phrase, f"a photo of {phrase}."]


def embedded(prompts: list[list[str]], cache: Path) -> Iterator[np.ndarray]:
    siglip_checkpoint(cache)
    transformers_logging.set_verbosity_error()  # it would list the image tower's unused weights
    source = {"revision": SIGLIP_REVISION, "cache_dir": cache / "hub"}
    tokenizer = AutoTokenizer.from_pretrained(SIGLIP, **source)
    tower = SiglipTextModel.from_pretrained(SIGLIP, **source).eval()
    for sentences in tqdm(prompts, "prompts", mininterval=1):
        tokens = tokenizer(sentences, padding="max_length", truncation=True, return_tensors="pt")
        with torch.inference_mode():
            vectors = normalize(tower(tokens.input_ids).pooler_output.float())
        yield normalize(vectors.mean(0), dim=0).numpy()


def carried_over(correction: np.ndarray, old: list[str], new: Classes) -> np.ndarray:
    """A class that stays keeps its correction. A new one gets that of its nearest kin."""
    stays = np.isin(new.names, old)
    kept = np.zeros((len(correction), len(stays)), np.float32)
    kept[:, stays] = correction[:, [old.index(n) for n in new.names if n in old]]
    for index in np.flatnonzero(~stays):
        for kin in (new.same_superclass[index] * stays, new.same_zone[index] * stays):
            if kin.any():
                kept[:, index] = kept @ kin / kin.sum()
                break
    return kept.astype(np.float16)


def head_for(taxonomy: Taxonomy, head: Mapping[str, np.ndarray], cache: Path) -> Arrays:
    """`head`, for another taxonomy. Only prompts that it lacks are embedded."""
    labels, prompts = zip(*prompts_for(taxonomy), strict=True)
    keys = [digest(sentences) for sentences in prompts]
    vectors = dict(zip(head["keys"].tolist(), head["prompts"], strict=True))
    if lacking := {key: one for key, one in zip(keys, prompts, strict=True) if key not in vectors}:
        vectors |= zip(lacking, embedded(list(lacking.values()), cache), strict=True)
    return dict(head) | {
        "labels": np.array(labels),
        "keys": np.array(keys),
        "prompts": np.array([vectors[key] for key in keys], np.float16),
        "correction": carried_over(head["correction"], classes_in(head), Classes(taxonomy)),
    }
