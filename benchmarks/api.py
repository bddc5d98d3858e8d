"""The HTTP API beside `hangtag.run`, both warm, on the same 1200x1500 JPEGs.

The cases take turns in short rounds, so that a busy machine slows them all alike.
"""

import json
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import batched
from pathlib import Path
from statistics import median

import click

import hangtag
from benchmarks.measure import Catalogue, own_cache, photos_option
from hangtag.shared.settings import Settings
from tests.support.helpers import HANGTAG
from tests.support.kubernetes import answers_http
from tools.servers import Server

ALONE = 8  # photos a round that are sent one after another

type Rows = list[dict[str, str | None]]
type Cost = tuple[float, float]  # seconds and CPU seconds for each product


class Api(Server):
    def command(self) -> tuple[list[object], dict[str, str]]:
        return [HANGTAG, "serve", "--port", self.port, "--book", "starter"], {}

    def answers(self) -> bool:
        return answers_http(self.port, "/healthz")

    def ask(self, method: str, path: str, body: str | None = None) -> bytes:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body)
        answer = connection.getresponse().read()
        connection.close()
        return answer

    def post(self, rows: object) -> None:
        records = json.loads(self.ask("POST", "/v1/products", json.dumps(rows)))
        assert all(record["status"] != "failed" for record in records), records

    def cpu_seconds(self) -> float:
        """Prometheus's client only knows it on Linux."""
        found = re.search(rb"\nprocess_cpu_seconds_total (\S+)", self.ask("GET", "/metrics"))
        return float(found[1] if found else "nan")

    def cost(self, size: int, senders: int, rows: Rows) -> Cost:
        def send() -> None:
            with ThreadPoolExecutor(senders) as pool:
                list(pool.map(self.post, batched(rows, size, strict=False)))

        return timed(send, self.cpu_seconds, len(rows))


def timed(work: Callable[[], None], cpu_seconds: Callable[[], float], products: int) -> Cost:
    cpu, started = cpu_seconds(), time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    return seconds / products, (cpu_seconds() - cpu) / products


def cost_of_run(rows: Rows) -> Cost:
    def run() -> None:
        assert all(record.status != "failed" for record in hangtag.run(rows, book="starter"))

    return timed(run, time.process_time, len(rows))


@click.command()
@photos_option
@click.option("--count", default=24, show_default=True, help="Products a round, for each core.")
@click.option("--seconds", default=60, show_default=True, help="No round starts after this long.")
def main(photos: str, count: int, seconds: int) -> None:
    deadline, cores = time.monotonic() + seconds, Settings.load().threads
    with tempfile.TemporaryDirectory() as folder, Catalogue(photos) as shop:
        os.environ.update(own_cache(Path(folder)), OPENBLAS_NUM_THREADS="1")
        # `run` has a process of its own too, so that neither shares Python's lock with the shop.
        with Api() as api, ProcessPoolExecutor(1) as runner:
            many = count * cores
            cases = {
                "run": (many, lambda rows: runner.submit(cost_of_run, rows).result()),
                "one request": (many, partial(api.cost, many, 1)),
                "a request for each product": (many, partial(api.cost, 1, 8 * cores)),
                "alone": (ALONE, partial(api.cost, 1, 1)),
            }
            for _, case in cases.values():
                case(shop.rows(2 * cores))
            costs: dict[str, list[Cost]] = defaultdict(list)
            while not costs or time.monotonic() < deadline:
                for name, (products, case) in cases.items():
                    costs[name].append(case(shop.rows(products)))

    def ratio(name: str, other: str, kind: int = 0) -> float:
        return median(a[kind] / b[kind] for a, b in zip(costs[name], costs[other], strict=True))

    def typical(name: str) -> float:
        return median(seconds for seconds, _ in costs[name])

    print(f"medians of {len(costs['run'])} rounds of {many} products, on {cores} cores")
    print(f"{'run':28} {1 / typical('run'):5.1f} products/s")
    for name in ("one request", "a request for each product"):
        print(
            f"{name:28} {1 / typical(name):5.1f} products/s: {ratio('run', name):.0%} of run's; "
            f"by CPU time {ratio('run', name, 1):.0%}"
        )
    alone = ratio("alone", "one request")
    print(
        f"{'one photo alone':28} {typical('alone') * 1000:5.0f} ms: {alone / cores:.2f} times its "
        f"time on a core in a batch; by CPU time {ratio('alone', 'one request', 1):.2f}; "
        f"{alone:.2f} times the batch's time over its size"
    )


if __name__ == "__main__":
    main()
