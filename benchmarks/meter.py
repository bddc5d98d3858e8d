"""Runs a command, and prints its seconds, CPU seconds and peak megabytes over all its processes.

It is a small program of its own, as a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 1  # reading memory maps takes CPU time from the command


def children_of(pid: str) -> list[str]:
    tasks = Path("/proc", pid, "task").glob("*/children")
    return [child for task in tasks for child in task.read_text().split()]


def proportional_bytes(pid: str) -> int:
    """A page that several processes share is divided among them."""
    return 1024 * int(Path("/proc", pid, "smaps_rollup").read_text().split("Pss:")[1].split()[0])


def sample(pid: str, totals: list[int]) -> None:
    while True:
        time.sleep(SAMPLE_SECONDS)
        with suppress(OSError, IndexError):  # one of them has ended
            if children := children_of(pid):
                totals.append(sum(map(proportional_bytes, [pid, *children])))


if __name__ == "__main__":
    started, totals = time.perf_counter(), list[int]()
    process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    threading.Thread(target=sample, args=(str(process.pid), totals), daemon=True).start()
    status, used = process.wait(), resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = max([largest, *totals]) / 1e6
    print(time.perf_counter() - started, used.ru_utime + used.ru_stime, peak)
    sys.exit(status)
