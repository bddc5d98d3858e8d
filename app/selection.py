"""Chooses among stored records."""

from collections.abc import Collection, Iterator

from hangtag.pricing.words import brand_key
from hangtag.shared.errors import HangtagError
from hangtag.shared.store import ResultStore, decode_record
from hangtag.shared.taxonomy import SUPERCLASS_OF, ZONE_OF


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
    if unknown := categories - {*SUPERCLASS_OF, *ZONE_OF, *ZONE_OF.values()}:
        raise HangtagError(
            f"{min(unknown)!r} is no zone, superclass or subclass; try one of {', '.join(ZONE_OF)}"
        )

    def matches(line: bytes) -> bool:
        record = decode_record(line)
        names = {name for g in record.garments[:1] for name in (g.zone, g.superclass, g.subclass)}
        return (
            (not status or record.status in status)
            and (not brands or brand_key(record.brand) in brands)
            and (not categories or not categories.isdisjoint(names))
        )

    lines = store.newest(job, all_jobs).lines()
    return filter(matches, lines) if status or brands or categories else lines
