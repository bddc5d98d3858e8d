"""Finds the product's photo in a cell that may list, wrap or only pretend to hold one."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hangtag.producer.feeds.columns import NAMES, columns_of
from hangtag.producer.feeds.markup import TAG, Attributes, Renderer, mended
from hangtag.producer.feeds.values import EMPTY, MAX_DEPTH, structured, text_of
from hangtag.shared.locations import IMAGE_SUFFIX

# A lazy loader keeps the photo in data-src, and schema.org's `url` may be a page about it.
KEYS = (
    *"contenturl datasrc dataoriginal datalazysrc datasrcset src originalsrc url srcset".split(),
    *"original large zoom full".split(),
    *NAMES["image_url"],
    *"href path file value edges nodes node".split(),
)
MAX_LIST_CHARACTERS = 20_000  # the first hundred URLs

# A comma or space may be part of a URL, so a list is only cut where another image clearly starts.
NEXT_URL = re.compile(r"[,;|\s]+(?=https?://|//|data:)", re.IGNORECASE)
NEXT_FILE = re.compile(rf"(.*?{IMAGE_SUFFIX})\s*[,;|\n]\s*(?=.*{IMAGE_SUFFIX})", re.I | re.DOTALL)
MAYBE_MORE = re.compile(r"[,;|\s\[<(]")
QUOTED = re.compile(r"""(["'])([^"']*[/.][^"']*)\1""")
CSS_URL = re.compile(r"""\burl\(\s*["']?(.*?)["']?\s*\)""")
SRCSET_ENTRY = re.compile(r"[\s,]*(\S+?)(?:\s+(\d+(?:\.\d+)?)[wx]\s*(?:,|$)|,\s|$)")
SRCSET = re.compile(r"\s\d+(\.\d+)?[wx]\s*(,|$)")
PAGE_ENDINGS = (".html", ".htm", ".mp4", ".webm")
PHOTO = re.compile(rf"{IMAGE_SUFFIX}\b", re.IGNORECASE)
NO_PHOTO = re.compile(r"(data|blob|about|javascript):|no_selection$|#$", re.IGNORECASE)
PLACEHOLDER = re.compile(
    r"placeholder|\bno[-_]?(image|photo)|coming[-_]?soon|\.svg\b"
    r"|\b(blank|spacer|pixel|transparent|loading|loader|spinner|lazy(load)?|1x1)\.(gif|png)",
    re.IGNORECASE,
)


class Pictures(Renderer):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[Any] = []

    def around(self, tag: str, attributes: Attributes, text: str) -> str:
        self.found.append(attributes if tag in ("img", "source") else attributes.get("style"))
        return text


def in_text(text: str, depth: int) -> Iterator[str]:
    text = text[:MAX_LIST_CHARACTERS]
    if "<" in text and TAG.search(text):
        (pictures := Pictures()).render(text)
        tags = [one for one in pictures.found if isinstance(one, dict) or "url(" in (one or "")]
        yield from references(tags, depth + 1)
    elif styled := CSS_URL.search(text):
        yield styled[1]
    elif text[0] == "[" and (quoted := QUOTED.findall(text)):  # a list that was cut off
        yield from (reference.replace("\\/", "/") for _, reference in quoted)
    elif SRCSET.search(text) and max(map(len, text.split())) < 4000:
        entries = SRCSET_ENTRY.findall(text)
        yield from (url for url, _ in sorted(entries, key=lambda entry: -float(entry[1] or 1)))
    else:
        for part in NEXT_URL.split(text):
            while len(part) < 2000 and (listed := NEXT_FILE.match(part)):
                yield listed[1]
                part = part[listed.end() :]
            yield part


def references(value: Any, depth: int = 0) -> Iterator[str]:
    """Every image that a cell names, the best first."""
    if depth > MAX_DEPTH:
        return
    if isinstance(value := structured(value), dict):
        present = columns_of(tuple(value))
        yield from references([value[present[key]] for key in KEYS if key in present], depth + 1)
        # By colour or by view, under keys of the shop's own.
        yield from filter(PHOTO.search, references(list(value.values()), depth + 1))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from references(item, depth + isinstance(item, list | tuple))
    elif text := text_of(value):
        if "&" in text and ("?" in text or "//" in text):  # in a file's name it is no entity
            text = mended(text)
        yield from in_text(text, depth) if MAYBE_MORE.search(text) else [text]


def is_plain(text: str, page: str | None) -> bool:
    """Whether a cell is one reference and no more, as nearly all are."""
    return not (
        text == page
        or MAYBE_MORE.search(text.replace("&amp;", "&") if text.startswith("http") else text)
        or text.partition("?")[0].endswith(PAGE_ENDINGS)
        or (not text.startswith("http") and NO_PHOTO.match(text))
    )


def photo_in(cells: Iterable[Any], page: str | None) -> str | None:
    """`page` is the product's own. A file named as a placeholder is taken if there is no other."""
    placeholder = None
    for cell in cells:
        for reference in references(cell):
            is_page = reference == page and not PHOTO.search(reference)
            if is_page or reference.partition("?")[0].endswith(PAGE_ENDINGS):
                continue
            if reference not in EMPTY and not NO_PHOTO.match(reference):
                if not PLACEHOLDER.search(reference):
                    return reference
                placeholder = placeholder or reference
    return placeholder
