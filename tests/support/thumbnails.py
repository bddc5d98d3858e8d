"""What a location holds of thumbnails."""

from hangtag.market.catalogue import Catalogue
from hangtag.market.thumbnails import Thumbnails


def thumbnails_in(location):
    """By job and id."""
    catalogue = Catalogue.open(str(location))
    with catalogue.query() as database:
        rows = database.sql("select job, id, position from offers order by recency").fetchall()
    found = Thumbnails(catalogue).get([position for _, _, position in rows])
    return {(job, id): preview for (job, id, _), preview in zip(rows, found, strict=True)}


def thumbnail_files(location):
    return sorted(path for path in location.glob("_thumbnails/**/*") if path.is_file())
