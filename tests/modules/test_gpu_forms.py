"""The forms written for a GPU, computed on the CPU and compared with independent ones."""

from unittest import mock

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.models.fastspeech2.aligner import Aligner
from paddlespeech_ckpt.modules import ctc, kernels, monotonic
from paddlespeech_ckpt.modules.kernels import gpu as gpu_forms
from paddlespeech_ckpt.modules.kernels import monotonic_gpu
from paddlespeech_ckpt.modules.transformer import padding_bias

T = paddle.to_tensor


def as_on_a_gpu():
    return mock.patch.multiple(kernels, on_accelerator=lambda x: True, on_cuda=lambda x: True)


def assert_alignments_agree(frames, tokens, seed, spread=1):
    shape = len(frames), frames.max(), tokens.max()
    scores = np.random.default_rng(seed).normal(-spread, spread, shape)
    arrays = scores, frames, tokens
    tensors = [T(array) for array in arrays]
    np.testing.assert_array_equal(monotonic_gpu.search(*tensors), monotonic.search(*arrays))
    pairs = zip(monotonic_gpu.forward_sum(*tensors), monotonic.forward_sum(*arrays), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-7)
    priors = monotonic_gpu.diagonal_prior(*tensors[1:], shape).numpy()
    assert np.isfinite(priors).all()
    for prior, n, m in zip(priors, frames, tokens, strict=True):
        np.testing.assert_allclose(prior[:n, :m], monotonic.diagonal_prior(n, m), atol=1e-8)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(0, 9)), min_size=1, max_size=3),
    st.integers(0, 99),
)
def test_the_alignment_over_tokens_equals_that_over_frames(sizes, seed):
    tokens, spare = np.array(sizes).T.copy()
    assert_alignments_agree(tokens + spare, tokens, seed)


def test_a_long_alignment_with_large_scores_loses_no_precision():
    assert_alignments_agree(np.array([900, 610]), np.array([120, 150]), 0, spread=50)


def test_the_aligner_has_the_same_durations_loss_and_gradients_in_both_forms():
    paddle.seed(0)
    aligner = Aligner(6, 4)
    aligner.gaussians.weight.set_value(paddle.randn(aligner.gaussians.weight.shape) / 8)
    batch = paddle.randint(6, shape=[3, 7]), T([7, 3, 5]), paddle.randn([3, 30, 4]), T([22, 30, 5])

    def results():
        durations, loss = aligner(*batch)
        return [durations, loss, *paddle.grad(loss, aligner.parameters())]

    expected = results()
    with as_on_a_gpu(), mock.patch.object(monotonic, "search", side_effect=AssertionError):
        for found, wanted in zip(results(), expected, strict=True):
            assert found.dtype == wanted.dtype
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("labels", "on_host"), [(639, False), (640, True)])
def test_ctc_goes_to_the_host_above_639_labels_and_keeps_its_gradient(labels, on_host):
    rng = np.random.default_rng(0)
    logits = T(rng.normal(size=(2, 800, 9)), "float32", stop_gradient=False)
    rest = T([800, 50]), T(rng.integers(1, 9, (2, labels)), "int32"), T([labels, 20])
    weights = T([0.5, -2.0])
    expected = F.ctc_loss(logits.transpose([1, 0, 2]), rest[1], rest[0], rest[2], reduction="none")
    with as_on_a_gpu(), mock.patch.object(ctc, "_loss_on_host", wraps=ctc._loss_on_host) as host:
        found = ctc.ctc_loss(logits, *rest)
        with paddle.no_grad():
            np.testing.assert_array_equal(ctc.ctc_loss(logits, *rest), expected)
    assert host.called == on_host
    np.testing.assert_array_equal(found, expected)
    gradients = [paddle.grad((losses * weights).sum(), logits)[0] for losses in (found, expected)]
    np.testing.assert_allclose(*gradients, atol=1e-6)


@pytest.mark.skipif(paddle.__version__ < "3", reason="Paddle 2 has this operator for GPUs only")
@pytest.mark.parametrize("hidden", ["nothing", "padding", "future"])
def test_fused_attention_hands_paddle_the_layout_that_it_expects(hidden):
    queries = 7 if hidden == "future" else 4
    rng = np.random.default_rng(0)
    query, key, value = (rng.standard_normal((2, 3, n, 8), np.float32) for n in (queries, 7, 7))
    bias = padding_bias(T([7, 2]), paddle.ones([2, 7])) if hidden == "padding" else None
    weights = np.exp(query @ key.swapaxes(2, 3) / 8**0.5 + (0 if bias is None else bias.numpy()))
    weights = np.tril(weights) if hidden == "future" else weights
    expected = weights / weights.sum(-1, keepdims=True) @ value
    found = gpu_forms.fused_attention(T(query), T(key), T(value), bias, hidden == "future")
    np.testing.assert_allclose(found, expected, atol=1e-5)
