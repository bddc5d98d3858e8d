"""The producer and the ledger, with the test in the workers' place."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hangtag
from hangtag.producer import jobs
from hangtag.shared.ledger.client import Ledger, Route
from hangtag.shared.locations import host_of
from tests.support.helpers import EXAMPLES, json_lines
from tests.support.helpers import hangtag as command
from tools.servers import Redis, free_port, wait_for


def enqueue(redis, job, count, host="a.example", **settings):
    with hangtag.Client(job, redis_url=redis.url, **settings) as client:
        for number in range(count):
            client.add({"image_url": f"https://{host}/{number}.jpg"})


def work_off(ledger, to="ok", cause=""):
    while batch := ledger.claim("gpu", 60):
        ledger.finish(batch, [(Route(to, len(batch.lines), cause=cause), batch.lines)])


@pytest.fixture
def ledger(redis):
    return Ledger(redis.url)


def test_enqueueing_again_adds_only_what_is_missing(redis, ledger):
    enqueue(redis, "spring", 70)
    work_off(ledger)
    enqueue(redis, "spring", 100)
    enqueue(redis, "summer", 100)
    counts = [(s.job, s.total, s.queued, s.done) for s in jobs.all_statuses(ledger)]
    assert counts == [("spring", 100, 30, 70), ("summer", 100, 100, 0)]


def test_jobs_take_turns_and_so_do_their_hosts(redis, ledger):
    enqueue(redis, "huge", 3000)
    enqueue(redis, "huge", 40, host="b.example")
    enqueue(redis, "small", 1)
    batches = [ledger.claim("gpu", 60) for _ in range(3)]
    assert {(batch.job, batch.host) for batch in batches} == {
        ("huge", "a.example"),
        ("huge", "b.example"),
        ("small", "a.example"),
    }


def test_a_busy_or_paused_host_is_passed_over(redis, ledger):
    for host in ("a.example", "b.example", "c.example"):
        enqueue(redis, "job", 1, host)
    ledger.run("pause", host="b.example", wait=60_000)
    assert ledger.claim("gpu", 60, busy=["a.example"]).host == "c.example"
    assert ledger.claim("gpu", 60, busy=["a.example"]) is None


def test_a_lapsed_lease_passes_on_and_its_holder_can_change_nothing(redis, ledger):
    enqueue(redis, "job", 1)
    lost = ledger.claim("gpu", 0.001)
    taken = wait_for(lambda: ledger.tick("gpu", 60).claimable and ledger.claim("gpu", 60))
    assert (taken.lines, taken.losses) == (lost.lines, 1)
    done = [(Route("ok", 1), [])]
    assert [bool(ledger.finish(batch, done)) for batch in (lost, taken, taken)] == [
        False,
        True,
        False,
    ]
    assert jobs.status_of(ledger, "job").done == 1


def test_a_renewed_lease_holds(redis, ledger):
    enqueue(redis, "job", 1)
    batch = ledger.claim("gpu", 0.001)
    time.sleep(0.01)
    ledger.tick("gpu", 60, [batch])
    assert ledger.claim("gpu", 60) is None


def test_a_finished_job_expires_unless_it_gets_more_work(redis, ledger):
    def lasting():
        return {key.decode() for key in redis.client.scan_iter() if redis.client.ttl(key) < 0}

    enqueue(redis, "job", 50)
    work_off(ledger, "failed", "timeout")
    assert lasting() == {"hangtag:jobs", "hangtag:serial", "hangtag:totals"}
    assert jobs.retry(ledger, "job") == 50
    assert lasting() == {key.decode() for key in redis.client.scan_iter()}


def test_retry_takes_the_causes_named(redis, ledger, fleet):
    enqueue(redis, "job", 3)
    work_off(ledger, "failed", "timeout")
    enqueue(redis, "job", 5)
    work_off(ledger, "failed", "not_found")
    assert "Failures in job: 3 timeout, 2 not_found" in fleet.hangtag("status").stdout
    fleet.hangtag("retry", "--cause", "timeout")
    (status,) = json_lines("status", "--json", env=fleet.env)
    assert (status["queued"], status["failed"], status["failures"]) == (3, 2, {"not_found": 2})


def test_cancel_frees_everything_and_leaves_other_jobs(redis, ledger, fleet):
    enqueue(redis, "doomed", 100)
    running = ledger.claim("gpu", 60)
    enqueue(redis, "other", 1)
    assert "100 dropped" in fleet.hangtag("cancel", "doomed").stderr
    assert not ledger.finish(running, [(Route("ok", len(running.lines)), [])])
    assert redis.client.keys("*doomed*") == [b"hangtag:job:doomed"]
    assert sum(ledger.totals().values()) == len(redis.client.keys("hangtag:batch:*")) == 1
    with pytest.raises(hangtag.HangtagError, match="cancelled"):
        enqueue(redis, "doomed", 1)


def test_a_job_keeps_its_options(redis):
    enqueue(redis, "job", 1, masks=True)
    with pytest.raises(hangtag.HangtagError, match="other options"):
        enqueue(redis, "job", 2)


def test_the_producer_waits_for_the_workers_and_says_so(redis, ledger, caplog):
    producer = threading.Thread(target=enqueue, args=[redis, "job", 3000], kwargs={"max_queued": 9})
    producer.start()
    wait_for(lambda: "behind" in caplog.text)
    assert jobs.status_of(ledger, "job").total < 1100
    wait_for(lambda: work_off(ledger) or not producer.is_alive())
    assert jobs.status_of(ledger, "job").total == 3000


def test_a_full_redis_holds_the_producer_back_but_not_the_workers(redis, ledger, caplog):
    enqueue(redis, "job", 10)
    redis.client.config_set("maxmemory", 1)
    work_off(ledger)
    producer = threading.Thread(target=enqueue, args=[redis, "job", 20])
    producer.start()
    wait_for(lambda: "short of memory" in caplog.text)
    redis.client.config_set("maxmemory", 0)
    producer.join()
    status = jobs.status_of(ledger, "job")
    assert (status.done, status.queued) == (10, 10)


def test_a_redis_that_would_evict_is_refused(redis):
    redis.client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(hangtag.HangtagError, match="noeviction"):
        hangtag.Client(redis_url=redis.url)


def test_a_pipe_streams(fleet):
    with fleet.spawn("enqueue", "-", "--job", "live", stdin=subprocess.PIPE) as producer:
        for number in range(1, 4):
            print(json.dumps({"image_url": f"{number}.jpg"}), file=producer.stdin, flush=True)
            wait_for(lambda n=number: getattr(fleet.status("live"), "total", 0) == n)
    assert producer.returncode == 0


def test_an_unnamed_job_resumes_until_its_feed_changes(fleet):
    first, again = (fleet.hangtag("enqueue", feed) for feed in [fleet.feed(["a", "b"])] * 2)
    changed = fleet.hangtag("enqueue", fleet.feed(["a", "b", "c"]))
    assert first.stdout == again.stdout != changed.stdout
    assert "2 already in it" in again.stderr


def test_waiting_notices_a_redis_that_lost_its_data(fleet):
    feed = fleet.feed(["a"])
    with fleet.spawn("enqueue", feed, "--job", "j", "--wait", stderr=subprocess.PIPE) as producer:
        wait_for(lambda: fleet.status("j"))
        fleet.redis.client.flushall()
        assert "lost its data" in producer.stderr.read()
    assert producer.returncode == 1


def test_a_dry_run_needs_no_redis():
    env = {"HANGTAG_REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    products = json_lines("enqueue", EXAMPLES / "feed.csv", "--dry-run", env=env)
    assert (len(products), products[0]["price"], products[0]["country"]) == (8, 7.99, "GB")


@pytest.mark.parametrize("arguments", [["status"], ["worker", "cpu"], ["enqueue", EXAMPLES]])
def test_a_wrong_password_gets_one_line_that_does_not_repeat_it(arguments):
    with Redis(password="right") as redis:
        env = {"HANGTAG_REDIS_URL": redis.url.replace("right", "hunter2")}
        (line,) = command(*arguments, env=env, status=1).stderr.splitlines()
    assert "HANGTAG_REDIS_URL" in line and "hunter2" not in line


def test_the_client_loads_no_model_runtime():
    heavy = "{'cv2', 'numpy', 'openvino', 'torch', 'celery', 'boto3'}"
    code = f"import sys; from hangtag import Client; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(
    st.sampled_from([("CDN.a.example.", "cdn.a.example"), ("bü.example", "xn--b-eha.example")]),
    st.sampled_from(["", "user:p@ss@"]),
    st.sampled_from(["", ":8080"]),
    st.from_regex(r"[/?#].*", fullmatch=True),
)
def test_the_host_is_found_in_any_url(host, login, port, rest):
    assert host_of(f"HTTPS://{login}{host[0]}{port}{rest}") == host[1]


def test_a_client_that_is_never_closed_loses_nothing(fleet):
    code = "import hangtag; c = hangtag.Client('j'); [c.add({'image': str(n)}) for n in range(9)]"
    subprocess.run([sys.executable, "-c", code], env=os.environ | fleet.env, check=True)
    assert fleet.status("j").total == 9
