"""Worker processes on a real Redis."""

import json
import os
import re
import signal

import duckdb
import msgspec
import numpy as np
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hangtag
from hangtag.pipeline.appearance.crops import GarmentCrop
from hangtag.pipeline.serialization import pack_crop, unpack_crop
from hangtag.pricing.book import PriceBook
from hangtag.shared.logs import redacted
from tests.support.fleet import Fleet
from tests.support.helpers import EXAMPLES, IMAGES, encoded, json_lines
from tests.support.shop import Shop
from tests.support.stand_in_worker import CRASHING_SIDE, CRASHING_TITLE, HANGING_SIDE
from tests.workers import faults
from tools.servers import Redis, wait_for


def photos(shop, count, host="127.0.0.1"):
    return [f"http://{host}:{shop.server_port}/jeans.jpg?n={n}" for n in range(count)]


def outcomes(records):
    return {r["id"]: r["error"]["code"] if r["error"] else r["status"] for r in records}


def test_records_equal_those_of_run(fleet, engines):
    def comparable(records):
        return {r["id"]: r | {"job": None, "processed_at": None} for r in records}

    feed, options = EXAMPLES / "feed.csv", ("--masks", "--colors", "3")
    gpu, cpu = fleet.start_both(real=True)
    assert "7 ok, 1 no garment" in fleet.hangtag("enqueue", feed, *options, "--wait").stderr
    assert comparable(fleet.records()) == comparable(json_lines("run", feed, *options))

    assert gpu.metric("hangtag_products_total", stage="gpu", outcome="ok") == 7
    assert gpu.metric("hangtag_models_info", backend="cpu") == 1
    assert gpu.metric("hangtag_batch_products_sum", step="engines") == 8
    wait_for(lambda: cpu.metric("hangtag_latency_seconds_count") == 8)


@given(st.integers(0, 2**32))
def test_a_crop_crosses_redis_unchanged_on_the_cloth(seed):
    rng = np.random.default_rng(seed)
    crop, cloth = rng.integers(0, 256, (88, 88, 3), np.uint8), rng.random((88, 88)) < rng.random()
    crop_after, cloth_after, _ = unpack_crop(pack_crop(GarmentCrop(crop, cloth, {})), {})
    assert np.array_equal(cloth_after, cloth) and np.array_equal(crop_after[cloth], crop[cloth])


def test_a_product_that_kills_or_hangs_its_worker_fails_alone(fleet, shop):
    for side in (CRASHING_SIDE, HANGING_SIDE):
        shop.files[f"{side}.png"] = encoded(Image.new("RGB", (side, side)), "PNG").read()
    with hangtag.Client("job", redis_url=fleet.redis.url) as client:
        for number, url in enumerate(photos(shop, 12)):
            url = {3: f"{shop.url}/33.png", 6: f"{shop.url}/35.png"}.get(number, url)
            client.add({"id": number, "image_url": url, "title": CRASHING_TITLE * (number == 9)})
    for stage in ("gpu", "cpu"):
        fleet.start(stage, lease_seconds=1, stall_seconds=3)
    fleet.finish("job", seconds=240)
    expected = {str(n): "worker_crashed" if n in (3, 6, 9) else "ok" for n in range(12)}
    assert outcomes(fleet.records()) == expected


def test_sigterm_hands_back_what_it_cannot_finish(fleet, shop):
    gpu, cpu = fleet.start_both(download_seconds=600, lease_seconds=600)
    urls = [f"{shop.url}/drip?first", *photos(shop, 5), f"{shop.url}/drip"]
    fleet.hangtag("enqueue", fleet.feed(urls), "--job", "job")
    wait_for(lambda: len(shop.requests) == 7)
    assert 2 <= gpu.metric("hangtag_in_flight_products") <= 7
    assert 2 <= cpu.metric("hangtag_queue_products", stage="gpu", state="running") <= 7
    gpu.process.send_signal(signal.SIGTERM)
    assert gpu.process.wait(60) == 0
    wait_for(lambda: not fleet.redis.client.exists("hangtag:cpu:waiting"))
    cpu.process.send_signal(signal.SIGTERM)
    assert cpu.process.wait(60) == 0
    status = fleet.status("job")
    assert (status.done, status.queued, status.running, len(fleet.records())) == (5, 2, 0, 5)


def test_a_hosts_rate_holds_across_workers(fleet, shop, tmp_path):
    (tmp_path / "hosts.toml").write_text('["127.0.0.1"]\nrate = 40')
    for worker in [fleet.start(s, hosts=tmp_path / "hosts.toml") for s in ("gpu", "gpu", "cpu")]:
        worker.ready()
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 130)), "--wait")
    assert all(worker.metric("hangtag_products_total") for worker in fleet.workers)
    assert len(shop.requests) == 130
    assert shop.requests[-1][0] - shop.requests[0][0] > 110 / 40


def test_429_pauses_the_whole_host_and_no_other(fleet, shop):
    gpu, _ = fleet.start_both()
    fleet.hangtag("enqueue", fleet.feed([f"{shop.url}/busy?wait=600"]), "--job", "refused")
    wait_for(lambda: gpu.metric("hangtag_download_failures_total", cause="rate_limited"))
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 3)), "--job", "same-host")
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 3, "localhost")), "--wait")
    assert len(shop.requests) == 4
    assert [fleet.status(job).queued for job in ("refused", "same-host")] == [1, 3]


def test_a_slow_shop_holds_up_no_other(fleet, shop):
    fleet.start_both(download_seconds=600)
    with Shop() as slow:
        urls = [f"{slow.url}/drip?n={n}" for n in range(2000)] + photos(shop, 100, "localhost")
        fleet.hangtag("enqueue", fleet.feed(urls), "--job", "job")
        wait_for(lambda: fleet.status("job").done == 100)
        assert fleet.status("job").failed == 0


def test_failures_are_tried_again_and_can_be_retried_later(fleet, shop):
    fleet.start_both()
    urls = [f"{shop.url}/{path}" for path in ("busy?status=503&wait=0", "500", "late.jpg")]
    fleet.hangtag("enqueue", fleet.feed(urls), "--job", "job", "--wait")
    assert fleet.status("job").failures == {"server_error": 1, "not_found": 1}
    assert (shop.visits["/500"], shop.visits["/late.jpg"]) == (4, 1)
    shop.files["late.jpg"] = shop.files["jeans.jpg"]
    fleet.hangtag("retry", "job", "--wait")
    expected = {"feed-0": "ok", "feed-1": "server_error", "feed-2": "ok"}
    assert outcomes(fleet.records()) == expected

    manual = (EXAMPLES.parent / "docs" / "fleet.md").read_text()
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]
    table = duckdb.sql(query.replace("s3://bucket/prefix", fleet.results))
    assert sorted(table.select("id, status").fetchall()) == [
        (name, "ok" if code == "ok" else "failed") for name, code in expected.items()
    ]


@pytest.mark.parametrize("confined_to_folder", [True, False])
def test_files_are_read_only_under_the_root(fleet, tmp_path, confined_to_folder):
    (root := tmp_path / "root").mkdir()
    for path in (root / "in.jpg", tmp_path / "root-not.jpg"):
        path.write_bytes((IMAGES / "jeans.jpg").read_bytes())
    os.symlink(tmp_path / "root-not.jpg", root / "link.jpg")
    fleet.start_both(files_root=root if confined_to_folder else "")
    names = ["in.jpg", "link.jpg", "../root-not.jpg", "../missing.jpg"]
    fleet.hangtag("enqueue", fleet.feed(root / name for name in names), "--job", "job")
    status = fleet.finish("job")
    assert status.failures == {"file_refused": 4 - confined_to_folder}


def test_books_come_from_s3_without_a_restart_or_with_the_job(redis, minio, tmp_path):
    starter = PriceBook.load("starter")
    newer, own = (msgspec.structs.replace(starter, unknown_country_spread=n) for n in (1.5, 2.5))
    (tmp_path / "own.json").write_bytes(msgspec.json.encode(own))

    def publish(content):
        minio.client.put_object(Bucket="hangtag", Key="books/book.json", Body=content)

    def version_used(job, *options):
        fleet.hangtag("enqueue", IMAGES / "jeans.jpg", "--job", job, "--wait", *options)
        return fleet.records("--job", job)[0]["versions"]["book"]

    publish(starter.content)
    with Fleet(redis, tmp_path, minio) as fleet:
        _, cpu = fleet.start_both(book="s3://hangtag/books/book.json", book_seconds=0.2)
        publish(b"half a book")
        wait_for(lambda: cpu.metric("hangtag_service_errors_total", service="book"))
        assert version_used("first") == starter.version
        publish(msgspec.json.encode(newer))
        wait_for(lambda: cpu.metric("hangtag_book_info", version=newer.version))
        assert version_used("second") == newer.version
        assert version_used("third", "--book", tmp_path / "own.json") == own.version
        missing = fleet.hangtag("worker", "cpu", "--out", "s3://no-such-bucket/x", status=1)
        assert len(missing.stderr.splitlines()) == 1


def test_redis_with_password_and_tls_and_logs_without_secrets(tmp_path, shop):
    authority, paths = trustme.CA(), (tmp_path / "ca.pem", tmp_path / "server.pem")
    authority.cert_pem.write_to_path(paths[0])
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(paths[1])
    with Redis("hunter2", paths) as redis, Fleet(redis, tmp_path) as fleet:
        workers = fleet.start_both()
        redis.kill()
        wait_for(lambda: all("Redis at" in worker.log.read_text() for worker in workers))
        assert all(worker.get("/healthz") for worker in workers)
        redis.start()
        urls = [f"{shop.url}/{path}?signature=hunter2" for path in ("jeans.jpg", "500")]
        assert "1 ok, 1 failed" in fleet.hangtag("enqueue", fleet.feed(urls), "--wait").stderr
        untrusting = {"HANGTAG_REDIS_URL": redis.url.partition("?")[0]}
        assert "certificate" in fleet.hangtag("status", env=untrusting, status=1).stderr
    lines = [line for worker in workers for line in worker.log.read_text().splitlines()]
    assert all(json.loads(line)["message"] and "hunter2" not in line for line in lines)


def test_redaction():
    text = "redis://:p@ss@host:1/0 failed for 'https://cdn/a.jpg?X-Amz-Signature=abc&e=1'. Why?"
    assert redacted(text) == "redis://host:1/0 failed for 'https://cdn/a.jpg?...'. Why?"


def test_nothing_is_lost_or_doubled_through_faults(redis, minio, tmp_path):
    faults.run(redis, minio, tmp_path, products=600, seed=1, real=False)
