"""One block of U2's encoder. Whole utterances and chunks with caches run the same code."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear, TimeConv, silu
from ...modules.masks import zero_padding
from ...modules.precision import cast
from ...modules.transformer import Attention, attention_weights
from .layers import FeedForward, layer_norm
from .settings import U2Settings


class PositionAttention(Attention):
    """The attention of Transformer-XL without its shift, so each key has its absolute position."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.position = Linear(width, width, bias_attr=False)
        self.content_bias = self.create_parameter([heads, self.size])
        self.position_bias = self.create_parameter([heads, self.size])

    def forward(  # type: ignore[override]
        self, x: Tensor, key: Tensor, value: Tensor, positions: Tensor, bias: Tensor
    ) -> Tensor:
        """[batch, n, width] attends to m keys, whose `positions` are [1, m, width]."""
        query = self.query(x)
        position = self.position(positions)
        by_content, by_position = (
            self._split_heads((query + learned.flatten()) * self.size**-0.5)
            for learned in (self.content_bias, self.position_bias)
        )
        scores = paddle.matmul(by_content, key, transpose_y=True)
        scores += paddle.matmul(by_position, self._split_heads(position), transpose_y=True)
        context = paddle.matmul(attention_weights(scores, bias, value), value)
        return self.output(self._join_heads(context))


class BatchNorm(nn.BatchNorm1D):
    """For [batch, frames, width]. Paddle's own `forward` prints a needless warning in training."""

    def forward(self, x: Tensor) -> Tensor:
        rows = F.batch_norm(
            cast(x.flatten(0, 1), self.weight.dtype),
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            training=self.training,
            use_global_stats=self._use_global_stats,
        )
        return cast(rows, x.dtype).reshape([-1, x.shape[1], self._num_features])


class Convolution(nn.Layer):
    def __init__(self, settings: U2Settings) -> None:
        super().__init__()
        width = settings.width
        self.history = settings.kernel - 1 if settings.causal else 0
        self.gate = Linear(width, 2 * width)
        self.output = Linear(width, width)
        self.depthwise = TimeConv(width, width, settings.kernel, depthwise=True)
        self.norm = BatchNorm(width) if settings.conv_norm == "batch_norm" else LayerNorm(width)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """[batch, history + frames, width] -> [batch, frames, width]."""
        x = F.glu(self.gate(x))
        if self.history:
            x = self.depthwise(x)[:, self.history // 2 : -(self.history // 2)]
        else:
            x = self.depthwise(x if lengths is None else zero_padding(x, lengths))
        return self.output(silu(self.norm(x)))


class EncoderBlock(nn.Layer):
    def __init__(self, settings: U2Settings) -> None:
        super().__init__()
        width = settings.width
        dropout = settings.dropout
        self.before = FeedForward(width, settings.feed_forward, silu, dropout)
        self.attention_norm = layer_norm(width)
        self.attention = PositionAttention(width, settings.heads)
        self.convolution_norm = layer_norm(width)
        self.convolution = Convolution(settings)
        self.after = FeedForward(width, settings.feed_forward, silu, dropout)
        self.norm = layer_norm(width)
        self.dropout = Dropout(dropout)
        # As in our own Conformer: only the convolution contributes at first, so CTC aligns sooner.
        for last in (self.before.contract, self.attention.output, self.after.contract):
            nn.initializer.Constant(0)(last.weight)

    def forward(self, x: Tensor, lengths: Tensor, positions: Tensor, bias: Tensor) -> Tensor:
        """[batch, frames, width] -> the same. `bias` masks the attention."""
        x = x + 0.5 * self.before(x)
        y = self.attention_norm(x)
        key, value = self.attention.keys_and_values(y)
        x = x + self.dropout(self.attention(y, key, value, positions, bias))
        y = self.convolution_norm(x)
        if self.convolution.history:
            zeros = paddle.zeros([y.shape[0], self.convolution.history, y.shape[2]], y.dtype)
            y = paddle.concat([zeros, y], axis=1)
        return self._finish(x, self.convolution(y, lengths))

    def forward_chunk(
        self, x: Tensor, positions: Tensor, bias: Tensor, attended: Tensor, convolved: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The output for a chunk [1, frames, width], and the two caches for the next one.

        `attended` is [1, heads, cached frames, 2 * size], and `convolved` [1, width, kernel - 1].
        """
        frames = x.shape[1]
        x = x + 0.5 * self.before(x)
        y = self.attention_norm(x)
        new = paddle.concat(self.attention.keys_and_values(y), axis=3)
        attended = paddle.concat([attended, new], axis=2)
        key, value = attended.split(2, axis=3)
        x = x + self.attention(y, key, value, positions, bias)
        y = paddle.concat([convolved.transpose([0, 2, 1]), self.convolution_norm(x)], axis=1)
        convolved = y[:, -self.convolution.history :].transpose([0, 2, 1])
        return self._finish(x, self.convolution(y, None)), attended[:, :, frames:], convolved

    def _finish(self, x: Tensor, convolved: Tensor) -> Tensor:
        x = x + self.dropout(convolved)
        return self.norm(x + 0.5 * self.after(x))
