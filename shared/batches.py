"""Batches of an input that may fail part of the way."""

from collections.abc import Iterable, Iterator

BATCH = 500  # so that handing one over costs little beside its work


def batches_of[T](items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    """What was read before a problem is given before that is raised."""
    batch, problem = [], None
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception as error:
        problem = error
    if batch:
        yield batch
    if problem:
        raise problem
