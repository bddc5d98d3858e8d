"""Work in forked processes. Each test has a program of its own, as only the command may fork."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks only on Linux")

PROGRAM = """
import os, signal
from hangtag.shared.parallel import allow_forking, map_batches

def batches():
    for number in range(20):
        {reading}
        yield [number]

def work(batch):
    number = batch[0]
    {working}
    return [number, os.getpid()]

{start}
try:
    for number, pid in map_batches(work, batches(), 2):
        print(number, pid != int(os.environ.setdefault("MAIN", str(os.getpid()))), flush=True)
except Exception as error:
    print(error)
"""


def lines_of(reading="", working="", start="allow_forking()"):
    """Returns only once every process has closed the pipe."""
    program = PROGRAM.format(reading=reading, working=working, start=start)
    done = subprocess.run([sys.executable, "-c", program], stdout=-1, text=True, timeout=60)
    return done.stdout.splitlines()


def results(count):
    return [f"{number} {number >= 2}" for number in range(count)]


def test_results_come_in_order_and_from_other_processes_after_the_first():
    assert lines_of() == results(20)


def test_a_callers_process_is_not_forked():
    assert lines_of(start="") == [f"{number} False" for number in range(20)]


@pytest.mark.parametrize("where", ["reading", "working"])
@pytest.mark.parametrize("at", [1, 2, 9, 19])
def test_a_problem_comes_after_all_before_it_and_nothing_follows(where, at):
    assert lines_of(**{where: f"assert number != {at}, 'bad'"}) == [*results(at), "bad"]


def test_a_killed_worker_is_named():
    *done, last = lines_of(working="number == 9 and os.kill(os.getpid(), signal.SIGKILL)")
    assert done == results(len(done)) and last.startswith("a worker process was killed")


def test_workers_end_with_a_killed_parent():
    done = lines_of(reading="number == 12 and os.kill(os.getpid(), signal.SIGKILL)")
    assert done == results(len(done)) and 2 < len(done) < 12
