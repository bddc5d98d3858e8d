"""Rendered manifests, a real API server to check them, and their containers as local processes."""

import json
import math
import re
import socket
import ssl
import subprocess
from contextlib import suppress
from functools import cache
from http.client import HTTPConnection, HTTPSConnection

import trustme
import yaml

from tests.support.helpers import EXAMPLES
from tools.servers import Server, free_port, program

ROOT = EXAMPLES.parent
OVERLAYS = sorted(path.name for path in (ROOT / "k8s" / "overlays").iterdir())
SECRET = {
    "REDIS_PASSWORD": "dummy-password",
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
}
TOKEN = "dummy-token"
SECRETS = {"hangtag": SECRET, "hangtag-web": {"HANGTAG_TOKEN": TOKEN}}


@cache
def render(overlay):
    text = subprocess.check_output([program("kustomize"), "build", ROOT / "k8s/overlays" / overlay])
    return list(yaml.safe_load_all(text))


def of_kind(overlay, *kinds):
    return {item["metadata"]["name"]: item for item in render(overlay) if item["kind"] in kinds}


def container_of(workload):
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    return spec["template"]["spec"]["containers"][0]


class Etcd(Server):
    def command(self):
        own, peer = (f"http://127.0.0.1:{port}" for port in (self.port, free_port()))
        flags = {"listen-client-urls": own, "advertise-client-urls": own, "listen-peer-urls": peer}
        flags |= {"initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"}
        return [program("etcd"), *(f"--{name}={value}" for name, value in flags.items())], {}

    def answers(self):
        return answers_http(self.port, "/health")


class ApiServer(Server):
    def __init__(self, etcd):
        super().__init__()
        self.etcd, authority = etcd, trustme.CA()
        authority.configure_trust(trust := ssl.create_default_context())
        self.trust, own = trust, authority.issue_cert("127.0.0.1")
        own.private_key_pem.write_to_path(self.folder / "key.pem")
        own.cert_chain_pems[0].write_to_path(self.folder / "cert.pem")
        (self.folder / "tokens").write_text("dummy,tester,1,system:masters\n")

    def command(self):
        flags = f"""--etcd-servers=http://127.0.0.1:{self.etcd.port} --secure-port={self.port}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens
            --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
            --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24"""
        return [program("kube-apiserver"), *flags.split()], {}

    def request(self, method, path, body=None):
        """The status, any warnings, and the text."""
        connection = HTTPSConnection("127.0.0.1", self.port, context=self.trust, timeout=60)
        headers = {"Authorization": "Bearer dummy", "Content-Type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        with connection.getresponse() as answer:
            return answer.status, answer.getheader("Warning"), answer.read().decode()

    def answers(self):
        with suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200

    def create(self, item, dry_run=True):
        group, namespace = item["apiVersion"], item["metadata"].get("namespace")
        path = f"/apis/{group}" if "/" in group else f"/api/{group}"
        path += f"/namespaces/{namespace}" if namespace else ""
        path += f"/{re.sub('y$', 'ie', item['kind'].lower())}s?fieldValidation=Strict"
        return self.request("POST", path + "&dryRun=All" * dry_run, item)


def answers_http(port, path):
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port, timeout=10)
        connection.request("GET", path)
        return connection.getresponse().status == 200


class Container(Server):
    """A workload's command, with its environment worked out as the kubelet would.

    Only places change: ports become free ones on localhost, and volumes become folders.
    """

    def __init__(self, workload, config):
        super().__init__()
        self.spec, self.config = container_of(workload), config
        self.ports = {
            port["containerPort"]: free_port() if number else self.port
            for number, port in enumerate(self.spec.get("ports", []))
        }

    def here(self, text):
        for theirs, ours in self.ports.items():
            text = re.sub(rf"\b{theirs}\b", str(ours), text)
        if mounts := "|".join(mount["mountPath"] for mount in self.spec.get("volumeMounts", [])):
            text = re.sub(rf"(?<![^\s=])({mounts})\b", str(self.folder / "volume"), text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def command(self):
        env = self.config | SECRET if "envFrom" in self.spec else {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], self.here(text))

        for entry in self.spec.get("env", []):
            source = entry.get("valueFrom", {})
            if secret := source.get("secretKeyRef"):
                env[entry["name"]] = SECRETS[secret["name"]][secret["key"]]
            elif "resourceFieldRef" in source:
                cores = self.spec["resources"]["requests"]["cpu"].replace("m", "e-3")
                env[entry["name"]] = str(math.ceil(float(cores)))
            else:
                env[entry["name"]] = "nightly-1" if source else expand(entry["value"])
        (self.folder / "volume").mkdir(exist_ok=True)
        name, *arguments = map(expand, self.spec["command"])
        if name == "weed":
            parts = ("master", "volume", "filer")
            arguments += [f"-{part}.port={free_port()}" for part in parts]
            arguments += [f"-{part}.port.grpc={free_port()}" for part in (*parts, "s3")]
        return [program(name), *arguments], env | {"HANGTAG_METRICS_HOST": "127.0.0.1"}

    def passes(self, probe):
        if "httpGet" in probe:
            assert probe["httpGet"]["port"] == self.spec["ports"][0]["name"]
            return answers_http(self.port, probe["httpGet"]["path"])
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def answers(self):
        return all(self.passes(probe) for name, probe in self.spec.items() if "Probe" in name)
