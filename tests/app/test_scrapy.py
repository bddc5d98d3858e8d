import subprocess
import sys

import pytest

SPIDER = """
import scrapy

class Shop(scrapy.Spider):
    name = "small shop"
    custom_settings = {
        "ITEM_PIPELINES": {"hangtag.scrapy.HangtagPipeline": 900},
        "HANGTAG_DEFAULTS": {"country": "DE"},
        "HANGTAG_MASKS": True,
        "TELNETCONSOLE_ENABLED": False,
    }

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        for item in response.css("li"):
            yield {
                "name": item.css("b::text").get(),
                "price": item.css("i::text").get(),
                "image_urls": [response.urljoin(s) for s in item.css("img::attr(src)").getall()],
            }
        yield from response.follow_all(css="a")
"""


def crawl(fleet, shop, *settings):
    def item(name):
        return f"<li><b>{name}</b><i>1.299,50 EUR</i><img src='{name}.jpg'></li>"

    shop.files["1.html"] = f"<html>{item('jeans')}{item('hoodie')}<a href=2.html></a>".encode()
    shop.files["2.html"] = f"<html>{item('breton')}<li><b>gift card</b></li>".encode()
    (fleet.folder / "spider.py").write_text(SPIDER)
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-o", "items.jsonl"]
    command += ["-a", f"url={shop.url}/1.html", "-s", f"HANGTAG_REDIS_URL={fleet.redis.url}"]
    command += [f"--set={setting}" for setting in ("HANGTAG_JOB=crawl", *settings)]
    subprocess.run(command, cwd=fleet.folder, check=True, timeout=120)
    fleet.finish("crawl")
    assert len((fleet.folder / "items.jsonl").read_text().splitlines()) == 4


def test_without_photos_an_item_needs_no_image(fleet, shop):
    fleet.start("cpu")
    crawl(
        fleet,
        shop,
        "HANGTAG_NO_PHOTOS=1",
        "TWISTED_REACTOR=twisted.internet.pollreactor.PollReactor",
    )
    assert {r["title"] for r in fleet.records()} == {"jeans", "hoodie", "breton", "gift card"}


@pytest.mark.parametrize("reactor", [True, False])
def test_a_crawl_reaches_the_results(fleet, shop, reactor):
    fleet.start_both()
    crawl(fleet, shop, f"TWISTED_REACTOR_ENABLED={reactor}")
    assert {
        (r["title"], r["listed_price"], r["country"], "mask" in r["garments"][0])
        for r in fleet.records()
    } == {(name, 1299.5, "DE", True) for name in ("jeans", "hoodie", "breton")}
