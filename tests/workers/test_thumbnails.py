"""The fleet keeps a thumbnail of every product, whether or not its gpu workers can store it."""

from itertools import takewhile
from pathlib import Path

import hangtag
from hangtag.producer import jobs
from hangtag.shared.ledger.client import Ledger
from tests.support.fleet import Fleet
from tests.support.thumbnails import thumbnail_files, thumbnails_in


def crawl(fleet, job, urls, **options):
    with hangtag.Client(job, redis_url=fleet.redis.url, **options) as client:
        for number, url in enumerate(urls):
            client.add({"id": str(number), "image_url": url})
    return fleet.finish(job)


def test_a_second_crawl_stores_none_and_a_second_location_gets_all(fleet, shop, tmp_path):
    _, cpu = fleet.start_both()
    urls = [f"{shop.url}/{name}.jpg" for name in ("jeans", "hoodie", "breton")]
    crawl(fleet, "monday", urls)
    files = thumbnail_files(Path(fleet.results))
    crawl(fleet, "tuesday", urls)
    first = thumbnails_in(fleet.results)
    assert len({preview.jpeg for preview in first.values()}) == 3
    assert all(first["monday", id] == first["tuesday", id] for id in "012")
    assert (shop.statuses, thumbnail_files(Path(fleet.results))) == ([200] * 3 + [304] * 3, files)

    cpu.kill()
    fleet.workers.remove(cpu)
    fleet.start("cpu", results=tmp_path / "second").ready()
    assert crawl(fleet, "third", [*urls, f"{shop.url}/t-shirt.jpg"]).failed == 0
    second = thumbnails_in(tmp_path / "second")
    assert all(second["third", id] == first["monday", id] for id in "012") and second["third", "3"]


def test_the_first_n_get_one_even_at_a_later_try(fleet, shop):
    fleet.start_both()
    names = ["busy?wait=0", "late.jpg", *(f"jeans.jpg?n={n}" for n in range(36))]
    names += ["busy?wait=0&n=2", "late.jpg?n=2"]
    assert crawl(fleet, "some", [f"{shop.url}/{name}" for name in names], previews=35).failed == 2
    shop.files["late.jpg"] = shop.files["hoodie.jpg"]
    jobs.retry(Ledger(fleet.redis.url), "some")
    assert fleet.finish("some").failed == 0
    kept = [int(id) for (_, id), preview in thumbnails_in(fleet.results).items() if preview]
    assert sorted(kept) == list(range(35))


def test_thumbnails_reach_a_bucket_without_crossing_redis_if_the_gpu_worker_has_access(
    redis, minio, shop, tmp_path, monkeypatch
):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    names, received, thumbnails = ("jeans", "hoodie", "breton"), {}, {}
    with Fleet(redis, tmp_path, minio) as fleet:
        fleet.start("cpu").ready()
        for job, bucket in (("direct", fleet.results), ("refused", "s3://missing/results")):
            gpu = fleet.start("gpu", results=bucket, vision_cache_mb=0).ready()
            urls = [f"{shop.url}/{name}.jpg?job={job}" for name in names]
            with redis.client.monitor() as monitor:
                assert crawl(fleet, job, urls).failed == 0
                redis.client.echo("end")
                commands = iter(monitor.connection.read_response, None)
                sent = takewhile(lambda line: b'"ECHO"' not in line, commands)
                received[job] = any(b"JFIF" in line for line in sent)
            found = thumbnails_in(fleet.results)
            thumbnails[job] = [found[job, id] for id in "012"]
            gpu.kill()
            fleet.workers.remove(gpu)
    assert received == {"direct": False, "refused": True}
    assert all(thumbnails["direct"]) and thumbnails["direct"] == thumbnails["refused"]
    assert shop.statuses == [200] * 6
