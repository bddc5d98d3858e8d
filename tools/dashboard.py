"""Writes the Grafana dashboard: `python -m tools.dashboard`."""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DataSourceRef

PATH = Path(__file__).parent.parent / "k8s" / "monitoring" / "dashboard.json"
SOURCE = DataSourceRef(type_val="prometheus", uid="${source}")
BACKLOG = "max by (stage, state) (hangtag_queue_products)"


def rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(hangtag_{metric}[$__rate_interval]))"


def mean(histogram: str, only: str, by: str) -> str:
    return f"{rate(f'{histogram}_sum{only}', by)} / {rate(f'{histogram}_count{only}', by)}"


# Title, unit, and each series' legend with its query.
PANELS = [
    (
        "Products a second",
        "ops",
        {"{{stage}}": rate('products_total{outcome!="requeued"}', "stage")},
    ),
    ("Backlog", "short", {"{{stage}} {{state}}": BACKLOG}),
    (
        "Time to drain, and the oldest wait",
        "s",
        {
            "to drain": f"sum({BACKLOG}) / (" + rate('products_total{stage="cpu"}') + " > 0)",
            "oldest at {{stage}}": "max by (stage) (hangtag_queue_age_seconds)",
        },
    ),
    (
        "From enqueue to stored record",
        "s",
        {
            f"p{n}": f"histogram_quantile({n / 100}, {rate('latency_seconds_bucket', 'le')})"
            for n in (50, 90, 99)
        },
    ),
    ("Outcomes", "ops", {"{{outcome}}": rate('products_total{stage="cpu"}', "outcome")}),
    ("Failed tries by cause", "ops", {"{{cause}}": rate("download_failures_total", "cause")}),
    (
        "Products in a batch",
        "short",
        {"{{stage}} {{step}}": mean("batch_products", "", "stage, step")},
    ),
    ("Time for a step", "s", {"{{step}}": mean("step_seconds", "", "step")}),
    (
        "GPU use",
        "percentunit",
        {
            "busy {{instance}}": "hangtag_gpu_utilization_ratio",
            "memory {{instance}}": "hangtag_gpu_memory_used_bytes / hangtag_gpu_memory_total_bytes",
        },
    ),
    ("Replicas", "short", {"{{stage}}": "count by (stage) (hangtag_in_flight_products)"}),
    ("Redeliveries", "ops", {"{{stage}}": rate("redelivered_products_total", "stage")}),
    ("Back ends", "short", {"{{backend}}": "count by (backend) (hangtag_models_info)"}),
]


def render() -> str:
    board = dashboard.Dashboard("hangtag").uid("hangtag").refresh("30s").time("now-3h", "now")
    board.with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    for number, (title, unit, series) in enumerate(PANELS, 1):
        panel = timeseries.Panel().id(number).title(title).unit(unit).datasource(SOURCE).min(0)
        for name, (legend, query) in zip("ABC", series.items(), strict=False):
            panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).legend_format(legend))
        board.with_panel(panel.span(8).height(8))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    PATH.write_text(render())
