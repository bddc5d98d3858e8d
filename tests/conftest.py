import os
import shutil

import pytest
from hypothesis import settings

from hangtag.engines.backends import nvidia
from hangtag.engines.loading import load_engines
from hangtag.shared.settings import Settings
from tests.support.fleet import Fleet
from tests.support.helpers import IMAGES, in_process, skip_unless
from tests.support.shop import Shop
from tools.servers import Minio, Redis, program

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith(("HANGTAG_", "AWS_")) and name != "HANGTAG_CACHE":
        del os.environ[name]
# The tests' own servers are never behind the machine's proxy.
os.environ["NO_PROXY"] = (
    f"{os.environ.pop('no_proxy', os.getenv('NO_PROXY', ''))},127.0.0.1,localhost"
)
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy-key",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_EC2_METADATA_DISABLED="true",
    HANGTAG_BACKEND="cpu" if nvidia.gpus() else "auto",
    HANGTAG_VISION_CACHE_MB="0",  # it outlives a run; tests of it turn it on
    HF_HUB_DISABLE_TELEMETRY="1",
)


@pytest.fixture(scope="session")
def engines():
    return load_engines(Settings.load())


@pytest.fixture(scope="session")
def wardrobe(tmp_path_factory):
    """The examples, in a folder for each class as a user might name them."""
    pytest.importorskip("supervision")
    root = tmp_path_factory.mktemp("wardrobe")
    folders = {"T-Shirts": "t-shirt", "Hoodie": "hoodie", "jeans": "jeans", "Bags": "handbag"}
    for folder, name in (folders | {"midi_skirt": "pleated-skirt", "Dresses": "sundress"}).items():
        (root / folder).mkdir()
        shutil.copy(IMAGES / f"{name}.jpg", root / folder)
    return root


@pytest.fixture(scope="session")
def outlined(wardrobe, tmp_path_factory):
    """The wardrobe as a model-labelled COCO dataset."""
    out = tmp_path_factory.mktemp("outlined")
    in_process("label", wardrobe, "--out", out, "--confidence", 0.5)
    return out


@pytest.fixture
def shop():
    with Shop() as server:
        yield server


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def minio():
    skip_unless(program("minio"), "minio")
    with Minio() as server:
        yield server


@pytest.fixture
def fleet(redis, tmp_path):
    with Fleet(redis, tmp_path) as started:
        yield started
