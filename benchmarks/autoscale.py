"""A burst against real workers, started and stopped by the local overlay's scaling rule.

This loop stands in for KEDA and the autoscaler. Its waits are theirs divided by SPEED.
"""

import math
import tempfile
import time
from collections import deque
from pathlib import Path

import click

from tests.support.fleet import Fleet, Worker
from tests.support.kubernetes import of_kind
from tests.support.shop import Shop
from tools.servers import Redis

SPEED = 20
MOST_REPLICAS = 2  # one machine holds no more


class Scaler:
    def __init__(self, fleet: Fleet, stage: str) -> None:
        self.fleet, self.stage = fleet, stage
        self.spec = of_kind("local", "ScaledObject")[f"{stage}-worker"]["spec"]
        self.workers: list[Worker] = []
        self.demands: deque[tuple[float, int]] = deque()
        self.active = -math.inf

    def poll(self, now: float) -> None:
        triggers = [trigger["metadata"] for trigger in self.spec["triggers"]]
        lengths = (
            (self.fleet.redis.client.zcard(t["listName"]), t["listLength"]) for t in triggers
        )
        demand = max(math.ceil(length / int(target)) for length, target in lengths)
        self.active = now if demand else self.active
        down = self.spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]["scaleDown"]
        self.demands.append((now, demand))
        while self.demands[0][0] < now - down["stabilizationWindowSeconds"]:
            self.demands.popleft()
        wanted = min(max(1, *(d for _, d in self.demands)), MOST_REPLICAS)
        if now - self.active > self.spec["cooldownPeriod"]:
            wanted = self.spec["minReplicaCount"]
        while len(self.workers) < wanted:
            self.workers.append(self.fleet.start(self.stage, real=True, threads=1))
        while len(self.workers) > wanted:
            self.workers.pop().process.terminate()


@click.command()
@click.option("--count", default=1000, show_default=True)
def main(count: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis() as redis,
        Shop() as shop,
        Fleet(redis, Path(folder), settings={}) as fleet,
    ):
        scalers = [Scaler(fleet, stage) for stage in ("gpu", "cpu")]
        # The last product fails once, so that only a delayed batch keeps its stage alive.
        urls = [f"{shop.url}/jeans.jpg?n={n}" for n in range(count - 1)] + [
            f"{shop.url}/busy?wait=9"
        ]
        fleet.hangtag("enqueue", fleet.feed(urls), "--job", "burst")
        started, shown = time.monotonic(), None
        while shown != (0, 0, "finished"):
            for scaler in scalers:
                scaler.poll((time.monotonic() - started) * SPEED)
            status = fleet.status("burst")
            if (now := (*(len(s.workers) for s in scalers), status.state)) != shown:
                seconds, shown = time.monotonic() - started, now
                print(
                    f"{seconds:4.0f} s: {now[0]} gpu, {now[1]} cpu, {status.done} done", flush=True
                )
            time.sleep(scalers[0].spec["pollingInterval"] / SPEED)
        assert [worker.process.wait(60) for worker in fleet.workers] == [0] * len(fleet.workers)
        assert [record["status"] for record in fleet.records()] == ["ok"] * count
        print(f"{count} products, each once, and the fleet is back at zero")


if __name__ == "__main__":
    main()
