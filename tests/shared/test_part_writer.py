import threading

import pytest

from hangtag.shared.storage.part_writer import MAX_BUFFERED, PartWriter


def test_every_record_is_written_once_and_acknowledged_after():
    written, acknowledged = [], []
    writer = PartWriter(written.extend)

    def add(start):
        for number in range(start, 4 * MAX_BUFFERED, 4):
            writer.add([number], lambda number=number: acknowledged.append(len(written)))

    threads = [threading.Thread(target=add, args=[start]) for start in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    writer.close()
    assert sorted(written) == list(range(4 * MAX_BUFFERED))
    assert all(stored > position for position, stored in enumerate(acknowledged))


def test_a_failed_write_is_raised_and_not_acknowledged():
    def write(records):
        raise OSError("disk full")

    writer, acknowledged = PartWriter(write), []
    writer.add(["record"], lambda: acknowledged.append(True), urgent=True)
    with pytest.raises(OSError, match="disk full"):
        writer.close()
    assert not acknowledged
