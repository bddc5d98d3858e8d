import importlib.util
import json
import re
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.helpers import skip_unless
from tests.support.kubernetes import ROOT, answers_http
from tools.servers import Server, free_port, program, wait_for

MONITORING = ROOT / "k8s" / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


@pytest.fixture
def promtool():
    skip_unless(program("promtool"), "Prometheus and promtool")
    return program("promtool")


class Prometheus(Server):
    def __init__(self, ports):
        super().__init__()
        targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        job = {"job_name": "hangtag", "scrape_interval": "1s", "static_configs": targets}
        (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def command(self):
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        return [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"], {}

    def answers(self):
        return answers_http(self.port, "/-/ready")

    def values(self, query):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
        answer = json.load(connection.getresponse())
        assert answer["status"] == "success", answer
        return [float(s["value"][1]) for s in answer["data"]["result"] if s["value"][1] != "NaN"]


def test_every_query_has_data_from_a_fleet_under_load(promtool, fleet, shop):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]
    # Each part of an alert, without its threshold.
    parts = [part for rule in RULES for part in rule["expr"].split("unless")]
    queries += [re.sub(r"[<>] [\d.]+\s*$", "", part) for part in parts]

    fleet.env["PRETEND_GPU"] = "1"  # NVML's answers are made up; the rest is measured
    workers, port = fleet.start_both(host_rate=30), free_port()
    exporter = fleet.spawn("exporter", "--metrics-port", port)
    try:
        with Prometheus([port, *(worker.port for worker in workers)]) as prometheus:
            urls = [f"{shop.url}/{'jeans.jpg' if n % 9 else 404}?n={n}" for n in range(5000)]
            fleet.hangtag("enqueue", fleet.feed(urls))
            for query in queries:
                wait_for(lambda query=query: prometheus.values(query), 60)
            for worker in workers:
                worker.kill()
            wait_for(lambda: prometheus.values("sum(up)") == [1])
            assert prometheus.values("sum(hangtag_queue_products)")[0] > 0
    finally:
        exporter.terminate()
        assert exporter.wait() == 0


def test_the_alerts_pass_their_unit_tests_and_have_runbooks(promtool):
    subprocess.run(
        [promtool, "test", "rules", ROOT / "tests" / "k8s" / "alerts_test.yaml"], check=True
    )
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs/operating.md").read_text(), re.MULTILINE)
    assert [rule["alert"] for rule in RULES] == headings


def test_the_dashboard_is_what_the_sdk_generates():
    skip_unless(importlib.util.find_spec("grafana_foundation_sdk"), "the ci extra")
    from tools.dashboard import PATH, render

    assert PATH.read_text() == render()
