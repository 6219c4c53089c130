import paddle
import pytest

from paddlespeech_ckpt.modules.subsampling import SeparableSubsampling, front_end


@pytest.mark.parametrize(
    "build",
    [
        lambda: front_end(20, 32, 4, planes=None),
        lambda: front_end(20, 32, 8, planes=4),
        lambda: SeparableSubsampling(20, 4, 32, 8),
    ],
)
def test_a_time_mask_does_not_inflate_the_first_gradient(build):
    def gradient_norm(masked_frames):
        paddle.seed(0)
        layer = build()
        features = paddle.randn([2, 200, 20])
        features[:, 60 : 60 + masked_frames] = 0
        frames, _ = layer(features, paddle.to_tensor([200, 200]))
        (paddle.nn.LayerNorm(32)(frames) * paddle.randn(frames.shape)).sum().backward()
        return sum(float(parameter.grad.square().sum()) for parameter in layer.parameters()) ** 0.5

    assert gradient_norm(40) < 2 * gradient_norm(1)
