"""The losses of RNN-T and TDT, against a walk through every alignment and against Paddle's own."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.modules import transducer_loss as module
from paddlespeech_ckpt.modules.transducer_loss import transducer_loss
from tests.support import simulated

TOKENS, WIDTH = 6, 5


def random_case(seed, durations, frames, counts, spread=1.0):
    rng = np.random.default_rng(seed)
    blank = int(rng.integers(TOKENS))
    labels = (blank + rng.integers(1, TOKENS, (len(frames), max(counts)))) % TOKENS
    shapes = [
        (len(frames), max(frames) + 1, WIDTH),
        (len(frames), max(counts) + 1, WIDTH),
        (WIDTH, TOKENS + durations),
        (TOKENS + durations,),
    ]
    arrays = [spread * rng.standard_normal(shape) for shape in shapes]
    lengths = {"frames": np.array(frames), "label_counts": np.array(counts)}
    return arrays, lengths | {"labels": labels, "blank": blank, "durations": durations}


def by_every_alignment(arrays, frames, labels, label_counts, blank, durations):
    audio, text, weight, bias = arrays
    logits = np.maximum(audio[:, :, None] + text[:, None], 0) @ weight + bias

    def shares(scores):
        return np.exp(scores - np.logaddexp.reduce(scores))

    def finish(n, t, u):
        if t >= frames[n]:
            return 0
        token = shares(logits[n, t, u, :TOKENS])
        moves = dict(enumerate(shares(logits[n, t, u, TOKENS:]))) if durations else {}
        total = 0
        for move, share in (moves or {1: 1}).items():
            if move:
                is_end = t + move == frames[n] and u == label_counts[n]
                total += token[blank] * share * (1 if is_end else finish(n, t + move, u))
        for move, share in (moves or {0: 1}).items() if u < label_counts[n] else ():
            total += token[labels[n, u]] * share * finish(n, t + move, u + 1)
        return total

    return -np.log([finish(n, 0, 0) for n in range(len(frames))])


def ours(arrays, settings, weights, dtype="float64"):
    tensors = [paddle.to_tensor(array.astype(dtype), stop_gradient=False) for array in arrays]
    losses = transducer_loss(*tensors, **settings)
    (losses * paddle.to_tensor(weights.astype(dtype))).sum().backward()
    return losses.numpy(), [tensor.grad.numpy() for tensor in tensors]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("durations", [0, 2, 5])
def test_the_loss_and_its_gradient_are_those_of_all_alignments(seed, durations, monkeypatch):
    monkeypatch.setattr(module, "_LOGITS_ON_CPU", 7 * (TOKENS + durations))  # so, in many parts
    arrays, settings = random_case(seed, durations, [5, 1, 3, 4], [2, 3, 0, 3])
    weights = np.array([1, 0.5, 2, -1])
    losses, gradients = ours(arrays, settings, weights)
    np.testing.assert_allclose(losses, by_every_alignment(arrays, **settings), rtol=1e-9)
    for number, gradient in enumerate(gradients):
        direction = np.random.default_rng(seed).standard_normal(gradient.shape)
        ends = []
        for step in (1e-6, -1e-6):
            moved = [x + step * direction if n == number else x for n, x in enumerate(arrays)]
            ends.append(weights @ by_every_alignment(moved, **settings))
        assert (gradient * direction).sum() == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("spread", [1, 2])
def test_a_long_lattice_agrees_with_paddles_rnnt_loss(spread):
    """Most of its cells are visited too seldom for the backward pass."""
    arrays, settings = random_case(0, 0, [90, 70], [25, 40], spread)
    losses, gradients = ours(arrays, settings, np.ones(2), "float32")
    tensors = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    audio, text, weight, bias = tensors
    logits = F.relu(audio[:, :90].unsqueeze(2) + text.unsqueeze(1)) @ weight + bias
    integers = [settings[name] for name in ("labels", "frames", "label_counts")]
    expected = F.rnnt_loss(
        logits - logits.logsumexp(-1, keepdim=True),  # On a CPU it takes log probabilities.
        *(paddle.to_tensor(array, "int32") for array in integers),
        blank=settings["blank"],
        fastemit_lambda=0,
        reduction="none",
    )
    expected.sum().backward()
    np.testing.assert_allclose(losses, expected.numpy(), rtol=1e-5)
    for gradient, tensor in zip(gradients, tensors, strict=True):
        assert np.linalg.norm(gradient - tensor.grad.numpy()) < 1e-4 * np.linalg.norm(gradient)


def test_a_value_that_is_not_finite_reaches_the_loss_and_the_gradient():
    arrays, settings = random_case(0, 5, [4, 4], [2, 2])
    arrays[3][0] = np.nan
    losses, gradients = ours(arrays, settings, np.ones(2))
    assert np.isnan(losses).all()
    assert np.isnan(gradients[2]).any()


def agrees_on_the_device_in_little_memory():
    here = device.current()
    for durations in (0, 5):
        arrays, settings = random_case(0, durations, [5, 3], [2, 3])
        expected = by_every_alignment(arrays, **settings)
        for precision, tolerance in {"fp32": 1e-5, "fp16": 2e-3, "bf16": 2e-2}.items():
            with here.autocast(precision):
                losses, _ = ours(arrays, settings, np.ones(2), "float32")
            np.testing.assert_allclose(losses, expected, rtol=tolerance)
    module._LOGITS_ON_ACCELERATOR = 1 << 18
    arrays, settings = random_case(0, 0, [100] * 4, [49] * 4)
    arrays[2:] = np.zeros((WIDTH, 1000)), np.zeros(1000)
    ours(arrays, settings, np.ones(4), "float32")
    whole_output = 4 * 100 * 50 * 1000 * 4 / 2**20
    assert here.peak_memory()["max_mem_allocated"] < whole_output / 8


@pytest.mark.simulated
def test_a_device_gives_the_same_loss_and_never_holds_the_whole_output():
    simulated.call(agrees_on_the_device_in_little_memory)
