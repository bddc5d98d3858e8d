"""Jobs without photos, which cpu workers do alone."""

import json

import hangtag
from hangtag.shared.ledger.client import MAX_WAITING_CROPS, Ledger
from tests.support.helpers import json_lines
from tests.support.stand_in_worker import CRASHING_TITLE


def test_cpu_workers_alone_give_the_records_of_run(fleet, shop, tmp_path):
    def comparable(records):
        return sorted((record | {"processed_at": None} for record in records), key=json.dumps)

    titles = "Slim jeans", "Wool coat", "Gift card", "Leather tote bag", "Slim jeans"
    rows = [
        {"title": titles[n % 5], "brand": f"b{n % 7}", "price": 20 + n % 90, "currency": "EUR"}
        | ({"id": n, "image_url": f"{shop.url}/jeans.jpg?Signature=secret"} if n % 2 else {})
        for n in range(1200)
    ]
    (feed := tmp_path / "feed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    worker = fleet.start("cpu", real=True, cache=tmp_path / "cache").ready()
    fleet.hangtag("enqueue", feed, "--no-photos", "--job", "j", "--wait")
    local = json_lines("run", feed, "--no-photos", "--job", "j")
    assert len(local) == 1200 and {record["status"] for record in local} == {"ok", "no_garment"}
    assert comparable(fleet.records()) == comparable(local)
    assert not shop.requests and not (tmp_path / "cache").exists()
    assert "models loaded" not in worker.log.read_text()
    assert not any(b"secret" in path.read_bytes() for path in fleet.redis.folder.rglob("*.aof"))


def test_their_backlog_does_not_pause_the_gpu_workers(redis, shop):
    with hangtag.Client("text", no_photos=True, redis_url=redis.url) as client:
        for number in range(MAX_WAITING_CROPS):
            client.add({"id": number, "title": "Wool coat"})
    with hangtag.Client("photos", redis_url=redis.url) as client:
        client.add({"image_url": f"{shop.url}/jeans.jpg"})
    assert Ledger(redis.url).claim("gpu", 10).job == "photos"


def test_a_product_that_kills_its_worker_fails_alone_and_is_retried_without_a_gpu_worker(fleet):
    with hangtag.Client("j", no_photos=True, redis_url=fleet.redis.url) as client:
        for title in ("Wool coat", CRASHING_TITLE, "Slim jeans"):
            client.add({"title": title})
    worker = fleet.start("cpu", lease_seconds=1)
    status = fleet.finish("j")
    assert (status.done, status.failures) == (2, {"worker_crashed": 1})
    worker.kill()
    fleet.start("cpu", real=True)
    fleet.hangtag("retry", "j", "--wait")
    assert fleet.status("j").done == 3
