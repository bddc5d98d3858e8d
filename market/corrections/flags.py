"""How a corrected product is marked."""

import pyarrow as pa
from pyarrow import compute

CORRECTED_FLAG, FOLLOWS_FLAG = "corrected", "follows_correction"


def correction_flags(flags: pa.ChunkedArray) -> pa.ChunkedArray:
    """For each cell of flags, a list of those that come of corrections."""
    cells = compute.unique(flags)
    ours = (CORRECTED_FLAG, FOLLOWS_FLAG)
    kept = [[flag for flag in (cell or "").split() if flag in ours] for cell in cells.to_pylist()]
    return compute.take(pa.array(kept, pa.list_(pa.string())), compute.index_in(flags, cells))
