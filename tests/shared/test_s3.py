import os

import pytest

from hangtag.shared.errors import HangtagError
from hangtag.shared.storage.s3 import Bucket
from tests.support.relay import Relay, s3_through

MARK = b"the middle"
CONTENT = os.urandom(200_000) + MARK * 2 + os.urandom(200_000)


@pytest.fixture
def relay(minio, monkeypatch):
    with Relay(minio.port) as relay:
        for name, value in (minio.env | s3_through(relay)).items():
            monkeypatch.setenv(name, value)
        yield relay


def test_an_upload_carries_a_checksum_and_one_that_is_damaged_is_not_stored(relay, minio):
    sent = []
    relay.on_request = lambda data: sent.append(data) or data.replace(MARK, MARK.upper())
    with pytest.raises(HangtagError):
        Bucket("s3://hangtag").put("part", CONTENT)
    assert b"content-md5: " in sent[0].lower()
    assert not minio.client.list_objects_v2(Bucket="hangtag")["KeyCount"]


@pytest.mark.parametrize("to_file", [False, True])
def test_a_body_that_is_cut_off_is_read_again_and_at_last_explained(relay, tmp_path, to_file):
    def read():
        if not to_file:
            return bucket.get("part")
        bucket.download("part", tmp_path / "copy")
        return (tmp_path / "copy").read_bytes()

    (bucket := Bucket("s3://hangtag")).put("part", CONTENT)
    cuts = [b""] * 2
    relay.on_answer = lambda data: cuts.pop() if cuts and MARK in data else data
    assert read() == CONTENT and not cuts
    cuts += [b""] * 99
    with pytest.raises(HangtagError, match="s3://hangtag/part"):
        read()
