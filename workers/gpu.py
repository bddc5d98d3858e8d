"""The fleet's first stage: products from Redis, through downloads and engines, to crops."""

import logging
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent import futures

import numpy as np
from prometheus_client import REGISTRY, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hangtag.engines.backends import nvidia
from hangtag.engines.backends.dispatcher import EngineFailure
from hangtag.engines.loading import load_engines
from hangtag.pipeline.garments import VisionOutcome, VisionResult
from hangtag.pipeline.photos import Download, Downloader
from hangtag.pipeline.pool import VisionPool
from hangtag.pipeline.record import DetectedProduct
from hangtag.pipeline.vision_cache import PhotoRequest
from hangtag.shared import metrics
from hangtag.shared.download.hosts import HostRules
from hangtag.shared.download.retries import RetryPolicy
from hangtag.shared.errors import HangtagError, Postponed, ProductError
from hangtag.shared.ledger.client import Batch
from hangtag.shared.ledger.key_value import cache_store_in
from hangtag.shared.locations import scheme_of
from hangtag.shared.records import Product
from hangtag.shared.settings import Settings
from hangtag.workers.health import Health
from hangtag.workers.leases import Leases, Taken, crash_verdict
from hangtag.workers.messages import decode_product, encode_message
from hangtag.workers.pacing import MAX_PAUSE, FleetPacer
from hangtag.workers.thumbnails import ThumbnailUpload

log = logging.getLogger(__name__)

MAX_TRIES = 4  # by default they span 42 s, which outlasts most restarts of a server
MAX_BATCHES = 128  # each has a thread, and is redone if the worker dies
MAX_OPEN_DOWNLOADS = 640  # below the usual limit of 1,024 open files
OPEN_DOWNLOADS_PER_HOST = 24  # with more, the worker takes no further batch of that host
HUNGER_CHECK_SECONDS = 0.1  # about one batch's time in the engines
DOWNLOAD_GRACE_SECONDS = 3  # most downloads end sooner, and Kubernetes is waiting


def meant_for_gpu() -> bool:
    """NVIDIA's images and its device plugin set this, even where the driver turns out broken."""
    return os.environ.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "none", "void")


class GpuCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        names = "utilization_ratio", "memory_used_bytes", "memory_total_bytes"
        gauges = [
            GaugeMetricFamily(f"hangtag_gpu_{n}", "From NVML.", labels=["gpu"]) for n in names
        ]
        for number, gpu in enumerate(nvidia.gpus()):
            for gauge, value in zip(gauges, nvidia.use_of(gpu) or (), strict=False):
                gauge.add_metric([str(number)], value)
        yield from gauges


class GpuStage:
    most_batches = MAX_BATCHES

    def __init__(self, settings: Settings, leases: Leases, health: Health) -> None:
        self.settings, self.leases, self.health = settings, leases, health
        self.retries = RetryPolicy(MAX_TRIES, settings.retry_seconds)
        self.slots = max(3, settings.threads)
        pacer = FleetPacer(leases.ledger, HostRules(settings))
        self.downloader = Downloader(settings, pacer, confined=True)
        engines = load_engines(settings)
        if engines.backend == "cpu" and settings.backend == "auto" and meant_for_gpu():
            raise HangtagError(
                "this worker was given a GPU (NVIDIA_VISIBLE_DEVICES) and can use none; see "
                "`hangtag engines check`, or set HANGTAG_BACKEND=cpu"
            )
        warm_up = [np.zeros((64, 64, 3), np.uint8)]
        engines.classifier(warm_up, engines.segmenter(warm_up))
        self.pool = VisionPool(
            engines, settings.threads, cache_store_in(leases.ledger, settings), health.watch
        )
        self.models = engines.models
        versions = {
            "segmenter": self.models.segmenter_version,
            "classifier": self.models.classifier_version,
        }
        expected = str(bool(nvidia.gpus()) and settings.backend != "cpu").lower()
        metrics.MODELS.info({"backend": engines.backend, "gpu_expected": expected, **versions})
        log.info("models loaded", extra={"fields": {"backend": engines.backend, **versions}})
        REGISTRY.register(GpuCollector())
        self.executor = futures.ThreadPoolExecutor(MAX_BATCHES)
        self.open_downloads: dict[Download, str] = {}
        self.claiming = threading.Lock()
        self.analysing: dict[str, str] = {}  # each batch's job, by its token
        in_bucket = settings.results and scheme_of(settings.results)
        self.upload = ThumbnailUpload(str(settings.results)) if in_bucket else None

    def busy_hosts(self) -> list[str] | None:
        """Those whose batches it would not take now; None if it would take none at all."""
        hosts = Counter(list(self.open_downloads.values()))
        if len(self.leases.held) >= MAX_BATCHES or hosts.total() >= MAX_OPEN_DOWNLOADS:
            return None
        return [host for host, count in hosts.items() if count >= OPEN_DOWNLOADS_PER_HOST]

    def take_batch(self) -> Taken | None:
        """Returns when the batch is done or the engines want more, so a slow host holds no slot."""
        with self.claiming:
            if (busy := self.busy_hosts()) is None or not (batch := self.leases.claim(busy)):
                return None
            try:
                products = [decode_product(line) for line in batch.lines]
                asked = [(product, n < batch.previews) for n, product in enumerate(products)]
                # The cpu workers send back what the location turns out to lack.
                is_stored = None if batch.redraw else lambda _: True
                requests = self.pool.requests(asked, batch.spec.options, is_stored=is_stored)
                downloads = [self._start(batch, *numbered) for numbered in enumerate(requests)]
            except BaseException:
                self.leases.drop(batch)
                raise
        self.analysing[batch.token] = batch.job
        work = self.executor.submit(self._work, batch, products, requests, downloads)
        while futures.wait([work], HUNGER_CHECK_SECONDS).not_done and not self.pool.hungry:
            pass
        return Taken(batch, work)

    def drain(self) -> None:
        """Downloads that do not end soon go back to the queue, at no cost to their tries."""
        futures.wait(list(self.open_downloads), DOWNLOAD_GRACE_SECONDS)
        self.downloader.close()
        self.executor.shutdown()
        self.pool.close()

    def _start(self, batch: Batch, index: int, request: PhotoRequest) -> Download:
        if verdict := crash_verdict(batch, index):
            refused: Download = futures.Future()
            refused.set_exception(verdict)
            return refused
        started, download = time.monotonic(), self.downloader.start(request.url, request.validator)

        def ended(_: Download) -> None:
            del self.open_downloads[download]
            if list(self.open_downloads.values()).count(batch.host) == OPEN_DOWNLOADS_PER_HOST - 1:
                self.leases.has_room.set()
            metrics.STEP_SECONDS.labels("gpu", "download").observe(time.monotonic() - started)

        self.open_downloads[download] = batch.host
        download.add_done_callback(ended)
        return download

    def _find_garments(
        self, batch: Batch, requests: list[PhotoRequest], downloads: list[Download]
    ) -> list[VisionOutcome]:
        if not batch.losses:
            return [
                outcome.result() for outcome in list(map(self.pool.submit, downloads, requests))
            ]
        outcomes = []
        for index, download in enumerate(downloads):
            ended = threading.Event()  # futures.wait would miss a cancellation
            download.add_done_callback(lambda _, ended=ended: ended.set())  # type: ignore[misc]
            ended.wait()
            with self.leases.blaming(batch, index):
                outcomes += self.pool.analyse([download], [requests[index]])
        return outcomes

    def _work(
        self,
        batch: Batch,
        products: list[Product],
        requests: list[PhotoRequest],
        downloads: list[Download],
    ) -> None:
        try:
            try:
                outcomes = self._find_garments(batch, requests, downloads)
            finally:
                del self.analysing[batch.token]
            # What the cpu workers' location lacked goes to them, wherever that location is.
            if self.upload and not batch.redraw:
                alone = batch.job not in list(self.analysing.values())
                outcomes = self.upload.uploaded(outcomes, urgent=alone)
            titles = (request.title for request in requests)
            self._hand_on(batch, list(map(DetectedProduct, products, titles, outcomes)))
        except EngineFailure as failure:
            self.health.failure = f"the GPU has failed: {failure}"
        except Exception:
            log.exception("dropped a batch", extra={"fields": {"job": batch.job}})
            self.leases.drop(batch)

    def _hand_on(self, batch: Batch, products: list[DetectedProduct]) -> None:
        messages: dict[int, bytes] = {}  # by line
        again: dict[int, list[int]] = defaultdict(list)  # by the tries they will have had
        delays: dict[int, float] = defaultdict(float)
        counts: Counter[str] = Counter()
        for line, detected in enumerate(products):
            error = outcome if isinstance(outcome := detected.outcome, ProductError) else None
            if error and not isinstance(error, Postponed):
                metrics.DOWNLOAD_FAILURES.labels(error.code).inc()
            if error and (retry := self.retries.after(error, batch.tries)):
                tries, wait = retry
                again[tries].append(line)
                delays[tries] = max(delays[tries], min(wait, MAX_PAUSE))
                counts["requeued"] += 1
            else:
                messages[line] = encode_message(detected, self.models)
                if isinstance(outcome, VisionResult):
                    counts["ok" if outcome.garments else "no_garment"] += 1
                else:
                    counts["failed"] += 1
        routes = []
        for tries, lines in again.items():
            route = batch.route("gpu", lines, tries=tries, delay=delays[tries], redraw=batch.redraw)
            routes.append((route, [batch.lines[line] for line in lines]))
        if messages:
            routes.append((batch.route("cpu", list(messages)), list(messages.values())))
        if self.leases.finish(batch, routes):
            for status, count in counts.items():
                metrics.PRODUCTS.labels("gpu", status).inc(count)
