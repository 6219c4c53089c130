"""The CPU's convolutions give the values and the gradients of Paddle's own."""

import functools

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.modules.kernels import cpu_convolutions

SIZES = st.integers(1, 4)


def assert_same(ours, paddles, shapes, frozen=None, dtype="float64", tolerance=1e-10):
    """Compare two functions of (x, weight, bias). Paddle's takes [batch, channels, time]."""

    def standard(x, weight, bias):
        return paddles(x.transpose([0, 2, 1]), weight, bias).transpose([0, 2, 1])

    results = []
    for function in (ours, standard):
        rng = np.random.default_rng(0)
        inputs = [
            paddle.to_tensor(rng.normal(size=shape), dtype, stop_gradient=number == frozen)
            for number, shape in enumerate(shapes)
        ]
        y = function(*inputs)
        y.backward(paddle.to_tensor(rng.normal(size=y.shape), dtype))
        results.append([y.numpy(), *(x.grad.numpy() for x in inputs if not x.stop_gradient)])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


def conv1d(kernel, dilation):
    return functools.partial(F.conv1d, padding=kernel // 2 * dilation, dilation=dilation)


@pytest.mark.parametrize("rule", ["by_blocks", "by_winograd"])
@settings(max_examples=30)
@given(
    sizes=st.tuples(SIZES, st.integers(1, 40), SIZES, SIZES),
    kernel=st.sampled_from([1, 3, 5, 7]),
    dilation=st.sampled_from([1, 2, 12]),
    frozen=st.sampled_from([None, 0, 1]),
)
def test_a_convolution_of_any_size(rule, sizes, kernel, dilation, frozen):
    batch, length, inputs, outputs = sizes
    ours = functools.partial(getattr(cpu_convolutions, rule), dilation=dilation)
    shapes = (batch, length, inputs), (outputs, inputs, kernel), (outputs,)
    assert_same(ours, conv1d(kernel, dilation), shapes, frozen)


@pytest.mark.parametrize(
    ("batch", "length", "channels", "kernel"),
    [(2, 2401, 32, 7), (5, 301, 40, 7), *((2, 150, 96, kernel) for kernel in (3, 5, 7))],
    ids=["cut in time", "cut in the batch", "Winograd of 3", "Winograd of 5", "Winograd of 7"],
)
def test_large_convolutions_are_precise_in_fp32(batch, length, channels, kernel):
    ours = functools.partial(cpu_convolutions.convolution, dilation=3)
    shapes = (batch, length, channels), (channels, channels, kernel), (channels,)
    assert_same(ours, conv1d(kernel, 3), shapes, dtype="float32", tolerance=2e-5)


@settings(max_examples=20)
@given(sizes=st.tuples(SIZES, SIZES, SIZES, SIZES), scale=st.integers(2, 8))
def test_upsampling_by_any_scale(sizes, scale):
    def transposed(x, weight, bias):
        return F.conv1d_transpose(x, weight, bias, scale)[:, :, (scale + 1) // 2 : -(scale // 2)]

    batch, length, inputs, outputs = sizes
    shapes = (batch, length, inputs), (inputs, outputs, 2 * scale), (outputs,)
    assert_same(cpu_convolutions.upsample, transposed, shapes)


def test_weight_normalisation():
    def ours(direction, length, bias):
        return cpu_convolutions.normalised_rows(direction, length, epsilon=0) + bias

    def standard(direction, length, bias):
        norms = direction.square().sum([1, 2], keepdim=True).sqrt()
        return direction / norms * length.reshape([-1, 1, 1]) + bias

    assert_same(ours, standard, [(3, 4, 5), (3,), (1,)])


@pytest.mark.gpu
@pytest.mark.parametrize("rule", ["by_blocks", "by_winograd"])
def test_a_convolution_stays_on_the_cpu_while_a_gpu_is_the_active_device(rule):
    x, weight, bias = (
        paddle.to_tensor(np.ones(shape, "float32"), place=paddle.CPUPlace(), stop_gradient=False)
        for shape in ((1, 3, 2), (1, 2, 3), (1,))
    )
    y = getattr(cpu_convolutions, rule)(x, weight, bias, dilation=1)
    y.backward(y.detach())
    assert y.place.is_cpu_place()
    np.testing.assert_allclose(y.numpy().ravel(), [5, 7, 5], rtol=1e-5)
    np.testing.assert_allclose(x.grad.numpy()[0, :, 0], [12, 17, 12], rtol=1e-5)
