"""Gradients in buckets, with and without sums that begin during the backward pass."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.distributed import ranks, rendezvous
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.modules.recompute import recompute_blocks
from paddlespeech_ckpt.process.environment import rank
from paddlespeech_ckpt.training.step import buckets
from paddlespeech_ckpt.training.step.gradients import Gradients
from tests.support.processes import on_ranks

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype("float32")


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        paddle.seed(0)
        self.unused = paddle.nn.Linear(4, 4)
        self.blocks = paddle.nn.LayerList(paddle.nn.Linear(4, 4) for _ in range(3))

    def forward(self, x, rounds=1):
        x = paddle.to_tensor(x)
        for block in [*self.blocks] * rounds:
            x = block(x).tanh()
        return x.square().sum()


def flat(net):
    parts = (np.zeros(p.shape) if p.grad is None else p.grad.numpy() for p in net.parameters())
    return np.concatenate([part.ravel() for part in parts])


def expected(microbatches, rounds=1):
    """What Paddle accumulates by itself."""
    net = Net()
    for x in microbatches:
        net(x, rounds).backward()
    return flat(net)


def step(net, gradients, microbatches, rounds=1):
    """The step's totals, and how many buckets had gone before the backward pass ended."""
    gradients.begin_step(["net"])
    for number, x in enumerate(microbatches, 1):
        with gradients.backward_pass(is_last=number == len(microbatches)):
            net(x, rounds).backward()
    early = len(gradients._waits)
    return gradients.finish([paddle.to_tensor(float(len(microbatches)))]), early


@pytest.fixture
def small_buckets(monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_ELEMENTS", 128)  # one layer in each


def steps_on_two_ranks():
    buckets.BUCKET_ELEMENTS = 128
    rendezvous.connect(60)
    for overlap in (False, True):
        net = Net()
        gradients = Gradients({"net": net.parameters()}, overlap)
        for shares in ((X[:2], X[2:]), (X, X[:0]), (X[:0], X)):
            own = shares[rank()]
            totals, early = step(net, gradients, own)
            assert early == (3 if overlap and len(own) else 0)  # The unused layer goes last.
            np.testing.assert_allclose(flat(net), expected(X), atol=1e-6)
            assert totals.losses == [3]
            assert totals.norms["net"] == pytest.approx(np.linalg.norm(expected(X)), rel=1e-5)
            assert len(set(ranks.gather(flat(net).tobytes()))) == 1
    print("checked")


def test_two_ranks_get_the_sum_even_if_one_has_no_microbatch():
    for ended in on_ranks(2, steps_on_two_ranks):
        assert "checked" in ended.expect(0).stdout


def test_gradients_lie_in_their_bucket_and_are_not_copied():
    net = Net()
    (bucket,) = buckets.into_buckets(net.parameters())
    net(X[0]).backward()
    assert float(bucket.flat.abs().sum()) == pytest.approx(np.abs(expected(X[:1])).sum())
    bucket.flat.scale_(2.0)
    np.testing.assert_allclose(flat(net), 2 * expected(X[:1]))


@pytest.mark.parametrize("set_to_zero", [True, False])
def test_an_extension_may_clear_the_gradients(small_buckets, set_to_zero):
    net = Net()
    gradients = Gradients({"net": net.parameters()}, overlap=True)
    for _ in range(3):
        totals, _ = step(net, gradients, X)
        gradients.scale("net", 0.5)
        assert totals.norms["net"] == pytest.approx(np.linalg.norm(expected(X)), rel=1e-5)
        np.testing.assert_allclose(flat(net), expected(X) / 2, atol=1e-6)
        for parameter in net.parameters():
            parameter.clear_gradient(set_to_zero)


def test_a_block_that_is_recomputed_twice_is_sent_after_both_parts(small_buckets):
    net = Net()
    recompute_blocks(net, "fp32")
    gradients = Gradients({"net": net.parameters()}, overlap=True)
    with gradients.backward_pass(is_last=False):  # as the dry run does
        net(X[0], rounds=2).backward()
    totals, early = step(net, gradients, X[:1], rounds=2)
    assert early == 3
    assert totals.norms["net"] == pytest.approx(np.linalg.norm(expected(X[:1], 2)), rel=1e-5)
    with pytest.raises(RunError, match=r"train\.recompute"):
        step(net, gradients, X[:1], rounds=3)
