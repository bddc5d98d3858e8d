"""Real Redis and MinIO servers on localhost, each with its own port and folder."""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import boto3
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

# Below the ports that the system hands out, which a stopped server could lose meanwhile.
# Each of pytest's processes has a share of its own.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
OURS = range(15_000 + WORKER, 30_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
PORTS = iter(random.sample(OURS, len(OURS)))


def wait_for(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result


def program(*names):
    ours = (str(Path(sys.prefix, folder)) for folder in ("bin", "programs/bin", "debian/usr/bin"))
    path = os.pathsep.join([os.environ["PATH"], *ours])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def free_port():
    """Never the same one twice, as the server that got it first may not be listening yet."""
    for port in PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


class Server:
    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp())

    def start(self):
        command, env = self.command()
        assert command[0], f"{type(self).__name__} is not installed; see .ci/programs"
        log = self.folder / "log"
        with open(log, "ab") as file:
            self.process = subprocess.Popen(
                map(str, command), env=os.environ | env, stdout=file, stderr=file, cwd=self.folder
            )
        wait_for(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


class Redis(Server):
    def __init__(self, password=None, tls=None):
        """`tls` is the paths of the authority's certificate, and of the server's with its key."""
        super().__init__()
        self.password, self.tls = password, tls
        login = f":{password}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}/0"
        if tls:
            self.url = f"rediss://{login}127.0.0.1:{self.port}/0?ssl_ca_certs={tls[0]}"
        self.client = redis.Redis.from_url(self.url)

    def command(self):
        command = [program("redis-server", "valkey-server"), "--bind", "127.0.0.1"]
        command += ["--appendonly", "yes", "--save", "", "--requirepass", self.password or ""]
        if self.tls:
            command += ["--tls-port", self.port, "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", self.tls[1], "--tls-key-file", self.tls[1]]
        return [*command, "--port", 0 if self.tls else self.port], {}

    def answers(self):
        with suppress(redis.RedisError):
            return self.client.dbsize() >= 0


class Minio(Server):
    """Has one bucket, `hangtag`."""

    def __init__(self):
        super().__init__()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id="dummy-key",
            aws_secret_access_key="dummy-secret",
            config=Config(retries={"total_max_attempts": 1}),
        )

    def command(self):
        return [program("minio"), "server", "data", "--address", f"127.0.0.1:{self.port}"], {
            "MINIO_ROOT_USER": "dummy-key",
            "MINIO_ROOT_PASSWORD": "dummy-secret",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "HOME": str(self.folder),
        }

    def answers(self):
        with suppress(BotoCoreError, ClientError):
            return self.client.list_buckets()["Buckets"] or self.client.create_bucket(
                Bucket="hangtag"
            )
