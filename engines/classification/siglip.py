"""Fetches SigLIP's published weights, and builds a model folder's tower from them."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import safe_open

from hangtag.engines.model_folder import Models, sha256
from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.files import atomic_write

log = logging.getLogger(__name__)

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
SIGLIP_SHA256 = "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
TOWER_FORMAT = 3  # raise it when siglip_graph.py changes what it writes


def siglip_checkpoint(cache_folder: Path) -> Path:
    """The published float weights, downloaded if need be, and verified."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        path = Path(
            hf_hub_download(
                SIGLIP,
                "model.safetensors",
                revision=SIGLIP_REVISION,
                cache_dir=cache_folder / "hub",
            )
        )
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise HangtagError(
            f"cannot download {SIGLIP} from the model hub ({type(error).__name__}); "
            f"check the network, or copy {cache_folder} from a machine that has it"
        ) from error
    if sha256(path) != SIGLIP_SHA256:
        path.resolve().unlink()
        path.unlink(missing_ok=True)
        raise HangtagError(f"the download of {SIGLIP} has the wrong checksum; run again to refetch")
    return path


def tower_weights(cache_folder: Path) -> Callable[[str], np.ndarray]:
    checkpoint = siglip_checkpoint(cache_folder)

    def read(name: str) -> np.ndarray:
        # Opened each time, so that the pages read do not pile up in this process.
        with safe_open(checkpoint, "np") as tensors:
            return np.asarray(tensors.get_tensor(f"vision_model.{name}"))

    return read


def tower_version(models: Models) -> str:
    return f"{TOWER_FORMAT}-{models.version('tower.npz')}"


def tower_graph(models: Models, cache_folder: Path, int8: bool) -> bytes:
    from hangtag.engines.classification.siglip_graph import TowerWriter

    changes = models.arrays("tower.npz")
    changes = {name: one for name, one in changes.items() if int8 or not name.startswith("range/")}
    writer = TowerWriter(tower_weights(cache_folder), changes, fixable=True)
    graph: bytes = writer.write().SerializeToString()
    return graph


def int8_tower(models: Models, cache_folder: Path) -> Path:
    """A file, as runtimes load one in less time and memory than they do bytes."""
    path = cache_folder / f"siglip-int8-{tower_version(models)}.onnx"
    if not path.exists():
        with FileLock(cache_folder / "siglip.lock"):
            if not path.exists():
                log.info("First use: fetching %s (813 MB) into %s", SIGLIP, cache_folder)
                with atomic_write(path) as file:
                    file.write(tower_graph(models, cache_folder, int8=True))
    return path
