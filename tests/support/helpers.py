import io
import json
import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGES = EXAMPLES / "images"
HANGTAG = str(Path(sys.executable).with_name("hangtag"))


def hangtag(*arguments, status=0, env=None, **options):
    """Runs the installed command and checks how it ended."""
    done = subprocess.run(
        [HANGTAG, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=900,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def in_process(*arguments):
    """For commands that would spend most of their time importing PyTorch."""
    from hangtag.cli import hangtag as command

    command.main(list(map(str, arguments)), standalone_mode=False)


def json_lines(*arguments, **options):
    return [json.loads(line) for line in hangtag(*arguments, **options).stdout.split("\n") if line]


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    file.seek(0)
    return file


def skip_unless(present, what):
    """In CI nothing is skipped for want of a program: the test goes on, and fails."""
    if not (present or os.environ.get("REQUIRE_PROGRAMS")):
        import pytest

        pytest.skip(f"needs {what}")


def agreement_in_pytorch(graph):
    """As the `cuda` back end runs it, but in float32: float16 takes minutes on most CPUs."""
    import torch

    from hangtag.engines.backends.agreement import agreement
    from hangtag.engines.backends.torch_graph import TorchGraph

    network = TorchGraph(graph.exact(), "cpu")
    found = agreement(graph, lambda *inputs: network(*map(torch.from_numpy, inputs)).numpy())
    return min(found.cosine, found.merged_cosine)
