"""What was crawled does not choose files on this machine."""

import json
import shutil

import pytest

import hangtag
from hangtag.pipeline.photos import Downloader, picture_of
from hangtag.producer.feeds.inputs import read_inputs
from hangtag.producer.feeds.reader import Reading
from hangtag.shared.locations import is_web
from hangtag.shared.settings import Settings
from tests.support.helpers import IMAGES, json_lines

PAGE = "https://shop.example/dresses/1"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    for path in (folder / "in.jpg", tmp_path / "private.jpg", tmp_path / "photos-too.jpg"):
        shutil.copy(IMAGES / "jeans.jpg", path)
    (folder / "link.jpg").symlink_to(tmp_path / "private.jpg")
    monkeypatch.chdir(folder)
    return folder


def ways_out(photos):
    private = photos.parent / "private.jpg"
    relative = ["../private.jpg", "../photos-too.jpg", "c:/../../private.jpg", "link.jpg"]
    return [*relative, str(private), f"file://{private}", f"file://{photos}/%2e%2e/private.jpg"]


def lines(images, **fields):
    return "".join(json.dumps({"image_url": image, **fields}) + "\n" for image in images)


def opened(feed, base=None):
    """For each product, whether a local file is read for it."""
    settings = Settings.load(allow_hosts="127.0.0.1")
    images = [p.image_url for p in read_inputs([feed], Reading(base=base), settings)]
    return [
        not is_web(image) and hasattr(picture_of(Downloader(settings).start(image)), "pixels")
        for image in images
    ]


@pytest.fixture(params=["row with a url", "feed from a URL", "feed from S3"])
def crawled(request, photos, monkeypatch):
    images = ["in.jpg", *ways_out(photos)]
    if request.param == "row with a url":
        (feed := photos / "feed.jsonl").write_text(lines(images, url=PAGE))
        return feed
    if request.param == "feed from a URL":
        shop = request.getfixturevalue("shop")
        shop.files["feed.jsonl"] = lines(images).encode()
        return f"{shop.url}/feed.jsonl"
    minio = request.getfixturevalue("minio")
    minio.client.put_object(Bucket="hangtag", Key="feed.jsonl", Body=lines(images))
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return "s3://hangtag/feed.jsonl"


def test_crawled_values_name_files_only_inside_the_base(crawled, photos):
    assert opened(crawled) == [False] * 8
    assert opened(crawled, str(photos)) == [True] + [False] * 7


def test_a_users_own_list_names_any_file_unless_it_has_a_base(photos):
    (feed := photos / "feed.jsonl").write_text(text := lines(["in.jpg", *ways_out(photos)]))
    assert opened(feed) == [True] * 8
    piped = json_lines("enqueue", "-", "--dry-run", input=text)
    assert piped[1]["image_url"] == str(photos.parent / "private.jpg")
    # A link in the folder is the user's own doing.
    assert opened(feed, str(photos)) == [True, False, False, False, True, False, False, False]


def test_a_refused_path_gets_a_record_that_names_the_way_in(photos):
    product = {"image_url": "in.jpg", "url": PAGE}
    (refused,) = hangtag.run(product)
    assert refused.error.code == "file_refused" and "--base" in refused.error.message
    named = photos.parent / "private.jpg"
    assert [record.status for record in hangtag.run(product, named, base=photos)] == ["ok", "ok"]


def test_any_other_path_is_on_the_products_site(photos):
    rows = [{"image_url": image, "url": PAGE} for image in ("/media/1.jpg", "1.jpg")]
    assert [product.image_url for product in read_inputs(rows, Reading(), Settings.load())] == [
        "https://shop.example/media/1.jpg",
        "https://shop.example/dresses/1.jpg",
    ]
