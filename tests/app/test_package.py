import ast
import inspect
import tomllib
from pathlib import Path

import hangtag
from tests.support.helpers import hangtag as command
from tools.backport import backport

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_version_is_the_same_everywhere():
    assert hangtag.__version__ == PROJECT["project"]["version"]
    assert command("--version").stdout.split()[-1] == hangtag.__version__
    assert f"## {hangtag.__version__}" in (ROOT / "CHANGELOG.md").read_text()


def test_every_source_folder_is_installed():
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    installed = set(PROJECT["tool"]["setuptools"]["package-dir"].values())
    assert folders - installed == {"benchmarks", "tests", "tools"}


def test_public_functions_show_their_signatures():
    functions = filter(inspect.isfunction, (getattr(hangtag, name) for name in hangtag.__all__))
    assert all(inspect.signature(function).parameters for function in functions)


def test_the_copy_for_detectron2_is_python_313(tmp_path):
    backport(tmp_path / "source")
    modules = [ast.parse(p.read_text(), feature_version=(3, 13)) for p in tmp_path.rglob("*.py")]
    assert len(modules) > 100
