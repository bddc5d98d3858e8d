"""`make fleet`: starts Redis, MinIO and both workers here, and sends the examples through them."""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from hangtag.display import RecordTable
from hangtag.shared.store import decode_record
from tests.fleet import Fleet
from tests.helpers import EXAMPLES
from tests.servers import Minio, Redis, program

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis() as redis,
        Minio() if program("minio") else nullcontext() as minio,
        Fleet(redis, Path(folder), minio, settings={}) as fleet,
    ):
        print(f"Starting workers; results go to {fleet.results}", file=sys.stderr)
        fleet.start_both(real=True)
        fleet.hangtag("enqueue", EXAMPLES / "feed.csv", "--job", "examples", "--wait")
        print(fleet.hangtag("status").stdout)
        table = RecordTable()
        for line in fleet.hangtag("results").stdout.splitlines():
            table.add(decode_record(line))
