import copy
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from ipaddress import ip_address, ip_network

import boto3
import httpx
import pytest
import redis
import yaml
from celery import Celery

from tests.support.helpers import hangtag, json_lines, skip_unless
from tests.support.kubernetes import (
    OVERLAYS,
    ROOT,
    SECRET,
    TOKEN,
    ApiServer,
    Container,
    Etcd,
    container_of,
    of_kind,
    render,
)
from tools.servers import program, wait_for

# From KEDA's reference for the ScaledObject and for its Redis lists scaler.
SPEC_FIELDS = "scaleTargetRef pollingInterval cooldownPeriod minReplicaCount maxReplicaCount"
TRIGGER_KEYS = """address addressFromEnv host port usernameFromEnv passwordFromEnv listName
    listLength activationListLength enableTLS unsafeSsl databaseIndex"""
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
FIELDS = dict.fromkeys([*SPEC_FIELDS.split(), "advanced", "triggers"], ANYTHING)
SCHEMA = {"type": "object", "properties": {"spec": {"type": "object", "properties": FIELDS}}}
SCALED_OBJECT = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "scaledobjects.keda.sh"},
    "spec": {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": SCHEMA},
            }
        ],
    },
}


@pytest.fixture(autouse=True, scope="module")
def programs():
    for name in ("kustomize", "etcd", "kube-apiserver", "weed"):
        skip_unless(program(name), name)


@pytest.fixture(autouse=True, scope="module")
def store(programs):
    """Started first, as it holds uploads back for its first 20 s."""
    with Container(of_kind("local", "StatefulSet")["s3"], {}) as server:
        yield server


@pytest.fixture(scope="module")
def api():
    with Etcd() as etcd, ApiServer(etcd) as server:
        for item in (of_kind("local", "Namespace")["hangtag"], SCALED_OBJECT):
            assert server.create(item, dry_run=False)[0] == 201
        wait_for(lambda: server.request("GET", "/apis/keda.sh/v1alpha1/scaledobjects")[0] == 200)
        yield server


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_a_real_api_server_takes_everything_under_the_restricted_profile(api, overlay):
    assert of_kind(overlay, "Namespace") == of_kind("local", "Namespace")
    assert not of_kind(overlay, "Secret")
    for item in render(overlay):
        if item["kind"] != "Namespace":
            status, warning, text = api.create(item)
            assert (status, warning) == (201, None), text
    for name, scaled in of_kind(overlay, "ScaledObject").items():
        # KEDA copies this part into an autoscaler.
        spec = scaled["spec"]["advanced"]["horizontalPodAutoscalerConfig"] | {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "maxReplicas": scaled["spec"]["maxReplicaCount"],
        }
        kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
        assert api.create(scaled | kind | {"spec": spec})[:2] == (201, None)


def test_it_would_notice_a_misspelt_field_or_a_privilege(api):
    worker = copy.deepcopy(of_kind("local", "Deployment")["gpu-worker"])
    container_of(worker)["securityContext"]["allowPrivilegeEscalation"] = True
    assert "restricted" in api.create(worker)[1]
    container_of(worker)["livenesProbe"] = {}
    assert api.create(worker)[0] == 400


def check_the_web_app(web, photo):
    url, products = f"http://127.0.0.1:{web.port}/v1/products", [{"image_url": photo}]
    assert httpx.post(url, json=products).status_code == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "web.hangtag.svc:8000"}
    (record,) = httpx.post(url, json=products, headers=headers, timeout=120).json()
    assert record["garments"][0]["subclass"] == "jeans"
    scraped = httpx.get(f"http://127.0.0.1:{web.ports[9100]}/metrics").text
    assert 'hangtag_products_total{outcome="ok",stage="api"} 1.0' in scraped
    web.process.terminate()
    assert web.process.wait(60) == 0


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_containers_work_together_and_keda_watches_their_keys(overlay, engines, shop, store):
    (config,) = (c["data"] for c in of_kind(overlay, "ConfigMap").values() if "FEED" in c["data"])
    scaled, workloads = of_kind(overlay, "ScaledObject"), of_kind(overlay, "Deployment", "CronJob")
    watched = set()
    for name, item in scaled.items():
        assert item["spec"]["scaleTargetRef"]["name"] == name in workloads
        for keys in (trigger["metadata"] for trigger in item["spec"]["triggers"]):
            assert keys.keys() <= set(TRIGGER_KEYS.split())
            assert keys["addressFromEnv"] in config and keys["passwordFromEnv"] in SECRET
            assert (keys["enableTLS"] == "true") == (config["REDIS_SCHEME"] == "rediss")
            watched.add(keys["listName"])

    with ExitStack() as stack:

        def start(workload):
            return stack.enter_context(Container(workload, config))

        queue = start(of_kind("local", "StatefulSet")["redis"])
        config = config | {
            "REDIS_SCHEME": "redis",
            "REDIS_ADDRESS": f"127.0.0.1:{queue.port}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "HANGTAG_ALLOW_HOSTS": "127.0.0.1",
        }
        client = redis.Redis("127.0.0.1", queue.port, password=SECRET["REDIS_PASSWORD"])
        assert client.config_get("maxmemory-policy", "appendonly") == {
            "maxmemory-policy": "noeviction",
            "appendonly": "yes",
        }
        feed = f"image_url\n{shop.url}/jeans.jpg\n{shop.url}/busy?status=503&wait=0\n"
        s3 = boto3.client("s3", "us-east-1", endpoint_url=config["AWS_ENDPOINT_URL"])
        bucket, key = config["FEED"].removeprefix("s3://").split("/", 1)
        s3.put_object(Bucket=bucket, Key=key, Body=feed)
        command, env = Container(workloads["enqueue"], config).command()
        subprocess.run(command, env=os.environ | env, check=True)

        seen = set()

        def sees(*names):
            seen.update(key for key in watched if client.exists(key))
            return {f"hangtag:{name}" for name in names} <= seen

        url = env["HANGTAG_REDIS_URL"]
        with closing(Celery(broker=url, set_as_current=False)) as crawler:
            crawler.send_task("hangtag.enqueue", ["nightly-1", []], queue="hangtag:enqueue")
        assert sees("gpu:waiting", "enqueue")
        start(workloads["exporter"])
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(start, workloads["gpu-worker"])]
            wait_for(lambda: sees("gpu:running", "gpu:delayed", "cpu:waiting"), pause=0.001)
            workers.append(pool.submit(start, workloads["cpu-worker"]))
            wait_for(lambda: sees("cpu:running"), pause=0.001)
        assert seen == watched
        wait_for(lambda: json_lines("status", "--json", env=env)[0]["done"] == 2)
        assert not any(client.exists(key) for key in watched)
        assert len(hangtag("results", "--job", "nightly-1", env=env).stdout.splitlines()) == 2
        if overlay == "local":  # both have the same one
            check_the_web_app(start(workloads["web"]), f"{shop.url}/jeans.jpg")
        for worker in (future.result().process for future in workers):
            worker.terminate()
            assert worker.wait(60) == 0


@pytest.mark.parametrize("overlay", OVERLAYS)
@pytest.mark.parametrize(
    ("address", "allowed"),
    [("169.254.170.23", True), ("fd00:ec2::23", True), ("169.254.169.254", False)],
)
def test_policies_open_the_pod_identity_agent_and_not_the_nodes_metadata(overlay, address, allowed):
    def holds(block):
        inside, *excepted = (
            ip_address(address) in ip_network(cidr)
            for cidr in (block["cidr"], *block.get("except", ()))
        )
        return inside and not any(excepted)

    for workload in of_kind(overlay, "Deployment", "CronJob").values():
        pod = workload["spec"].get("jobTemplate", workload)["spec"]["template"]["metadata"]
        rules = [
            rule
            for spec in (policy["spec"] for policy in of_kind(overlay, "NetworkPolicy").values())
            if spec["podSelector"].get("matchLabels", {}).items() <= pod["labels"].items()
            for rule in spec.get("egress", ())
            if {"port": 80} in rule.get("ports", [{"port": 80}])
        ]
        peers = [peer for rule in rules for peer in rule["to"] if "ipBlock" in peer]
        assert any(holds(peer["ipBlock"]) for peer in peers) == allowed


def test_compose_restarts_every_service_and_runs_the_store_that_is_tested_here():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert {service.get("restart") for service in services.values()} == {"unless-stopped"}
    store, tested = services["s3"], container_of(of_kind("local", "StatefulSet")["s3"])
    assert (store["image"], store["entrypoint"]) == (tested["image"], tested["command"])
    endpoint = services["cpu-worker"]["environment"]["AWS_ENDPOINT_URL"]
    assert endpoint == f"http://s3:{tested['ports'][0]['containerPort']}"


def test_compose_publishes_only_on_localhost_and_gives_the_web_app_a_token():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8000:8000", "127.0.0.1:3000:3000"]
    web, worker = (services[name]["environment"] for name in ("web", "cpu-worker"))
    assert web.keys() - worker.keys() == {"HANGTAG_TOKEN"} and worker.items() <= web.items()


def test_the_dockerfiles_pass_hadolint():
    skip_unless(program("hadolint"), "the ci extra")
    files = sorted((ROOT / "docker").glob("*.Dockerfile"))
    assert len(files) == 2 and subprocess.call([program("hadolint"), *files]) == 0
