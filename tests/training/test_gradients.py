"""A step's gradients on two ranks, on CPUs and on the simulated device."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.distributed import ranks, rendezvous
from paddlespeech_ckpt.modules.recompute import recompute_blocks
from paddlespeech_ckpt.process.environment import rank
from paddlespeech_ckpt.training.step.gradients import Gradients
from tests.support import simulated
from tests.support.processes import on_ranks

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype("float32")


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        paddle.seed(0)
        self.unused = paddle.nn.Linear(4, 4)
        self.sometimes = paddle.nn.Linear(4, 4)
        self.blocks = paddle.nn.LayerList(paddle.nn.Linear(4, 4) for _ in range(3))

    def forward(self, number):
        x = paddle.to_tensor(X[number])
        x = self.sometimes(x) if number == 0 else x
        for block in [*self.blocks] * (number + 1):
            x = block(x).tanh()
        return x.square().sum()


def flat(net):
    parts = (np.zeros(p.shape) if p.grad is None else p.grad.numpy() for p in net.parameters())
    return np.concatenate([part.ravel() for part in parts])


def expected():
    """What Paddle accumulates by itself, in one process."""
    net = Net()
    for number in range(len(X)):
        net(number).backward()
    return flat(net)


def step(net, gradients, own, active=("net",)):
    gradients.begin_step(active)
    for number in own:
        gradients.add(net(number), 1.0, is_last=number == own[-1])
    before_finish = flat(net)
    return gradients.finish([paddle.to_tensor(float(len(own)))]), before_finish


def steps_on_two_ranks(is_accelerator):
    rendezvous.connect(60)
    for overlap in (False, True) if is_accelerator else (False,):
        net, other = Net(), Net()
        if not overlap:
            recompute_blocks(net, "fp32")
        groups = {"net": net.parameters(), "other": other.parameters()}
        gradients = Gradients(groups, {}, "fp32", overlap)
        for shares in (([0, 1], [2]), ([0, 1, 2], []), ([], [2, 1, 0])):
            for active in (["net"], ["net", "other"]):
                own = shares[rank()]
                totals, before_finish = step(net, gradients, own, active)
                np.testing.assert_allclose(flat(net), expected(), atol=1e-5)
                is_summed_early = np.array_equal(before_finish, flat(net))
                assert is_summed_early == bool(overlap and is_accelerator and own)
                assert totals.losses == [3]
                norms = {"net": np.linalg.norm(expected()), "other": 0}
                assert totals.norms == pytest.approx({name: norms[name] for name in active})
                assert len(set(ranks.gather(flat(net).tobytes()))) == 1


def test_two_ranks_get_the_sum_whatever_each_has_used():
    for ended in on_ranks(2, steps_on_two_ranks, False):
        ended.expect(0)


@pytest.mark.simulated
def test_two_devices_get_that_sum_during_the_last_backward_pass():
    simulated.call(steps_on_two_ranks, True, ranks=2)


@pytest.mark.parametrize("set_to_zero", [True, False])
def test_an_extension_may_clear_the_gradients(set_to_zero):
    net = Net()
    gradients = Gradients({"net": net.parameters()}, {}, "fp32", overlap=False)
    norm = np.linalg.norm(expected())
    for _ in range(3):
        totals, _ = step(net, gradients, [0, 1, 2])
        gradients.clip(totals, norm / 2)
        assert totals.norms["net"] == pytest.approx(norm, rel=1e-5)
        np.testing.assert_allclose(flat(net), expected() / 2, atol=1e-5)
        for parameter in net.parameters():
            parameter.clear_gradient(set_to_zero)


def test_the_norm_of_a_large_tensor_is_right_where_paddles_clipping_is_not():
    """This is why `Gradients` does not call `clip_grad_norm_`."""
    values = np.random.default_rng(0).standard_normal(1 << 24, np.float32)
    table = paddle.create_parameter(values.shape, "float32", is_bias=True)
    gradients = Gradients({"net": [table]}, {}, "fp32", overlap=False)
    gradients.begin_step(["net"])
    gradients.add((table * paddle.to_tensor(values)).sum(), 1.0, is_last=True)
    exact = np.linalg.norm(values.astype(np.float64))
    assert gradients.finish([paddle.zeros([])]).norms["net"] == pytest.approx(exact, rel=1e-4)
    assert paddle.nn.utils.clip_grad_norm_(table, 1e9).item() != pytest.approx(exact, rel=1e-3)
