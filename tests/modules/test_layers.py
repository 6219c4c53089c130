"""The CPU forms against Paddle's own kernels, which a GPU and an exported model use."""

import gc
import sys
from unittest import mock

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.devices.device import current, default_dtype, upload
from paddlespeech_ckpt.modules import kernels, layers
from paddlespeech_ckpt.modules.kernels import onednn as onednn_forms
from paddlespeech_ckpt.modules.kernels import onednn_library as onednn
from paddlespeech_ckpt.modules.transformer import _rotation, swap_heads

SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 9), st.sampled_from([2, 4, 6]))


def result_and_gradients(operation, values, parameters):
    x = paddle.to_tensor(values, stop_gradient=False)
    result = operation(x)
    np.testing.assert_array_equal(x.numpy(), values)
    weights = np.random.default_rng(1).normal(size=result.shape).astype(values.dtype)
    (result * paddle.to_tensor(weights)).sum().backward()
    arrays = [tensor.numpy() for tensor in (result, x.grad, *(p.grad for p in parameters))]
    for parameter in parameters:
        parameter.clear_gradient()
    return arrays


def assert_forms_agree(operation, shape, dtype="float32"):
    rng = np.random.default_rng(0)
    parameters = operation.parameters() if isinstance(operation, paddle.nn.Layer) else []
    for parameter in parameters:
        parameter.set_value(rng.normal(size=parameter.shape).astype(dtype))
    values = rng.normal(size=shape).astype(dtype)
    assert kernels.on_cpu(paddle.to_tensor(values))
    fast = result_and_gradients(operation, values, parameters)
    with mock.patch.object(kernels, "on_cpu", return_value=False):
        standard = result_and_gradients(operation, values, parameters)
    for ours, paddles in zip(fast, standard, strict=True):
        assert (ours.dtype, ours.shape) == (paddles.dtype, paddles.shape)
        np.testing.assert_allclose(ours, paddles, rtol=1e-3, atol=1e-3)


@given(SHAPES, st.sampled_from(["float32", "float64"]))
def test_linear_agrees(shape, dtype):
    with default_dtype(dtype):
        layer = layers.Linear(shape[-1], 3)
    assert_forms_agree(layer, shape, dtype)


needs_onednn = pytest.mark.skipif(not onednn.is_available(), reason="this Paddle has no oneDNN")


def onednn_operations(width):
    return layers.LayerNorm(width), layers.silu, layers.gelu, layers.softmax


@needs_onednn
@settings(max_examples=15)
@given(st.lists(st.integers(1, 3), max_size=2), st.sampled_from([1, 7, 8, 33, 144, 9001]))
def test_onednns_kernels_agree(leading, width):
    shape = (*leading, 9000 // width + 1, width)
    assert onednn_forms.can_take(paddle.ones(shape))
    for operation in onednn_operations(width):
        assert_forms_agree(operation, shape)


@needs_onednn
def test_inputs_and_gradients_may_be_strided_views():
    flag = "FLAGS_use_stride_kernel"
    before = paddle.get_flags(flag)
    paddle.set_flags({flag: True})
    try:
        for operation in (*onednn_operations(40), swap_heads):
            assert_forms_agree(
                lambda x, f=operation: f(x.transpose([0, 1, 3, 2])).transpose([3, 1, 0, 2]),
                (2, 3, 40, 50),
            )
    finally:
        paddle.set_flags(before)


@needs_onednn
def test_onednn_gives_the_same_bits_every_time_on_two_threads():
    values = np.random.default_rng(0).normal(size=(301, 77)).astype("float32")
    paddle.base.core.set_num_threads(2)
    try:
        for operation in onednn_operations(77):
            parameters = operation.parameters() if isinstance(operation, paddle.nn.Layer) else []
            runs = [result_and_gradients(operation, values, parameters) for _ in range(3)]
            np.testing.assert_equal(runs[1:], runs[:-1])
    finally:
        paddle.base.core.set_num_threads(1)


def test_a_masked_score_gets_no_weight_at_all():
    scores = paddle.concat([paddle.randn([100, 50]), paddle.full([100, 50], -1e4)], axis=1)
    assert layers.softmax(scores).numpy()[:, 50:].max() < 1e-27


@pytest.mark.parametrize("rows", [2, 2000])
def test_a_norm_takes_a_large_epsilon(rows):
    values = np.random.default_rng(0).normal(size=(rows, 5)).astype("float32")
    expected = (values - values.mean(1, keepdims=True)) / np.sqrt(values.var(1)[:, None] + 0.5)
    found = layers.LayerNorm(5, 0.5)(paddle.to_tensor(values))
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)


@given(SHAPES, st.sampled_from([1, 3, 5, 15]), st.integers(1, 3), st.booleans())
def test_convolutions_agree(shape, kernel, stride, depthwise):
    outputs = shape[-1] if depthwise else 3
    layer = layers.TimeConv(shape[-1], outputs, kernel, stride=stride, depthwise=depthwise)
    assert_forms_agree(layer, shape)


@given(SHAPES)
def test_rotation_and_bias_agree(shape):
    tables = _rotation(*shape[1:], paddle.float32)
    bias = paddle.randn([shape[0], 1, shape[2]])
    assert_forms_agree(lambda x: layers.rotate(x, *tables), shape)
    assert_forms_agree(lambda x: layers.add_constant(x, bias), shape)


def test_frozen_parameters_and_plain_inputs_take_no_gradient():
    layer, x = layers.Linear(4, 3), paddle.randn([2, 5, 4])
    layer.weight.stop_gradient = True
    layer(x).sum().backward()
    assert (x.grad, layer.weight.grad, layer.bias.grad.tolist()) == (None, None, [10] * 3)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_keeps_the_mean_and_follows_paddles_seed(share):
    layer, x = layers.Dropout(share), paddle.ones([7, 101, 99])
    x.stop_gradient = False
    paddle.seed(3)
    first, second = layer(x), layer(x)
    paddle.seed(3)
    np.testing.assert_array_equal(layer(x).numpy(), first.numpy())
    assert not np.array_equal(first.numpy(), second.numpy())
    assert (first.numpy() == 0).mean() == pytest.approx(share, abs=0.01)
    assert np.unique(first.numpy()).tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-4)
    first.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), first.numpy())
    layer.eval()
    assert layer(x).numpy().all()


def test_what_is_not_finite_passes_without_a_warning(recwarn):
    x = paddle.full([1, 100, 100], np.inf)
    tables = paddle.ones([100, 100]), paddle.zeros([100, 100])
    for operation in (layers.LayerNorm(100), lambda x: layers.rotate(x, *tables)):
        assert np.isnan(operation(x).numpy()).all()
    for activation in (layers.silu, layers.gelu):
        assert np.isnan(activation(x - x).numpy()).all()
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


@pytest.mark.parametrize("with_backward", [True, False])
def test_what_a_gradient_needs_is_let_go_without_the_collector(with_backward):
    model = paddle.nn.Sequential(layers.LayerNorm(1000), layers.Linear(1000, 1))
    x, before = paddle.ones([1, 2000, 1000]), current().peak_memory()["max_mem_resident"]  # 8 MB
    gc.disable()
    try:
        for _ in range(100):
            loss = model(x).sum()
            if with_backward:
                loss.backward()
    finally:
        gc.enable()
    assert current().peak_memory()["max_mem_resident"] - before < 200


def test_the_cpu_forms_leave_no_objects_behind():
    model = paddle.nn.Sequential(layers.Linear(4, 64), layers.LayerNorm(64), layers.Dropout(0.1))

    def objects_after(steps):
        for step in range(steps):  # More shapes than oneDNN's kernels are kept for.
            model(upload(np.ones((1, 128 + step % 50, 4), "float32"))).sum().backward()
        gc.collect()
        return sys.getallocatedblocks()

    before = objects_after(100)
    assert objects_after(500) - before < 500  # less than one a step: caches also fill
