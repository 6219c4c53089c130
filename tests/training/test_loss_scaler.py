"""fp16 on the simulated device: an overflow costs no step, and bad data lowers no scale."""

import math
from contextlib import suppress

import paddle
import pytest

from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.training.step.gradients import Gradients
from tests.support import runs, simulated
from tests.support.faults import NanLoss, kill_at_step

pytestmark = pytest.mark.simulated

FP16 = ("train.precision=fp16", "train.log_every=1 step")


def loss_with_gradient(weight, gradient):
    """The gradient passes through fp16, whose largest number is 65504."""
    with device.current().autocast("fp16"):
        return paddle.matmul(paddle.ones([1, 1]), weight).astype("float32").sum() * gradient


def our_scale_follows_the_gradients():
    weight = paddle.create_parameter([1, 1], "float32", is_bias=True)
    gradients = Gradients({"net": [weight]}, {}, "fp16", overlap=False)
    scaler = gradients.scaler

    def step(gradient, loss=0.0):
        def compute():
            gradients.begin_step(["net"])
            gradients.add(loss_with_gradient(weight, gradient), 1.0, is_last=True)
            return gradients.finish([paddle.full([], loss)])

        return scaler.without_overflow(compute).norms["net"], scaler.scale

    assert step(2.0**-20) == (2.0**-20, 2**14)  # Without a scale, fp16 would hardly hold it.
    assert step(8.0) == (8.0, 2**13)
    assert step(2.0**24) == (2.0**24, 2**12)  # It needs a scale far below 1, but only once.
    assert step(math.nan)[1] == step(math.nan, loss=math.nan)[1] == 2**12
    scaler.set_state_dict({"scale": 1.0, "good_steps": 5})
    assert step(2.0**24) == (2.0**24, 1)
    scaler.set_state_dict({"scale": 4.0, "good_steps": 1998})
    assert [step(1.0)[1] for _ in range(3)] == [4, 8, 8]


def paddles_own_scale_drops_steps_and_has_no_floor():
    weight = paddle.create_parameter([1, 1], "float32", is_bias=True)
    optimizer = paddle.optimizer.SGD(1.0, [weight])
    scaler = paddle.amp.GradScaler(init_loss_scaling=2.0**14)
    scaler.scale(loss_with_gradient(weight, 8.0)).backward()
    scaler.step(optimizer)
    assert weight.item() == 0
    with suppress(TypeError):  # With NumPy 2.4, the message about the overflow fails first.
        for _ in range(20):
            scaler.update()
        assert scaler.state_dict()["scale"] < 1


@pytest.mark.parametrize(
    "check", [our_scale_follows_the_gradients, paddles_own_scale_drops_steps_and_has_no_floor]
)
def test_scales(check):
    simulated.call(check)


def test_a_run_skips_only_bad_data_and_resumes_with_its_scale(recipe, out, tmp_path):
    def train(folder, *faults):
        both = {0: [NanLoss({9}), *faults], 1: [NanLoss({9})]}
        return simulated.train(recipe, folder, *FP16, ranks=2, faults=both)

    simulated.expect(train(tmp_path / "unbroken"))
    history = runs.history(tmp_path / "unbroken")
    scales = [row["train/loss_scale"] for row in history]
    assert scales[:3] == [2**14, 2**13, 2**12]
    assert scales[9] == scales[8]
    assert [row.get("train/skipped", 0) for row in history] == [0] * 8 + [1] * 4
    train(out, *kill_at_step(5))
    simulated.expect(train(out))
    assert runs.history(out) == history
    runs.assert_same_tensors(out / "model", tmp_path / "unbroken/model")


def test_a_cpu_keeps_the_scale_for_the_next_accelerator(recipe, out):
    simulated.expect(simulated.train(recipe, out, *FP16, "train.stop=2 steps"))
    runs.train(recipe, out, *FP16, "train.stop=3 steps").expect(0)
    simulated.expect(simulated.train(recipe, out, *FP16, "train.stop=4 steps"))
    scales = [row.get("train/loss_scale") for row in runs.history(out)]
    assert scales == [2**14, 2**13, None, 2**12]
