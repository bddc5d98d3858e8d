"""Writes a model folder: a copy of another, with some of its parts replaced."""

import io
import logging
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import torch

from hangtag.engines.model_folder import FORMAT, MANIFEST, TAXONOMY, Models
from hangtag.shared.records import digest
from hangtag.shared.storage.blobs import Folder
from hangtag.training.trainers.loop import TrainingLoop

# Every folder has these, so that any command can start from any folder.
ALWAYS = ("segmenter.onnx", "segmenter.safetensors", "tower.npz", "head.npz")


def exported(network: torch.nn.Module, side: int) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.cpu().eval(),
            (torch.zeros(2, side, side, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes source paths on everything it writes.
    graph = model.graph
    for items in (
        [graph],
        graph.node,
        graph.input,
        graph.output,
        graph.value_info,
        graph.initializer,
    ):
        for item in items:
            item.ClearField("metadata_props")
    content: bytes = model.SerializeToString()
    return content


class ModelWriter:
    """Nothing but checkpoints is written to `out` until `save`."""

    def __init__(self, base: Models, out: Path, seed: int = 0, recipe: object = None) -> None:
        self.base, self.out, self.seed = base, Folder(str(out)), seed
        self.out.check(write=True)
        self.checkpoints = self.out.root / "hangtag-checkpoints"
        self.recipe = digest(recipe, base.version(*ALWAYS))
        self.manifest, self.taxonomy = base.manifest, base.taxonomy
        self.files: dict[str, bytes] = {}

    def loop(self, name: str, steps: int) -> TrainingLoop:
        return TrainingLoop(self.checkpoints / f"{name}.pt", steps, self.seed, self.recipe)

    def kept(self, name: str) -> Path:
        """A place for slow work that a rerun of the same command can use."""
        return self.checkpoints / f"{name}-{digest(self.recipe, self.seed)}"

    def put_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        self.files[name] = file.getvalue()

    def change(self, **fields: object) -> None:
        self.manifest = msgspec.structs.replace(self.manifest, format=FORMAT, **fields)

    def save(self) -> Models:
        names = [*ALWAYS, *(f"{name}.onnx" for name in self.manifest.other_networks)]
        files = {name: self.files.get(name) or self.base.path(name).read_bytes() for name in names}
        files[TAXONOMY] = self.taxonomy.written()
        files[MANIFEST] = msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"
        for name, content in files.items():
            self.out.put(name, content)
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return Models(self.out.root)
