"""The fault run: `make faults`. Every product must end with its one right record."""

import random
import subprocess
import tempfile
import time
from pathlib import Path

import click

from tests.support.fleet import QUICK, Fleet
from tests.support.helpers import IMAGES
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

    def __init__(self, fleet, minio, rng, enqueue, outage_seconds):
        self.fleet, self.minio, self.rng = fleet, minio, rng
        self.enqueue, self.outage_seconds = enqueue, outage_seconds
        self.producer = enqueue()
        self.recoveries = []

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
        self.producer = self.enqueue()


def run(redis, minio, folder, products, seed, real):
    """With `real`, the engines, leases and back-off are the defaults, and S3 is down a minute."""
    rng = random.Random(seed)
    # The host rate stretches a run with stand-in engines, so that the faults meet work.
    quick = {} if real else QUICK | {"host_rate": 8, "download_seconds": 2}
    settings = quick | {"max_queued": products // 5, "max_image_bytes": 3_000_000, "threads": 1}
    with Shop() as shop, Fleet(redis, folder, minio, settings) as fleet:
        expected = catalogue(shop, products, rng)
        command = "enqueue", fleet.feed(expected), "--job", "faults", "--wait"
        for worker in [fleet.start(stage, real) for stage in ("gpu", "gpu", "cpu", "cpu")]:
            worker.ready()

        def enqueue():
            producer = fleet.spawn(*command, stdout=subprocess.PIPE)
            # It names the job once connected. With Redis away at its start, it would rightly exit.
            assert producer.stdout.readline() == "faults\n"
            return producer

        trouble = Trouble(fleet, minio, rng, enqueue, outage_seconds=60 if real else 6)
        faults = [trouble.kill_gpu_worker, trouble.kill_cpu_worker] * (3 if real else 1)
        faults += [trouble.restart_redis, trouble.fill_redis, trouble.stop_s3]
        rng.shuffle(faults)
        try:
            wait_for(lambda: fleet.status("faults"))
            started = time.monotonic()
            for fault in [trouble.kill_producer, *faults]:
                time.sleep(rng.uniform(0, 4 if real else 0.5))
                status = fleet.status("faults")
                print(f"{time.monotonic() - started:4.0f} s, {status.done} done: {fault.__name__}")
                assert status.state == "active", "the run ended before its faults did"
                fault()
            assert trouble.producer.wait(3600 if real else 300) == 0
        finally:
            trouble.producer.kill()

        records, status = fleet.records("--all"), fleet.status("faults")
        assert len(records) == status.total == products
        assert {r["image_url"]: r["error"] and r["error"]["code"] for r in records} == expected
        assert status.failed == sum(map(bool, expected.values())) == products - status.done
        assert all(worker.process.poll() is None for worker in fleet.workers)
        assert not redis.client.keys("hangtag:batch:*")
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
