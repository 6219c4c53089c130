"""The CPU's form of FastConformer's subsampling, against Paddle's convolutions."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.modules.subsampling import SeparableSubsampling


@pytest.mark.parametrize(("frames", "bins", "factor"), [(23, 13, 8), (16, 8, 4), (1, 4, 8)])
def test_outputs_and_gradients_agree(frames, bins, factor):
    paddle.seed(0)
    layer = SeparableSubsampling(bins, 5, 6, factor)
    for parameter in layer.parameters():
        parameter.set_value(paddle.randn(parameter.shape))
    features = paddle.randn([3, frames, bins])
    lengths = paddle.to_tensor([frames, frames // 2 + 1, 1])
    results = []
    for features.stop_gradient in (True, False):  # Only Paddle's form gives the features one.
        layer.clear_gradients()
        x, fewer = layer(features, lengths)
        x.sin().sum().backward()
        results.append([t.numpy() for t in (fewer, x, *(p.grad for p in layer.parameters()))])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
