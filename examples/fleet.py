"""`make fleet`: starts Redis, MinIO and both workers here, and sends the examples through them."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import hangtag
from hangtag.cli.display import RecordTable
from tools.servers import Minio, Redis, program

EXAMPLES = Path(__file__).parent
HANGTAG = Path(sys.executable).with_name("hangtag")
PATIENCE_SECONDS = 1800  # the first start downloads a model

if __name__ == "__main__":
    with ExitStack() as stack:
        results = stack.enter_context(tempfile.TemporaryDirectory())
        if program("minio"):
            os.environ |= stack.enter_context(Minio()).env
            results = "s3://hangtag/results"
        os.environ["HANGTAG_REDIS_URL"] = stack.enter_context(Redis()).url

        print(f"Starting workers; results go to {results}", file=sys.stderr)
        for flags in (["gpu", "--files-root", EXAMPLES], ["cpu", "--out", results]):
            worker = stack.enter_context(subprocess.Popen([HANGTAG, "worker", *flags]))
            stack.callback(worker.terminate)
        enqueue = [HANGTAG, "enqueue", EXAMPLES / "feed.csv", "--job", "examples", "--wait"]
        subprocess.run(enqueue, check=True, timeout=PATIENCE_SECONDS)
        subprocess.run([HANGTAG, "status"], check=True)
        table = RecordTable()
        for record in hangtag.results(results):
            table.add(record)
