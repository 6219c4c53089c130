import os
import signal
import time

import numpy as np
import pytest

from paddlespeech_ckpt.data.workers import in_processes
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.terminal import log
from tests.support.processes import Process, has_ended, wait_until


def work(order):
    if order == "fail":
        raise KeyError(order)
    if order == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(order)
    return order, os.getpid()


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


def echo(arrays):
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        os.kill(os.getpid(), number)
    log.warning("got %d arrays", len(arrays))
    return arrays


def test_a_worker_outlives_the_jobs_signals_and_sends_arrays_and_warnings(caplog):
    large = np.random.default_rng(0).normal(size=(1000, 300))
    arrays = [large, large.T, large[::2], large[:2], large[:0], large.astype("int16")]
    (returned,) = in_processes(echo, [arrays], 1)
    for found, sent in zip(returned, arrays, strict=True):
        np.testing.assert_array_equal(found, sent, strict=True)
        assert found.flags.writeable
    assert caplog.messages == ["got 6 arrays"]


def print_workers():
    for _, pid in in_processes(work, [0, 100], 1):
        print(pid, flush=True)


def test_a_busy_worker_dies_with_its_parent():
    parent = Process(print_workers)
    pid = int(wait_until(lambda: parent.read("stdout")))
    parent.kill()
    wait_until(lambda: has_ended(pid))
