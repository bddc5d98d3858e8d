"""Where a row's photo is. What was crawled names no file, except inside the folder of `--base`."""

import os
from pathlib import PurePath

from hangtag.shared.locations import REFUSED, is_web, resolve, scheme_of


def is_inside(path: str, folder: str, follow_links: bool) -> bool:
    full = os.path.realpath if follow_links else os.path.abspath
    return "\0" not in path and PurePath(full(path)).is_relative_to(full(folder))


def locate(image: str, page: str, home: str, base: str | None) -> str:
    """The photo's URL or path. `page` is the product's `url`; `home` the feed's folder or URL."""
    if is_web(image):
        return image
    remote = bool(scheme_of(home))
    if is_web(site := base or home):
        found = resolve(image, site)
        return found if scheme_of(found) else REFUSED + image
    path = resolve(image, base or ("/" if remote else home))
    if scheme_of(path):
        return path
    crawled = remote or is_web(page)
    if base:
        return path if is_inside(path, base, follow_links=crawled) else REFUSED + image
    if not crawled:
        return path
    # If there is such a file, the user may have meant it, and is told how to say so.
    if is_web(page) and (remote or not os.path.exists(path)):
        return locate(image, "", page, None)
    return REFUSED + image
