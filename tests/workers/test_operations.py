"""A Redis that loses data or fails over, a store that refuses a job, and names used twice."""

import base64
import json
import subprocess
from pathlib import Path

import pytest

import hangtag
from hangtag.producer import jobs
from hangtag.shared.ledger.client import Ledger
from tests.support.helpers import json_lines
from tests.support.relay import Relay, fail_over, follow
from tests.support.thumbnails import thumbnails_in
from tools.servers import Redis, wait_for

A_DAY_BEHIND = {"clock_seconds": -86400}


def photos(shop, count, name="n"):
    return [f"{shop.url}/jeans.jpg?{name}={n}" for n in range(count)]


def priced(fleet, shop, price, job, *options):
    row = {"id": "1", "image_url": f"{shop.url}/jeans.jpg", "price": price, "currency": "EUR"}
    return fleet.hangtag("enqueue", "-", "--job", job, *options, input=json.dumps(row))


def state(fleet, job):
    return getattr(fleet.status(job), "state", None)


def test_a_producer_notices_that_what_it_sent_is_gone(fleet, shop):
    rows = fleet.feed(photos(shop, 6)).read_text().splitlines(keepends=True)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with fleet.spawn(
        "enqueue", "-", "--job", "j", env={"HANGTAG_RESULTS": ""}, **pipes
    ) as producer:
        print(*rows[:3], sep="", end="", file=producer.stdin, flush=True)
        wait_for(lambda: getattr(fleet.status("j"), "total", 0) == 3)
        fleet.redis.client.flushall()
        assert "lost its data" in producer.communicate("".join(rows[3:]))[1]
    assert producer.returncode == 1
    fleet.start_both()
    wait_for(lambda: state(fleet, "j") == "incomplete")
    assert "lost its data" in fleet.hangtag("status", "j", status=1).stderr
    fleet.hangtag("enqueue", "-", "--job", "j", "--wait", input="".join(rows))
    assert (state(fleet, "j"), len(fleet.records("--job", "j"))) == ("finished", 6)


@pytest.mark.parametrize("witness", ["the store", "a worker", "the other producer"])
def test_status_tells_of_a_loss_after_its_producer_has_gone(fleet, shop, witness):
    env = {} if witness == "the store" else {"HANGTAG_RESULTS": ""}
    first = "enqueue", fleet.feed(photos(shop, 40), "first"), "--job", "j"
    fleet.hangtag(*first, env=env)
    if witness == "a worker":
        cpu = fleet.start("cpu")
        wait_for(lambda: any(Path(fleet.results).glob("_jobs/*/*.json")))
        cpu.kill()
    with hangtag.Client("j", redis_url=fleet.redis.url) as second:
        for number, url in enumerate(photos(shop, 60, "m")):
            if number == (witness == "the other producer"):
                fleet.redis.client.flushall()
            second.add({"image_url": url})
        second.flush()
        fleet.start_both()
        with pytest.raises(hangtag.HangtagError, match="lost its data"):
            second.wait()
        second.add({"image_url": photos(shop, 1, "m")[0]})
        second.flush()
        wait_for(lambda: state(fleet, "j") != "active")
        (status,) = json_lines("status", "--json", env=fleet.env | {"HANGTAG_RESULTS": ""})
        assert status["state"] == "incomplete"
        fleet.hangtag(*first)
        with hangtag.Client("j", redis_url=fleet.redis.url) as again:
            again.add({"image_url": photos(shop, 1, "m")[0]})
        assert second.wait().done == len(fleet.records("--job", "j")) == 100


def test_a_worker_reports_a_lost_job_though_another_jobs_checkpoint_is_refused(fleet, shop):
    (jobs_folder := Path(fleet.results, "_jobs")).mkdir(parents=True)
    for job in ("a", "b", "c", "j"):
        if job != "j":
            (jobs_folder / f"job={job}").touch()
        with hangtag.Client(job, redis_url=fleet.redis.url) as client:
            client.add({"image_url": photos(shop, 1)[0]})
    fleet.start("cpu")
    wait_for(lambda: any(jobs_folder.glob("job=j/*.json")), 25)
    fleet.redis.client.flushall()
    wait_for(lambda: state(fleet, "j") == "incomplete", 30)


def test_the_writes_that_a_replica_lacked_are_missed(redis, shop):
    def add(client, urls):
        for url in urls:
            client.add({"image_url": url})
        client.flush()

    with Redis() as replica, Relay(redis.port) as relay:
        follow(replica, redis)
        client = hangtag.Client("j", redis_url=f"redis://{relay.address}")
        add(client, photos(shop, 5))
        wait_for(lambda: Ledger(replica.url).totals().get("gpu:queued") == 5)
        replica.client.replicaof("NO", "ONE")
        add(client, photos(shop, 5, "lost"))
        relay.port = replica.port
        fail_over(redis, replica)
        add(client, photos(shop, 9, "later"))
        assert "lost its data" in client.status().problem
        with pytest.raises(hangtag.HangtagError, match="lost its data"):
            client.close()


def test_workers_are_not_ready_on_a_replica_and_go_on_after_a_failover(fleet, shop):
    with Redis() as replica, Relay(fleet.redis.port) as relay:
        fleet.env["HANGTAG_REDIS_URL"] = f"redis://{relay.address}"
        workers = fleet.start_both()
        fleet.hangtag("enqueue", fleet.feed(photos(shop, 3)), "--job", "before", "--wait")
        follow(replica, fleet.redis)
        fail_over(fleet.redis, replica)
        wait_for(lambda: not any(worker.get("/readyz") for worker in workers), 30)
        assert all(worker.get("/healthz") for worker in workers)
        relay.port = replica.port
        for worker in workers:
            worker.ready()
        done = fleet.hangtag("enqueue", fleet.feed(photos(shop, 70)), "--job", "after", "--wait")
        assert "70 ok" in done.stderr


def test_a_scripts_error_is_no_outage(fleet, shop):
    worker = fleet.start("gpu").ready()
    fleet.redis.client.mset({"hangtag:gpu:running": "text", "hangtag:gpu:waiting": "text"})
    assert worker.process.wait(30) == 70 and "WRONGTYPE" in worker.log.read_text()
    assert "WRONGTYPE" in fleet.hangtag("enqueue", fleet.feed(photos(shop, 1)), status=1).stderr


@pytest.mark.parametrize("folder", ["job=bad", "_thumbnails"])
def test_a_job_that_cannot_be_stored_costs_the_others_nothing(fleet, shop, folder, monkeypatch):
    (obstacle := Path(fleet.results, folder)).parent.mkdir(parents=True)
    obstacle.touch()
    for job in ("bad", "good"):
        fleet.hangtag("enqueue", fleet.feed(photos(shop, 70), job), "--job", job)
    fleet.start_both()
    fleet.finish("good", 60)
    if folder == "job=bad":
        wait_for(lambda: state(fleet, "bad") == "blocked")
        monkeypatch.setattr(jobs, "BLOCKED_SECONDS", 0)
        with pytest.raises(hangtag.HangtagError, match="cannot be stored"):
            jobs.wait_for(Ledger(fleet.redis.url), "bad")
        obstacle.unlink()
    assert fleet.finish("bad", 60).problem is None
    parts = Path(fleet.results).rglob("part-*.jsonl")
    assert sum(len(path.read_bytes().splitlines()) for path in parts) == 140
    kept = [*filter(None, thumbnails_in(fleet.results).values())]
    assert len(kept) == (140 if folder == "job=bad" else 0)


def test_a_worker_whose_clock_is_behind_still_writes_the_newest_record(fleet, shop):
    cpu = fleet.start("cpu")
    priced(fleet, shop, 10, "monday", "--wait", "--no-photos")
    cpu.kill()
    fleet.start("cpu", **A_DAY_BEHIND)
    priced(fleet, shop, 20, "tuesday", "--wait", "--no-photos")
    assert [record["listed_price"] for record in fleet.records()] == [20]


def test_a_name_that_has_expired_starts_afresh_in_the_results_too(fleet, shop):
    fleet.start_both()
    brief = {"HANGTAG_KEEP_HOURS": "0.0005"}
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 3), "old"), "--job", "j", "--wait", env=brief)
    wait_for(lambda: not fleet.status("j"))
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 2), "new"), "--job", "j", "--wait")
    assert sorted(record["id"] for record in fleet.records("--job", "j")) == ["new-0", "new-1"]
    assert len(fleet.records()) == 5


def test_a_job_that_goes_on_after_a_loss_keeps_its_records(fleet, shop):
    fleet.start_both()
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 3), "first"), "--job", "j", "--wait")
    checkpoint = next(Path(fleet.results).glob("_jobs/*/*.json"))
    wait_for(lambda: not json.loads(checkpoint.read_text())["offers"])
    fleet.redis.client.flushall()
    fleet.hangtag("enqueue", fleet.feed(photos(shop, 2), "second"), "--job", "j", "--wait")
    assert len(fleet.records("--job", "j")) == 5


def test_an_offer_that_comes_again_with_another_price_replaces_the_first(fleet, shop):
    photo = shop.files.pop("jeans.jpg")
    fleet.start_both()
    priced(fleet, shop, 10, "nightly")
    fleet.finish("nightly")
    shop.files["jeans.jpg"] = photo
    assert "1 added" in priced(fleet, shop, 20, "nightly", "--wait").stderr
    assert "1 already in it" in priced(fleet, shop, 20, "nightly").stderr
    fleet.hangtag("retry", "nightly", "--wait")
    assert [record["listed_price"] for record in fleet.records()] == [20]


def test_a_password_stays_out_of_redis_and_a_signature_out_of_the_results(fleet, shop, tmp_path):
    login = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    (tmp_path / "hosts.toml").write_text(f'["127.0.0.1"]\nheaders = {{Authorization = "{login}"}}')
    workers = fleet.start_both(hosts=tmp_path / "hosts.toml")
    command = "enqueue", f"{shop.url.replace('//', '//me:hunter2@')}/feed.csv", "--job", "j"
    for signature, outcome in (("first%2F", "2 added"), ("second", "2 already in it")):
        shop.files["feed.csv"] = f"image_url\njeans.jpg\nlate.jpg?Signature={signature}\n".encode()
        done = fleet.hangtag(*command, "--wait")
        assert outcome in done.stderr and "HANGTAG_HOSTS" in done.stderr
    shop.files["late.jpg"] = shop.files["jeans.jpg"]
    fleet.hangtag("retry", "j", "--wait")
    assert shop.visits["/late.jpg?Signature=first%2F"] == 2
    assert {headers["Authorization"] for *_, headers in shop.requests} == {login}
    written = b"".join(path.read_bytes() for path in fleet.redis.folder.rglob("*.aof"))
    assert b"jeans.jpg" in written and b"hunter2" not in written
    files = [*Path(fleet.results).rglob("*.json*"), *(worker.log for worker in workers)]
    kept = "".join([*map(Path.read_text, files), *(worker.get("/metrics") for worker in workers)])
    assert "late.jpg" in kept and "hunter2" not in kept and "Signature" not in kept


def test_a_worker_that_was_given_a_gpu_and_has_none_is_never_ready(fleet):
    fleet.env["NVIDIA_VISIBLE_DEVICES"] = "all"
    worker = fleet.start("gpu", backend="auto")
    wait_for(lambda: worker.process.poll() is not None or worker.get("/readyz"))
    assert worker.process.poll() == 1 and "engines check" in worker.log.read_text()
    fleet.start("gpu", backend="cpu").ready()
