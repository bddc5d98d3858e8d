"""A Scrapy item pipeline: `ITEM_PIPELINES = {"hangtag.scrapy.HangtagPipeline": 900}`."""

import asyncio
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.threads import deferToThread

from hangtag.client import Client, fresh_job_name, job_stem
from hangtag.producer.feeds.columns import match_columns
from hangtag.producer.feeds.reader import needs_for
from hangtag.shared.settings import Settings


async def off_the_reactor(function: Any, *arguments: object) -> None:
    """The client blocks while the workers are behind, which must slow the crawl, not freeze it."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:  # a Twisted reactor that is not asyncio's
        await maybe_deferred_to_future(deferToThread(function, *arguments))
    else:
        await asyncio.to_thread(function, *arguments)


class HangtagPipeline:
    """Enqueues each item that has an image field, and passes every item on unchanged.

    With HANGTAG_NO_PHOTOS, a title, page or price is enough.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open_spider(self, spider: object = None) -> None:
        assert self.crawler.spider
        given = self.crawler.settings
        stem = job_stem(self.crawler.spider.name)
        settings = {
            name: given.get(f"HANGTAG_{name.upper()}") for name in Settings.__struct_fields__
        }
        self.needs = needs_for(Settings.load(**settings))
        self.client = Client(
            given.get("HANGTAG_JOB") or fresh_job_name(stem or "crawl"),
            defaults=given.getdict("HANGTAG_DEFAULTS"),
            **settings,
        )
        self.crawler.spider.logger.info("Enqueueing into hangtag job %s", self.client.job)

    async def process_item(self, item: Any, spider: object = None) -> Any:
        assert self.crawler.stats
        fields = ItemAdapter(item).asdict()
        columns = match_columns(fields)
        if any(fields.get(columns.get(name, "")) for name in self.needs):
            await off_the_reactor(self.client.add, fields)
            self.crawler.stats.inc_value("hangtag/enqueued")
        else:
            self.crawler.stats.inc_value("hangtag/without_image")
        return item

    async def close_spider(self, spider: object = None) -> None:
        await off_the_reactor(self.client.close)
