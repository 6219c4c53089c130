"""FastConformer (Rekesh et al. 2023, arXiv 2305.05084): a Conformer at a frame every 80 ms."""

import math

import paddle
from paddle import Tensor, nn

from ...modules.conformer import ConformerBlock, Convolution, feed_forward
from ...modules.layers import Dropout, LayerNorm, Linear
from ...modules.precision import cast
from ...modules.subsampling import SeparableSubsampling
from ...modules.transformer import Attention, attention_weights, padding_bias, sinusoids
from .settings import Shape

_BATCH_NORM_EPSILON = 1e-5


class RelativeAttention(Attention):
    """Self-attention that also scores the distance of two frames (Dai et al., arXiv 1901.02860)."""

    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__(width, heads, key_bias=bias, other_biases=bias)
        self.distance = Linear(width, width, bias_attr=False)
        self.content_bias = self.create_parameter([heads, self.size], is_bias=True)
        self.distance_bias = self.create_parameter([heads, self.size], is_bias=True)

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
        query = self.query(x)
        key, value = self.keys_and_values(memory)
        length = x.shape[1]
        table = sinusoids(length - 1 - paddle.arange(2 * length - 1), self.heads * self.size)
        distances = self._split_heads(self.distance(cast(table, x.dtype).unsqueeze(0)))

        def scores(offset: Tensor, keys: Tensor) -> Tensor:
            shifted = (query + cast(offset, query.dtype).flatten()) * self.size**-0.5
            return paddle.matmul(self._split_heads(shifted), keys, transpose_y=True)

        by_content = scores(self.content_bias, key)
        by_distance = _by_key(scores(self.distance_bias, distances))
        weights = attention_weights(by_content + by_distance, bias, value)
        return self.output(self._join_heads(paddle.matmul(weights, value)))


def _by_key(scores: Tensor) -> Tensor:
    """[batch, heads, n, 2n - 1] by distance -> [batch, heads, n, n] by key.

    Query i finds key j in column n - 1 - i + j. Rows of 2n, read again as rows of 2n - 1, each
    begin one column earlier than the row before.
    """
    length = scores.shape[2]
    flat = paddle.concat([scores, scores[:, :, :, :1]], axis=3).flatten(2)
    rows = flat[:, :, length - 1 : 2 * length * length - 1].reshape([0, 0, length, -1])
    return rows[:, :, :, :length]


class StoredBatchNorm(nn.Layer):
    """A pretrained BatchNorm that keeps its statistics, so no result depends on the batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([width], nn.initializer.Constant(1))
        self.bias = self.create_parameter([width], is_bias=True)
        self.register_buffer("mean", paddle.zeros([width], "float32"))
        self.register_buffer("variance", paddle.ones([width], "float32"))

    def scale_and_shift(self) -> tuple[Tensor, Tensor]:
        scale = cast(self.weight, paddle.float32) * (self.variance + _BATCH_NORM_EPSILON).rsqrt()
        return scale, cast(self.bias, paddle.float32) - self.mean * scale

    def forward(self, x: Tensor) -> Tensor:
        scale, shift = self.scale_and_shift()
        return x * cast(scale, x.dtype) + cast(shift, x.dtype)


def _block(shape: Shape, dropout: float) -> ConformerBlock:
    width = shape.width
    norm = StoredBatchNorm if shape.has_batch_norm else LayerNorm
    return ConformerBlock(
        feed_forward(width, shape.feed_forward, dropout, shape.has_bias),
        feed_forward(width, shape.feed_forward, dropout, shape.has_bias),
        RelativeAttention(width, shape.heads, shape.has_bias),
        Convolution(width, shape.kernel, norm, shape.has_convolution_bias),
        dropout,
    )


class Encoder(nn.Layer):
    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.subsampling = SeparableSubsampling(
            shape.bins, shape.planes, shape.width, shape.subsampling
        )
        self.scale = math.sqrt(shape.width) if shape.scales_input else 1.0
        self.dropout = Dropout(dropout)
        self.blocks = nn.LayerList(_block(shape, dropout) for _ in range(shape.layers))

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, frames, bins], [batch] -> [batch, fewer frames, width], [batch]."""
        x, lengths = self.subsampling(features, lengths)
        x = self.dropout(x * self.scale)
        bias = padding_bias(lengths, x)
        for block in self.blocks:
            x = block(x, lengths, bias)
        return x, lengths
