"""Objects under an S3 prefix. Credentials and endpoint come from the AWS_* variables."""

import base64
import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import boto3
from boto3.exceptions import RetriesExceededError
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.response import StreamingBody
from botocore.session import get_session
from urllib3.exceptions import HTTPError

from hangtag.shared.credentials import without_password
from hangtag.shared.errors import HangtagError, Unavailable
from hangtag.shared.storage.blobs import Entry

TRIES = 3
CONFIG = Config(
    connect_timeout=5,
    read_timeout=20,
    retries={"mode": "standard", "total_max_attempts": TRIES},
    # Several S3-compatible stores refuse the checksums that boto3 adds by default. All take MD5.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
PASSING = {"BadDigest", "RequestTimeout", "SlowDown"}  # as are all errors from 500 up
PROBE = "_hangtag"  # Athena skips names that begin with an underscore


class Bucket:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location[len("s3://") :].partition("/")
        if without_password(location) != location:
            raise HangtagError("an s3:// address takes no password; set the AWS_* variables")
        self.prefix = f"{prefix}/" if prefix else ""
        with self.explaining():
            session = get_session()
            # Its own parser of times takes most of a listing, and only a listing's are used.
            parsers = session.get_component("response_parser_factory")
            parsers.set_parser_defaults(timestamp_parser=str)
            self.client = boto3.Session(botocore_session=session).client("s3", config=CONFIG)

    @contextmanager
    def explaining(self, key: str = "") -> Iterator[None]:
        where = f"{self.location}/{key}".rstrip("/")
        try:
            yield
        except ClientError as error:
            problem = error.response.get("Error", {})
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            passing = status >= 500 or status == 429 or problem.get("Code") in PASSING
            kind = Unavailable if passing else HangtagError
            raise kind(f"{where}: {problem.get('Message') or problem.get('Code')}") from None
        except RetriesExceededError:
            raise Unavailable(f"{where}: the download kept being cut off") from None
        except (BotoCoreError, HTTPError, ValueError) as error:
            raise Unavailable(f"{where}: {' '.join(str(error).split())}") from None

    def check(self, write: bool) -> None:
        if write:
            self.put(PROBE, b"")

    def put(self, key: str, content: bytes) -> Entry:
        md5 = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        with self.explaining(key):
            answer = self.client.put_object(
                Bucket=self.bucket, Key=self.prefix + key, Body=content, ContentMD5=md5
            )
        return Entry(key, len(content), answer.get("ETag", ""), time.time())

    def get(self, key: str, span: range | None = None) -> bytes:
        """The whole object, or those bytes of it."""
        ask = partial(self.client.get_object, Bucket=self.bucket, Key=self.prefix + key)

        def request() -> StreamingBody:
            return (ask(Range=f"bytes={span[0]}-{span[-1]}") if span else ask())["Body"]

        with self.explaining(key):
            # boto3 retries a request, but not the reading of its body.
            for _ in range(TRIES - 1):
                body = request()
                with suppress(BotoCoreError, HTTPError):
                    return body.read()
            return request().read()

    def download(self, key: str, path: Path) -> None:
        with self.explaining(key):
            self.client.download_file(self.bucket, self.prefix + key, str(path))

    def etag(self, key: str) -> str:
        with self.explaining(key):
            return self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)["ETag"]

    def delete(self, key: str) -> None:
        with self.explaining(key):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def entries(self, named: re.Pattern[str], prefix: str = "") -> Iterator[Entry]:
        with self.explaining():
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=self.prefix + prefix):
                for one in page.get("Contents", []):
                    if named.fullmatch(key := one["Key"].removeprefix(self.prefix)):
                        modified = datetime.fromisoformat(str(one["LastModified"]))
                        yield Entry(key, one["Size"], one["ETag"], modified.timestamp())
