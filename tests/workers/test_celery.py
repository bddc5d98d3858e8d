"""The fleet as Celery's own tools and clients see it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from urllib.request import ProxyHandler, build_opener

import pytest
from celery import Celery

import hangtag
from tests.support.fleet import Fleet
from tests.support.helpers import EXAMPLES, json_lines
from tools.servers import Redis, free_port, wait_for

CELERY = [sys.executable, "-m", "celery", "-A", "hangtag.workers.celery_app"]


def celery(fleet, *arguments, status=0):
    env = os.environ | fleet.env
    done = subprocess.run(
        [*CELERY, *arguments], env=env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == status, done.stderr
    return done


def node(worker):
    stage = worker.command[worker.command.index("worker") + 1]
    return f"{stage}-{worker.process.pid}@{socket.gethostname()}"


def inspect(fleet, what):
    """With the workers named, it ends as soon as they have answered."""
    nodes = ",".join(map(node, fleet.workers))
    return json.loads(celery(fleet, "inspect", what, "--json", "-t", "30", "-d", nodes).stdout)


def listening(crawler, worker):
    return wait_for(lambda: crawler.control.ping([node(worker)], timeout=0.5), 60)


def photos(shop, count):
    return [f"{shop.url}/jeans.jpg?n={n}" for n in range(count)]


@pytest.fixture
def crawler(redis):
    """It knows nothing of hangtag."""
    with closing(Celery(broker=redis.url, backend=redis.url, set_as_current=False)) as app:
        yield app
        app.backend.result_consumer.stop()


def send(crawler, *given, **named):
    sent = crawler.send_task("hangtag.enqueue", given, named, queue="hangtag:enqueue")
    return sent.get(timeout=60)


def test_inspect_sees_each_worker_and_its_batch_and_no_password(tmp_path, shop):
    with Redis("hunter2") as redis, Fleet(redis, tmp_path) as fleet:
        workers = fleet.start_both(download_seconds=600)
        with hangtag.Client("slow", redis_url=redis.url) as client:
            client.add({"image_url": f"{shop.url}/drip"})
        with hangtag.Client("quick", redis_url=redis.url) as client:
            client.add({"image_url": photos(shop, 1)[0]})
            client.wait()
        assert inspect(fleet, "ping").keys() == set(map(node, workers))
        active = [task["name"] for tasks in inspect(fleet, "active").values() for task in tasks]
        assert active == ["hangtag.detect_garments"]
        stats = inspect(fleet, "stats")
        counted = {name for one in stats.values() for name in one["total"]}
        assert counted == {"hangtag.detect_garments", "hangtag.build_records"}
        assert "hunter2" not in json.dumps([stats, inspect(fleet, "conf")])

        with closing(Celery(broker=redis.url, set_as_current=False)) as operator:
            operator.control.shutdown()
        assert "hangtag worker gpu" in celery(fleet, "worker", status=1).stderr
        assert [worker.process.wait(60) for worker in workers] == [0, 0]


def test_flower_shows_each_batch_with_its_job_and_time(fleet, shop):
    def api(path):
        with suppress(OSError):
            url = f"http://127.0.0.1:{port}/api/{path}"
            return json.load(build_opener(ProxyHandler({})).open(url, timeout=20))

    def batches():
        tasks = api("tasks?state=SUCCESS").values()
        found = {task["name"]: task for task in tasks if "spring" in task["result"]}
        return len(found) == 2 and found

    port, env = free_port(), os.environ | fleet.env | {"FLOWER_UNAUTHENTICATED_API": "true"}
    fleet.start_both(download_seconds=2, retry_seconds=600)
    command = [*CELERY, "flower", "--address=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, env=env) as flower:
        try:
            wait_for(lambda: len(api("workers?status=1") or ()) == 2, 60)
            assert len(api("workers?refresh=1")) == 2
            urls = [f"{shop.url}/jeans.jpg", f"{shop.url}/drip"]
            rows = "".join(json.dumps({"image_url": url}) + "\n" for url in urls)
            fleet.hangtag("enqueue", "-", "--job", "spring", input=rows)
            wait_for(batches, 60)
            slowest = lambda: max(t["runtime"] for t in api("tasks?state=SUCCESS").values())  # noqa: E731
            wait_for(lambda: slowest() >= 2, 60)  # the download that ran into its deadline
        finally:
            flower.kill()


def test_an_operator_can_pause_a_worker(fleet, shop, crawler):
    gpu, order = fleet.start("gpu", stall_seconds=1), {"reply": True, "timeout": 30}
    listening(crawler, gpu)
    assert crawler.control.cancel_consumer("hangtag:gpu", [node(gpu)], **order)
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 3)), "--job", "job")
    with pytest.raises(subprocess.TimeoutExpired):
        gpu.process.wait(2)  # longer than a stall
    assert not shop.requests
    assert crawler.control.add_consumer("hangtag:gpu", destination=[node(gpu)], **order)
    wait_for(lambda: len(shop.requests) == 3, 30)


def test_a_full_redis_ends_no_worker_and_is_emptied(fleet, shop, crawler):
    """One worker has connected by then, and the other never could."""
    listening(crawler, cpu := fleet.start("cpu"))
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 70)), "--job", "job")
    cpu.process.send_signal(signal.SIGSTOP)
    for url in photos(shop, 75)[70:]:
        crawler.send_task("hangtag.enqueue", ["job", [{"image_url": url}]], queue="hangtag:enqueue")
    fleet.redis.client.config_set("maxmemory", 1)
    cpu.process.send_signal(signal.SIGCONT)
    gpu = fleet.start("gpu")
    wait_for(lambda: fleet.status("job").done == 75, 60)
    gpu.process.send_signal(signal.SIGTERM)
    assert gpu.process.wait(60) == 0
    fleet.redis.client.config_set("maxmemory", 0)
    listening(crawler, cpu)
    assert '"exception":' not in gpu.log.read_text() + cpu.log.read_text()


def test_the_manuals_crawler_needs_only_celery(fleet, shop):
    manual = (EXAMPLES.parent / "docs" / "fleet.md").read_text()
    code = next(part for part in manual.split("```") if "send_task" in part and "import" in part)
    code = code.removeprefix("python").replace("redis://redis:6379/0", fleet.redis.url)
    code = code.replace("https://shop.example/1.jpg", f"{shop.url}/jeans.jpg")
    fleet.start_both()
    blocked = "import sys; sys.modules['hangtag'] = None\n"
    subprocess.run([sys.executable, "-c", blocked + code], check=True, timeout=60)
    fleet.finish("spring")
    (record,) = fleet.records()
    assert (record["status"], record["listed_price"], record["country"]) == ("ok", 29.99, "DE")


def test_the_task_reads_products_as_enqueue_does(fleet, shop, crawler):
    fleet.start_both()
    row = {"sku": 7, "image_urls": [f"{shop.url}/jeans.jpg"], "price": "1.299,00 €"}
    answer = send(crawler, "job", [row, {"brand": "x"}, "text", row], masks=True)
    assert (answer["added"], answer["repeated"]) == (1, 1)
    assert [one["index"] for one in answer["rejected"]] == [1, 2]
    assert send(crawler, "job", [row], masks=True)["added"] == 0
    fleet.finish("job")
    (product,) = json_lines("enqueue", "-", "--dry-run", input=json.dumps(row))
    (record,) = fleet.records()
    assert (record["id"], record["listed_price"]) == (product["id"], product["price"])
    assert "mask" in record["garments"][0]
    for arguments, options, cause in [
        (("job", [row]), {}, "other options"),
        (("../job", [row]), {}, "name"),
        (("new", row), {}, "list of products"),
        (("new", [row]), {"colors": 99}, "colors"),
        (("new", [row]), {"book": "book.json"}, "no option"),
        (("new", [row]), {"defaults": {"colour": "red"}}, "not a field"),
    ]:
        with pytest.raises(Exception, match=cause):
            send(crawler, *arguments, **options)
    assert fleet.status("new") is None
    assert send(crawler, "text", [{"title": "Wool coat"}], no_photos=True)["added"] == 1
    assert fleet.finish("text").done == 1


@pytest.mark.parametrize("full_at_first", [False, True])
def test_sending_a_ticket_imports_nothing_while_celery_starts(redis, full_at_first):
    code = """
import sys, redis
from hangtag.shared.ledger.client import Demand
from hangtag.workers.tickets import Tickets
tickets, client = Tickets("gpu", sys.argv[1]), redis.Redis.from_url(sys.argv[1])
client.config_set("maxmemory", 0)
before = set(sys.modules)
tickets.meet("cpu", Demand(True, 0))
assert client.llen("hangtag:cpu") == 1 and set(sys.modules) == before, set(sys.modules) - before
"""
    redis.client.config_set("maxmemory", int(full_at_first))
    subprocess.run([sys.executable, "-c", code, redis.url], check=True, timeout=60)
