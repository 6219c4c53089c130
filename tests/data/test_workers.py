import os
import signal
import time

import psutil
import pytest

from paddlespeech_ckpt.data.workers import in_processes
from paddlespeech_ckpt.errors import RunError
from tests.support.processes import Process, wait_until


def work(order):
    if order == "fail":
        raise KeyError(order)
    if order == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(order)
    return order, os.getpid()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_and_errors_come_in_order_although_a_worker_is_killed():
    delays = [0.3, 0, 0.1, 0, 0.05, 0, 0]
    results = in_processes(work, [*delays, "fail"], 2)
    received = [next(results)]
    os.kill(received[0][1], signal.SIGKILL)
    received += [next(results) for _ in delays[1:]]
    assert [delay for delay, _ in received] == delays
    with pytest.raises(KeyError):
        next(results)
    assert all(has_ended(pid) for _, pid in received)


def test_an_item_that_kills_every_worker_is_an_error():
    with pytest.raises(RunError, match="died 3 times"):
        list(in_processes(work, ["die"], 1))


def print_workers():
    for _, pid in in_processes(work, [0, 100], 1):
        print(pid, flush=True)


def test_a_busy_worker_dies_with_its_parent():
    parent = Process(print_workers)
    pid = int(wait_until(lambda: parent.read("stdout")))
    parent.kill()
    wait_until(lambda: has_ended(pid))
