"""Each wait for a stream is needed: the simulated device does nothing until somebody waits."""

import threading
from contextlib import nullcontext

import paddle
import pytest

from paddlespeech_ckpt.checkpoint.writer import Writer
from paddlespeech_ckpt.devices import host_memory
from paddlespeech_ckpt.devices.staging import Staging
from paddlespeech_ckpt.fault_points import Point
from tests.job.test_overlap import CopyAtOnce
from tests.support import runs, simulated
from tests.support.faults import At, Raise

pytestmark = pytest.mark.simulated


def a_copy_is_late():
    source = paddle.ones([4])
    target = paddle.zeros([4]).cpu()
    target.copy_(source, False)
    assert not host_memory.view(target).any()
    paddle.device.synchronize()
    assert host_memory.view(target).all()


def a_copy_at_once_is_complete():
    staging, tensor = Staging(), paddle.ones([3])
    for value in (2, 4):
        tensor.scale_(2)
        assert staging.copy({"t": tensor})["t"].tolist() == [value] * 3


def a_later_copy_follows_the_kernels_before_it():
    staging, tensor = Staging(), paddle.ones([3])
    for value in (2, 4, 8):
        tensor.scale_(2)
        copy = staging.copy({"t": tensor}, later={"t"})["t"]
        staging.wait()
        assert copy.tolist() == [value] * 3


def a_later_copy_is_complete_even_if_paddle_ignores_our_stream():
    paddle.device.stream_guard = lambda stream: nullcontext()
    a_later_copy_follows_the_kernels_before_it()


def an_unfinished_copy_does_not_land_on_the_next():
    staging, old, new = Staging(), paddle.ones([3]), paddle.zeros([3])
    staging.copy({"t": old}, later={"t"})
    assert staging.copy({"t": new})["t"].tolist() == [0] * 3


@pytest.mark.parametrize(
    "check",
    [
        a_copy_is_late,
        a_copy_at_once_is_complete,
        a_later_copy_follows_the_kernels_before_it,
        a_later_copy_is_complete_even_if_paddle_ignores_our_stream,
        an_unfinished_copy_does_not_land_on_the_next,
    ],
)
def test_copies(check):
    simulated.call(check)


class LateWriter:
    """The writer's thread begins each save only when training waits for that save."""

    def install(self):
        is_awaited = threading.Event()
        commit, wait = Writer._commit, Writer.wait

        def commit_late(*arguments):
            is_awaited.wait()
            commit(*arguments)

        def let_it_begin(writer):
            is_awaited.set()
            wait(writer)
            is_awaited.clear()

        Writer._commit, Writer.wait = commit_late, let_it_begin


@pytest.mark.parametrize("fails", [False, True], ids=["to the end", "with a failed step"])
def test_a_checkpoint_holds_its_own_step_although_training_goes_on(recipe, tmp_path, fails):
    options = ("train.stop=4 steps", "checkpoint={every: 2 steps, keep_best: 0, on_error: true}")
    error = [At(Point.REDUCE_GRADIENTS, Raise(RuntimeError("a bug")), step=4)] * fails
    saved = {}
    for name, timing in {"late": LateWriter(), "at once": CopyAtOnce()}.items():
        ended = simulated.train(recipe, tmp_path / name, *options, faults={0: [timing, *error]})
        simulated.expect(ended, int(fails))
        saved[name] = sorted((tmp_path / name).glob("checkpoints/*step_*"))
    assert len(saved["late"]) == 2
    for late, at_once in zip(*saved.values(), strict=True):
        runs.assert_same_tensors(late, at_once)
