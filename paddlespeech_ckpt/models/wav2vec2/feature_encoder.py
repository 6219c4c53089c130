"""The convolutions that turn a waveform into frames."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.convolutions import convolve_unpadded
from ...modules.layers import LayerNorm, gelu
from ...modules.masks import real_frames
from ...modules.pieces import LocalEncoder
from ...modules.precision import at_least_fp32, cast, without_autocast
from .architecture import Architecture

_EPSILON = 1e-5  # of the norms here, whatever layer_norm_eps says


class Convolution(nn.Layer):
    """A convolution without padding over [batch, time, channels], with its norm and activation.

    The weight is [kernel, inputs, outputs], so that it is a matrix over a window of the input.
    """

    def __init__(self, shape: Architecture, number: int) -> None:
        super().__init__()
        inputs, outputs = (1, *shape.conv_dim)[number : number + 2]
        self.kernel = shape.conv_kernel[number]
        self.stride = shape.conv_stride[number]
        spread = nn.initializer.Normal(std=(2 / (self.kernel * inputs)) ** 0.5)
        self.weight = self.create_parameter([self.kernel, inputs, outputs], spread)
        self.bias = self.create_parameter([outputs], is_bias=True) if shape.conv_bias else None
        has_norm = shape.feat_extract_norm == "layer" or number == 0
        self.norm = LayerNorm(outputs, _EPSILON) if has_norm else None

    def forward(self, x: Tensor) -> Tensor:
        x = convolve_unpadded(x, self.weight, self.bias, self.stride)
        return gelu(x if self.norm is None else self.norm(x))


class FeatureEncoder(LocalEncoder):
    """[batch, samples] -> [batch, frames, channels]. Padding has no effect on the real frames."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.layers = nn.LayerList(Convolution(shape, n) for n in range(len(shape.conv_dim)))
        self._has_group_norm = shape.feat_extract_norm == "group"
        self.hop = shape.hop(first_layer=1)
        self.span = shape.span(first_layer=1)

    def forward(self, samples: Tensor, lengths: Tensor) -> Tensor:
        first = self.layers[0]
        counts = (lengths - first.kernel) // first.stride + 1
        with without_autocast():
            image = at_least_fp32(samples).unsqueeze([1, 2])
            windows = F.unfold(image, [1, first.kernel], [1, first.stride]).transpose([0, 2, 1])
            matrices = self._first_matrices(windows, counts)
            # A column of ones multiplies the matrices' last row, which is the bias.
            windows = paddle.concat([windows, paddle.ones_like(windows[:, :, :1])], axis=2)
        return self.encode_real_frames(windows, matrices, counts)

    def _first_matrices(self, windows: Tensor, counts: Tensor) -> Tensor:
        """[batch, kernel + 1, channels]: each utterance's first layer, as a weight and a bias.

        The group norm standardises each channel over an utterance. A channel is a linear function
        of the windows, so its mean and variance follow from theirs. The norm therefore folds into
        the weight, and only the small windows have to be masked. The sums are in fp64, because the
        variance of a quiet band is a small difference of large terms.
        """
        first = self.layers[0]
        weight = cast(first.weight, paddle.float64).transpose([1, 0, 2])
        if not self._has_group_norm:
            bias = paddle.zeros_like(weight[0, 0]) if first.bias is None else first.bias
            matrix = paddle.concat([weight, cast(bias, weight.dtype).reshape([1, 1, -1])], axis=1)
            ones = paddle.ones_like(windows[:, :1, :1])
            return ones * cast(matrix, windows.dtype)
        precise = cast(windows, paddle.float64)
        is_real = real_frames(counts, windows.shape[1]).astype("float64").unsqueeze(2)
        shares = is_real / is_real.sum(axis=1, keepdim=True)
        # No `transpose_x` here: for that, paddle2onnx goes back to fp32.
        weighted = (precise * shares).transpose([0, 2, 1])
        mean = weighted.sum(axis=2).unsqueeze(1)
        covariance = paddle.matmul(weighted, precise) - mean.transpose([0, 2, 1]) * mean
        # With a first axis of 1 on the weight, an export would fix the batch size at 1.
        variance = (paddle.matmul(covariance, weight[0]) * weight).sum(axis=1, keepdim=True)
        scale, shift = (cast(x, paddle.float64) for x in (first.norm.weight, first.norm.bias))
        weight = weight * (scale / (variance + _EPSILON).sqrt())
        bias = shift - paddle.matmul(mean, weight)  # The norm cancels the convolution's own bias.
        return cast(paddle.concat([weight, bias], axis=1), windows.dtype)

    def encode(self, windows: Tensor, matrices: Tensor) -> Tensor:
        """All layers, given the windows that the first one reads and its `_first_matrices`."""
        first, *others = self.layers
        with without_autocast():
            x = cast(paddle.matmul(windows, matrices), first.weight.dtype)
        x = gelu(x if self._has_group_norm else first.norm(x))
        for layer in others:
            x = layer(x)
        return x
