"""A DataLoader's workers neither crash nor outlive their run."""

import multiprocessing
from pathlib import Path

import numpy as np
import paddle
import psutil

from tests.support.faults import hang
from tests.support.processes import Process, is_running, wait_until
from tests.support.runs import saved_steps
from tests.support.scripts import Points, make_updater, run


def hang_in_the_second_epoch(out):
    def hang_at_step_5(trainer):
        if trainer.updater.state.iteration == 5:
            print("hanging", flush=True)
            hang()

    multiprocessing.set_start_method("fork", force=True)
    early, loader = (paddle.io.DataLoader(Points(), batch_size=4, num_workers=1) for _ in range(2))
    _started_before_the_trainer = iter(early)
    run(out, 100, make_updater(loader), extensions=[hang_at_step_5])


def test_workers_die_with_a_killed_run_and_leave_it_free_to_resume(out):
    process = Process(hang_in_the_second_epoch, out)
    wait_until(lambda: "hanging" in process.read("stdout") and saved_steps(out))
    workers = psutil.Process(process.pid).children()
    process.kill()
    try:
        assert len(workers) == 2
        wait_until(lambda: not any(map(is_running, workers)))
    finally:
        for worker in filter(is_running, workers):
            worker.kill()
    for worker in workers:
        assert not list(Path("/dev/shm").glob(f"paddle_{worker.pid}_*"))
    assert run(out, 6).updater.state.iteration == 6


def read_batches_of_tensors():
    def collate(rows):
        return [
            paddle.to_tensor(np.stack(column)).transpose([1, 0])
            for column in zip(*rows, strict=True)
        ]

    multiprocessing.set_start_method("fork", force=True)
    points = Points()
    loader = paddle.io.DataLoader(points, batch_size=2, num_workers=1, collate_fn=collate)
    for _ in range(5):
        read = np.concatenate([inputs.numpy().T for inputs, _ in loader])
        np.testing.assert_array_equal(read, points.rows[:, :4])


def test_a_worker_survives_a_collate_function_that_returns_tensors():
    Process(read_batches_of_tensors).wait().expect(0)
