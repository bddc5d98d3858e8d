"""Reads what a URL holds: a feed, a Shopify catalogue in pages, or one image."""

import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath

import msgspec

from hangtag.producer.feeds.containers import FEED_SUFFIXES, is_image
from hangtag.producer.feeds.reader import Feed, Reading, opener
from hangtag.shared.credentials import without_password
from hangtag.shared.errors import HangtagError, ProductError
from hangtag.shared.locations import IMAGE_SUFFIXES, host_of
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings

log = logging.getLogger(__name__)

MAX_REMOTE_FEED_BYTES = 4_000_000_000  # the largest feed that Merchant Center takes
REMOTE_FEED_SECONDS = 1800  # that size at about 2 MB a second
SHOPIFY_PAGE_SIZE = 250  # the most that Shopify gives
MAX_PAGES = 1000  # Shopify stops at 25,000 products, which is 834 pages of its default size

FEED_WORD = re.compile(r"\b(csv|tsv|xlsx|xml|jsonl?|rss|atom|feeds?|export)\b", re.IGNORECASE)
WEB_PAGE = re.compile(rb"\W*<(!doctype html|html)", re.IGNORECASE)


def download(url: str, copy: Path, settings: Settings, patient: bool) -> None:
    from hangtag.shared.download.http import HttpClient

    if patient:
        settings = msgspec.structs.replace(settings, download_seconds=REMOTE_FEED_SECONDS)
    with (
        closing(HttpClient(settings)) as http,
        http.get(url, MAX_REMOTE_FEED_BYTES).result() as body,
        open(copy, "wb") as file,
    ):
        shutil.copyfileobj(body, file)


class Web:
    def __init__(self, reading: Reading, settings: Settings) -> None:
        self.reading, self.settings = reading, settings
        # So that a long list of photos with no ending is not fetched twice, one at a time.
        self.image_hosts: set[str] = set()

    def products(self, url: str, photo: Callable[[str], Product]) -> Iterator[Product]:
        url_path, _, query = url.partition("#")[0].partition("?")
        name = without_password(url_path).rstrip("/").rpartition("/")[2]
        suffix = PurePosixPath(name).suffix.lower()
        named_as_feed = suffix in FEED_SUFFIXES or bool(FEED_WORD.search(f"{name} {query}"))
        if suffix in IMAGE_SUFFIXES or (not named_as_feed and host_of(url) in self.image_hosts):
            yield photo(url)
            return
        paged = name == "products.json" and not re.search(r"(^|&)page=", query)
        if paged:
            url = f"{url_path}?{query or f'limit={SHOPIFY_PAGE_SIZE}'}"
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "feed")
            feed = Feed(name, url, self.reading, opener(copy))
            try:
                if not self.fetch_feed(url, copy, name, named_as_feed):
                    self.image_hosts.add(host_of(url))
                    yield photo(url)
                else:
                    yield from self.pages(feed, url, copy) if paged else feed
            except ProductError as error:
                raise HangtagError(f"{feed.name}: {error}") from None

    def fetch_feed(self, url: str, copy: Path, name: str, named_as_feed: bool) -> bool:
        """False for an image, and for what may be a missing one, which is owed a failed record."""
        try:
            download(url, copy, self.settings, patient=named_as_feed)
        except ProductError as error:
            if named_as_feed:
                raise
            log.warning("%s: %s; it is taken for an image", name, error)
            return False
        with open(copy, "rb") as file:
            start = file.read(512)
        if WEB_PAGE.match(start) and named_as_feed:
            raise HangtagError(f"{name}: it is a web page, perhaps one that asks for a login")
        return not (is_image(start) or start.startswith(b"BM") or WEB_PAGE.match(start))

    def pages(self, feed: Feed, url: str, copy: Path) -> Iterator[Product]:
        """Until a page has nothing new, since a plain file of that name ignores the number."""
        name, seen = feed.name, set[str]()
        for page in range(2, MAX_PAGES + 2):
            new, is_shopify = set(), False
            for product, row in feed.with_rows():
                if product.id not in seen:
                    is_shopify = is_shopify or ("handle" in row and "variants" in row)
                    new.add(product.id)
                    yield product
            if not is_shopify:
                return
            seen |= new
            feed.name = f"{name} page {page}"
            download(f"{url}&page={page}", copy, self.settings, patient=True)
        raise HangtagError(f"{name}: only its first {MAX_PAGES:,} pages were read")
