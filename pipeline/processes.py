"""Processes that decode photos and work on masks, while the networks stay in the main one.

Beside a GPU that work is the limit, and Python's lock would keep threads to a core or two.
"""

import io
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hangtag.engines.backends.dispatcher import EngineFailure
from hangtag.engines.loading import Engines, assemble
from hangtag.engines.model_folder import Models
from hangtag.pipeline.garments import VisionOptions, VisionOutcome, find_garments
from hangtag.pipeline.photos import Download, attempt
from hangtag.shared.errors import ProductError
from hangtag.shared.images import decode


class VisionProcess:
    """Belongs to one thread."""

    def __init__(self, engines: Engines) -> None:
        self.networks, self.folder = engines.networks, engines.models.folder
        self._start()

    def _start(self) -> None:
        # Not through multiprocessing, which would run the caller's own script again.
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    __name__,
                    str(theirs.fileno()),
                    self.folder,
                    *self.networks,
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the main process to handle
            )

    def find_garments(
        self, downloads: Sequence[Download], options: Sequence[VisionOptions]
    ) -> list[VisionOutcome]:
        contents = [attempt(download, lambda file: file.read()) for download in downloads]
        readable = [(c, m) for c, m in zip(contents, options, strict=True) if isinstance(c, bytes)]
        outcomes = iter(self._exchange(readable) if readable else [])
        return [next(outcomes) if isinstance(content, bytes) else content for content in contents]

    def _exchange(
        self, photos: list[tuple[bytes, VisionOptions]], tries: int = 2
    ) -> list[VisionOutcome]:
        try:
            self.pipe.send(photos)
            while isinstance(message := self.pipe.recv(), tuple):
                self.pipe.send(self.networks[message[0]](*message[1]))
            return list(message)
        except EOFError, ConnectionError:
            self.close()
            if (status := self.process.returncode) > 0:  # no signal: it cannot run at all
                raise EngineFailure(f"a decoding process ended with status {status}") from None
            self._start()
        if len(photos) == 1 and tries == 1:
            return [ProductError("worker_crashed", "decoding this photo kills its process")]
        return [one for photo in photos for one in self._exchange([photo], tries=1)]

    def close(self) -> None:
        self.pipe.close()
        self.process.wait()


def serve(pipe: Connection[Any, Any], models: Models, names: Sequence[str]) -> None:
    def network(name: str, *inputs: np.ndarray) -> np.ndarray:
        pipe.send((name, inputs))
        return np.asarray(pipe.recv())

    cv2.setNumThreads(1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends when its pipe does
    engines = assemble(models, {name: partial(network, name) for name in names})
    while True:
        contents, options = zip(*pipe.recv(), strict=True)
        pictures = [attempt(io.BytesIO(content), decode) for content in contents]
        pipe.send(find_garments(engines, pictures, options))


if __name__ == "__main__":
    try:
        serve(Connection(int(sys.argv[1])), Models(Path(sys.argv[2])), sys.argv[3:])
    except EOFError, ConnectionError:
        sys.exit()
