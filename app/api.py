"""hangtag from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from hangtag.producer.feeds import Reading
from hangtag.producer.inputs import Input, check_exists, read_inputs
from hangtag.shared.records import Record
from hangtag.shared.settings import LOCAL_JOB, Settings
from hangtag.shared.store import ResultStore, decode_record

Location = str | os.PathLike[str]


def flattened(inputs: Iterable[Input | Iterable[Input]]) -> Iterator[Input]:
    return chain.from_iterable(
        item if isinstance(item, Iterable) and not isinstance(item, str | Mapping) else [item]
        for item in inputs
    )


def stream(
    *inputs: Input | Iterable[Input],
    out: Location | None = None,
    job: str = LOCAL_JOB,
    **settings: Any,
) -> Iterator[Record]:
    """Yields a record for each offer, in order, in constant memory.

    An input is a feed, image, folder or URL, a dict of a product's fields, or an iterable of those.
    With `out` the records are also stored there, and those it already holds are not made again.
    `settings` are those of `hangtag run`, such as `masks=True`, `colors=3` or `book="book.json"`.
    Raises HangtagError for unusable input or settings; a bad product gets a `failed` record.
    """
    from hangtag.local import LocalRun

    loaded = Settings.load(results=out, **settings)
    check_exists(inputs)
    return iter(LocalRun(read_inputs(flattened(inputs), Reading(), loaded), loaded, job))


def run(
    *inputs: Input | Iterable[Input],
    out: Location | None = None,
    job: str = LOCAL_JOB,
    **settings: Any,
) -> list[Record]:
    """`stream`, run to the end."""
    return list(stream(*inputs, out=out, job=job, **settings))


def results(
    location: Location, *, job: str | None = None, all_jobs: bool = False
) -> Iterator[Record]:
    """Each offer's newest stored record: overall, in `job`, or in each job with `all_jobs`."""
    return map(decode_record, ResultStore(os.fspath(location)).newest(job, all_jobs).lines())
