"""Worker processes on localhost, and the commands that go with them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import count
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.helpers import EXAMPLES, HANGTAG, hangtag, json_lines
from tools.servers import free_port, wait_for

QUICK = {"lease_seconds": 3, "retry_seconds": 0.05, "download_seconds": 5, "host_rate": 1000}


def variables(settings):
    return {f"HANGTAG_{name.upper()}": str(value) for name, value in settings.items()}


class Worker:
    def __init__(self, stage, env, log, real):
        self.port, self.log = free_port(), log
        start = [HANGTAG] if real else [sys.executable, "-m", "tests.support.stand_in_worker"]
        self.command = [*start, "worker", stage, "--metrics-port", str(self.port)]
        self.env = env
        self.start()

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, stdout=log, stderr=log, cwd=EXAMPLES.parent
            )

    def get(self, path):
        with suppress(OSError):
            url = f"http://127.0.0.1:{self.port}{path}"
            return build_opener(ProxyHandler({})).open(url, timeout=20).read().decode()

    def ready(self):
        wait_for(lambda: self.process.poll() is not None or self.get("/readyz"), 900)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = [s for family in families for s in family.samples if s.name == name]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def kill(self):
        self.process.kill()
        self.process.wait()


class Fleet:
    """Results go to `minio` if it is given, else to a folder."""

    def __init__(self, redis, folder, minio=None, settings=QUICK):
        self.redis, self.folder, self.workers = redis, folder, []
        self.numbers = count()
        self.results = "s3://hangtag/results" if minio else str(folder / "results")
        where = {"redis_url": redis.url, "results": self.results, "metrics_host": "127.0.0.1"}
        access = {
            "allow_hosts": "127.0.0.1,localhost",
            "files_root": EXAMPLES,
            "vision_cache_mb": 250,
        }
        self.env = (minio.env if minio else {}) | variables(where | access | settings)

    def start(self, stage, real=False, **settings):
        """Unless `real`, the engines are stand-ins that cost next to nothing."""
        env = os.environ | self.env | variables(settings)
        self.workers.append(Worker(stage, env, self.folder / f"{next(self.numbers)}.log", real))
        return self.workers[-1]

    def start_both(self, real=False, **settings):
        return [w.ready() for w in [self.start(s, real, **settings) for s in ("gpu", "cpu")]]

    def restart_dead(self):
        for worker in self.workers:
            if worker.process.poll() is not None:
                worker.start()

    def hangtag(self, *arguments, env=None, **options):
        return hangtag(*arguments, env=self.env | (env or {}), **options)

    def spawn(self, *arguments, env=None, **options):
        env = os.environ | self.env | (env or {})
        return subprocess.Popen([HANGTAG, *map(str, arguments)], env=env, text=True, **options)

    def feed(self, urls, name="feed"):
        path = self.folder / f"{name}.jsonl"
        rows = ({"id": f"{name}-{n}", "image_url": str(url)} for n, url in enumerate(urls))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def status(self, job):
        from hangtag.producer.jobs import find_status
        from hangtag.shared.ledger.client import Ledger

        return find_status(Ledger(self.redis.url), job)

    def finish(self, job, seconds=120):
        """Waits for the job as a supervisor would, starting workers that have died."""
        wait_for(lambda: self.restart_dead() or self.status(job).state == "finished", seconds)
        return self.status(job)

    def records(self, *arguments):
        return json_lines("results", *arguments, env=self.env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
