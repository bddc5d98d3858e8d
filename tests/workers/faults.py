"""The fault run: `make faults`. Every product must end with its one right record.

Where Redis has lost products, the producer must say so, and is then run again.
"""

import random
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from tests.support.fleet import QUICK, Fleet
from tests.support.helpers import IMAGES
from tests.support.relay import Relay, fail_over, follow, s3_through
from tests.support.shop import Shop
from tools.servers import Minio, Redis, wait_for

BAD_ANSWERS = {
    "404": "not_found",
    "429": "rate_limited",
    "500": "server_error",
    "page": "html_page",
    "half": "image_damaged",
    "cut": "connection_lost",
    "drip": "timeout",
    "endless": "file_too_large",
    "busy": None,  # 429 the first time only
}


def catalogue(shop, products, rng):
    """URLs, each with the error that it must end in."""
    names = sorted(path.name for path in IMAGES.iterdir())
    paths = [rng.choice(names) for _ in range(products)]
    bad = list(BAD_ANSWERS) * (1 + products // 1000)
    for position, path in zip(rng.sample(range(products), len(bad)), bad, strict=True):
        paths[position] = path
    return {
        f"http://{rng.choice(['127.0.0.1', 'localhost'])}:{shop.server_port}/{path}?n={n}": (
            BAD_ANSWERS.get(path)
        )
        for n, path in enumerate(paths)
    }


class Trouble:
    """Each method is one fault, from its start to its repair."""

    def __init__(self, fleet, minio, shop, rng, stack, outage_seconds):
        self.fleet, self.minio, self.shop, self.rng, self.stack = fleet, minio, shop, rng, stack
        self.outage_seconds, self.recoveries, self.may_have_lost = outage_seconds, [], False
        self.to_redis = stack.enter_context(Relay(fleet.redis.port))
        self.to_s3 = stack.enter_context(Relay(minio.port))
        fleet.env |= s3_through(self.to_s3)
        fleet.env["HANGTAG_REDIS_URL"] = f"redis://{self.to_redis.address}"
        self.log, self.reruns = fleet.folder / "producer.log", 0

    def enqueue(self):
        command = "enqueue", self.fleet.folder / "feed.jsonl", "--job", "faults", "--wait"
        with open(self.log, "w") as log:
            self.producer = self.fleet.spawn(*command, stdout=subprocess.PIPE, stderr=log)
        self.stack.callback(self.producer.communicate)
        self.stack.callback(self.producer.kill)
        # It names the job once connected. With Redis away at its start, it would rightly exit.
        assert self.producer.stdout.readline() == "faults\n", self.log.read_text()

    def rerun_if_told(self, seconds):
        """Waits for the producer. It may fail only over a loss, which `status` must show too."""
        if self.producer.wait(seconds):
            last_words = self.log.read_text().splitlines()[-1]
            assert self.may_have_lost and "lost its data" in last_words, last_words
            assert "lost its data" in self.fleet.status("faults").problem
            print(f"the producer failed, and is run again: {last_words}")
            self.reruns += 1
            self.enqueue()
            wait_for(lambda: self.fleet.status("faults").state == "active")

    def kill_worker(self, stage):
        """Waits for a batch to be running, so that the kill has something to lose."""
        client, running = self.fleet.redis.client, f"hangtag:{stage}:running"
        wait_for(lambda: client.exists(running) or self.producer.poll() is not None)
        self.rng.choice([w for w in self.fleet.workers if stage in w.command]).kill()
        killed, batches = time.monotonic(), client.zrange(running, 0, -1)
        tokens = {batch: client.hget(b"hangtag:batch:" + batch, "token") for batch in batches}
        self.fleet.restart_dead()

        def moved_on(batch):
            name = b"hangtag:batch:" + batch
            stage_now, token = client.hmget(name, "stage", "token")
            return stage_now is None or token not in (None, tokens[batch])

        wait_for(lambda: all(map(moved_on, batches)), 600)
        self.recoveries.append(time.monotonic() - killed)

    def kill_gpu_worker(self):
        self.kill_worker("gpu")

    def kill_cpu_worker(self):
        self.kill_worker("cpu")

    def restart_redis(self):
        self.fleet.redis.kill()
        time.sleep(self.outage_seconds / 10)
        self.fleet.redis.start()

    def fill_redis(self):
        self.fleet.redis.client.config_set("maxmemory", 1)
        time.sleep(self.outage_seconds / 3)
        self.fleet.redis.client.config_set("maxmemory", 0)

    def stop_s3(self):
        self.minio.kill()
        time.sleep(self.outage_seconds)
        self.minio.start()

    def kill_producer(self):
        self.producer.kill()
        self.producer.wait()
        self.enqueue()

    def fail_over_redis(self):
        """For a while, the address still leads to the old primary."""
        old, new = self.fleet.redis, self.stack.enter_context(Redis())
        follow(new, old)
        fail_over(old, new)
        self.may_have_lost = True  # what the old one took between the two steps
        wait_for(lambda: not any(worker.get("/readyz") for worker in self.fleet.workers))
        time.sleep(self.outage_seconds / 6)
        self.fleet.redis, self.to_redis.port = new, new.port
        for worker in self.fleet.workers:
            worker.ready()

    def empty_redis(self):
        self.fleet.redis.kill()
        shutil.rmtree(self.fleet.redis.folder / "appendonlydir")
        self.fleet.redis.start()
        self.may_have_lost = True
        wait_for(lambda: "lost its data" in str(self.fleet.status("faults")))

    def refuse_a_job(self):
        """S3 answers 403 to everything of a second job, while the first must go on."""
        fleet, self.to_s3.refused = self.fleet, b"job%3Drefused"
        feed = fleet.feed([f"{self.shop.url}/jeans.jpg?refused={n}" for n in range(64)], "refused")
        failed = fleet.hangtag("enqueue", feed, "--job", "refused", "--wait", status=1)
        assert "cannot be stored" in failed.stderr
        done = fleet.status("faults").done
        wait_for(lambda: fleet.status("faults").done > done)
        self.to_s3.refused = None
        assert fleet.finish("refused", 600).done == len(fleet.records("--job", "refused")) == 64

    def set_clocks_back(self):
        """A retry by workers that are a day behind must replace the failure."""
        fleet, feed = self.fleet, self.fleet.feed([f"{self.shop.url}/late.jpg"], "late")
        fleet.hangtag("enqueue", feed, "--job", "late", "--wait", status=1)
        for worker in [one for one in fleet.workers if "cpu" in one.command]:
            worker.process.terminate()
            assert worker.process.wait(60) == 0
            fleet.workers.remove(worker)
            fleet.start("cpu", clock_seconds=-86400).ready()
        self.shop.files["late.jpg"] = self.shop.files["jeans.jpg"]
        fleet.hangtag("retry", "late", "--wait")
        assert [record["status"] for record in fleet.records("--job", "late")] == ["ok"]
        failures = fleet.hangtag("results", "--job", "late", "--status", "failed", status=1)
        assert "no results that match" in failures.stderr


def run(redis, minio, folder, products, seed, real):
    """With `real`, the engines, leases and back-off are the defaults, and S3 is down a minute.

    Without, the faults that tests/workers/test_operations.py has are left out.
    """
    rng = random.Random(seed)
    # The host rate stretches the run, so that the faults meet work.
    quick = {"host_rate": 15} if real else QUICK | {"host_rate": 8, "download_seconds": 2}
    settings = quick | {"max_queued": products // 5, "max_image_bytes": 3_000_000, "threads": 1}
    with Shop() as shop, ExitStack() as stack, Fleet(redis, folder, minio, settings) as fleet:
        fleet.feed(expected := catalogue(shop, products, rng))
        trouble = Trouble(fleet, minio, shop, rng, stack, outage_seconds=60 if real else 6)
        for worker in [fleet.start(stage, real) for stage in ("gpu", "gpu", "cpu", "cpu")]:
            worker.ready()
        faults = [trouble.kill_gpu_worker, trouble.kill_cpu_worker] * (3 if real else 1)
        faults += [trouble.restart_redis, trouble.fill_redis, trouble.stop_s3]
        if real:
            faults += [trouble.fail_over_redis, trouble.empty_redis]
            faults += [trouble.refuse_a_job, trouble.set_clocks_back]
        rng.shuffle(faults)
        trouble.enqueue()
        wait_for(lambda: fleet.status("faults"))
        started = time.monotonic()
        for fault in [trouble.kill_producer, *faults]:
            time.sleep(rng.uniform(0, 4 if real else 0.5))
            if fleet.status("faults").state == "incomplete":
                trouble.rerun_if_told(60)
            status = fleet.status("faults")
            print(f"{time.monotonic() - started:4.0f} s, {status.done} done: {fault.__name__}")
            assert status.state == "active", "the run ended before its faults did"
            fault()
        trouble.rerun_if_told(3600 if real else 300)
        assert trouble.producer.wait(3600) == 0, trouble.log.read_text()
        assert bool(trouble.reruns) == real, "the loss went unnoticed"

        records, status = fleet.records("--job", "faults"), fleet.status("faults")
        assert status.state == "finished"
        assert len(records) == status.total == products
        assert {r["image_url"]: r["error"] and r["error"]["code"] for r in records} == expected
        assert status.failed == sum(map(bool, expected.values())) == products - status.done
        assert all(worker.process.poll() is None for worker in fleet.workers)
        assert not fleet.redis.client.keys("hangtag:batch:*")
        print(f"{products} products, each once, in {time.monotonic() - started:.0f} s")
        print("seconds from each kill until every batch then running had ended or been taken over:")
        print(*(f"{seconds:.0f}" for seconds in trouble.recoveries))


@click.command()
@click.option("--products", default=5000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(products, seed):
    with Redis() as redis, Minio() as minio, tempfile.TemporaryDirectory() as folder:
        run(redis, minio, Path(folder), products, seed, real=True)


if __name__ == "__main__":
    main()
