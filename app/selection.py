"""Chooses among stored records."""

from collections.abc import Collection, Iterator

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.results import ResultStore, decode_record
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF
from hangtag.text.words import brand_key


def select(
    store: ResultStore,
    job: str | None = None,
    all_jobs: bool = False,
    status: Collection[str] = (),
    brand: Collection[str] = (),
    category: Collection[str] = (),
) -> Iterator[bytes]:
    """The newest record of each offer is found first, so an outdated one never matches."""
    brands, categories = set(map(brand_key, brand)), {name.lower() for name in category}
    # Records may be in a taxonomy of the user's own, so a name is unknown only once all are read.
    unknown = categories - {*SUPERCLASS_OF, *ZONE_OF, *ZONE_OF.values()}

    def matches(line: bytes) -> bool:
        record = decode_record(line)
        names = {n.lower() for g in record.garments[:1] for n in (g.zone, g.superclass, g.subclass)}
        unknown.difference_update(names)
        return (
            (not status or record.status in status)
            and (not brands or brand_key(record.brand) in brands)
            and (not categories or not categories.isdisjoint(names))
        )

    def matching() -> Iterator[bytes]:
        yield from filter(matches, lines)
        if unknown:
            raise HangtagError(
                f"{min(unknown)!r} is no zone, superclass or subclass; "
                f"try one of {', '.join(ZONE_OF)}"
            )

    lines = store.newest(job, all_jobs).lines()
    return matching() if status or brands or categories else lines
