"""What Prometheus is told. Labels never hold a job, host or anything else that was crawled."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram, Info, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import STAGES, Ledger

SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
WAITS = (0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 14400, 86400)

PRODUCTS = Counter("hangtag_products", "Products that left a stage.", ["stage", "outcome"])
STEP_SECONDS = Histogram(
    "hangtag_step_seconds", "How long a step took.", ["stage", "step"], buckets=SECONDS
)
LATENCY = Histogram("hangtag_latency_seconds", "From enqueue to stored record.", buckets=WAITS)
BATCH_SIZE = Histogram(
    "hangtag_batch_products",
    "Products in a batch claimed, run through the engines, or stored.",
    ["stage", "step"],
    buckets=(1, 2, 4, 8, 16, 32, 64, 256, 1024),
)
IN_FLIGHT = Gauge("hangtag_in_flight_products", "Products that this worker holds.", ["stage"])
DOWNLOAD_FAILURES = Counter(
    "hangtag_download_failures", "Tries that gave no usable photo.", ["cause"]
)
REDELIVERIES = Counter(
    "hangtag_redelivered_products", "Products taken over from a lost worker.", ["stage"]
)
SERVICE_ERRORS = Counter("hangtag_service_errors", "Calls that failed.", ["service"])
REQUEST_SECONDS = Histogram(
    "hangtag_request_seconds",
    "How long an HTTP request took.",
    ["route", "status"],
    buckets=SECONDS,
)
MODELS = Info("hangtag_models", "The back end and the versions of the models in use.")
BOOK = Info("hangtag_book", "The version of the price book in use.")


class QueueCollector(Collector):
    """Fleet-wide, read from Redis at each scrape. Every worker reports the same: take the max."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def collect(self) -> Iterator[Metric]:
        depth = GaugeMetricFamily(
            "hangtag_queue_products", "Products of all jobs.", labels=["stage", "state"]
        )
        age = GaugeMetricFamily(
            "hangtag_queue_age_seconds", "How long the oldest batch has waited.", labels=["stage"]
        )
        with suppress(HangtagError):
            totals = self.ledger.totals()
            for stage in STAGES:
                age.add_metric([stage], self.ledger.oldest_wait(stage))
                for state in ("queued", "running"):
                    depth.add_metric([stage, state], totals.get(f"{stage}:{state}", 0))
        yield from (depth, age)
