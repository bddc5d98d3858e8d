"""Work on many photos at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from hangtag.shared.settings import usable_cores


def on_all_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], doing: str
) -> Iterator[Result]:
    """In order, with progress."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        yield from tqdm(pool.map(work, items), doing, len(items), mininterval=1, unit="photo")
    finally:
        pool.shutdown(cancel_futures=True)
