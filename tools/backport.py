"""Copies the source as Python 3.13 can run it: `python -m tools.backport FOLDER`.

detectron2 has no build for 3.14, and `make paper` installs this copy beside it.
"""

import ast
import re
import shutil
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
BARE_EXCEPT_LIST = re.compile(r"except ([\w.]+(?:, [\w.]+)+):")


def for_python_313(source: str) -> str:
    """Defers annotations, puts lists of exceptions in brackets, and takes zstd from a package."""
    module = ast.parse(source)
    start = module.body[0].end_lineno if ast.get_docstring(module) else 0
    source = source.replace("from compression import zstd", "from backports import zstd")
    lines = BARE_EXCEPT_LIST.sub(r"except (\1):", source).splitlines(keepends=True)
    return "".join([*lines[:start], "from __future__ import annotations\n", *lines[start:]])


def backport(out: Path) -> None:
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    shutil.rmtree(out, ignore_errors=True)
    for folder in tomllib.loads(project)["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, out / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for path in out.rglob("*.py"):
        path.write_text(for_python_313(path.read_text("utf-8")), "utf-8")
    shutil.copy(ROOT / "README.md", out)
    project = re.sub("requires-python = .*", 'requires-python = ">=3.13"', project)
    (out / "pyproject.toml").write_text(project, "utf-8")


if __name__ == "__main__":
    backport(Path(sys.argv[1]))
