"""Compact embeddings as arrays."""

import numpy as np
import pyarrow as pa

from hangtag.shared.embeddings import SIZE


def vectors_in(content: bytes | pa.Buffer) -> np.ndarray:
    return np.frombuffer(content, np.int8).reshape(-1, SIZE)


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-9)[:, None])
