"""The text encoder: a Transformer with relative positions (Shaw et al., arXiv 1803.02155)."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, TimeConv, project
from ...modules.masks import zero_padding
from ...modules.transformer import Attention, attention_weights, padding_bias, swap_heads
from .layers import GAIN, Gaussian, pointwise
from .settings import VitsSettings

_REACH = 4  # Tokens that are further apart know nothing of their distance.


def _distances(like: Tensor) -> Tensor:
    """[n, 2 * reach + 1, n], which is 1 at [i, reach + j - i, j] and 0 elsewhere."""
    positions = paddle.arange(like.shape[1])
    neighbours = positions.unsqueeze(1) + paddle.arange(-_REACH, _REACH + 1).unsqueeze(0)
    return (neighbours.unsqueeze(2) == positions.unsqueeze([0, 1])).astype(like.dtype)


class RelativeAttention(Attention):
    """Self-attention that adds a learned vector for each distance to the keys and the values."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads)
        shape = [2 * _REACH + 1, self.size]
        normal = nn.initializer.Normal(std=self.size**-0.5)
        self.relative_keys = self.create_parameter(shape, normal)
        self.relative_values = self.create_parameter(shape, normal)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, distances: Tensor, bias: Tensor | None) -> Tensor:
        query = (self.query(x) * self.size**-0.5).reshape([0, 0, self.heads, self.size])
        key, value = self.keys_and_values(x)
        by_distance = paddle.matmul(project(query, self.relative_keys), distances)
        scores = paddle.matmul(swap_heads(query), key, transpose_y=True) + swap_heads(by_distance)
        weights = self.dropout(attention_weights(scores, bias, value))
        nearby = paddle.matmul(swap_heads(weights), distances, transpose_y=True)
        context = swap_heads(paddle.matmul(weights, value))
        context = context + paddle.matmul(nearby, self.relative_values)
        return self.output(context.reshape([0, 0, self.heads * self.size]))


class Block(nn.Layer):
    def __init__(self, settings: VitsSettings) -> None:
        super().__init__()
        width = settings.width
        inner = settings.feed_forward
        self.attention = RelativeAttention(width, settings.heads, settings.dropout)
        self.attention_norm = LayerNorm(width)
        self.expand = TimeConv(width, inner, settings.kernel, gain=GAIN)
        self.contract = TimeConv(inner, width, settings.kernel, gain=GAIN)
        self.feed_forward_norm = LayerNorm(width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor, lengths: Tensor, distances: Tensor, bias: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, distances, bias)))
        y = self.dropout(F.relu(self.expand(zero_padding(x, lengths))))
        return self.feed_forward_norm(x + self.dropout(self.contract(zero_padding(y, lengths))))


class TextEncoder(nn.Layer):
    def __init__(self, settings: VitsSettings, tokens: int) -> None:
        super().__init__()
        self.scale = settings.width**0.5
        normal = nn.initializer.Normal(std=1 / self.scale)
        self.embedding = nn.Embedding(tokens, settings.width, weight_attr=normal)
        self.blocks = nn.LayerList(Block(settings) for _ in range(settings.encoder_layers))
        self.output = pointwise(settings.width, 2 * settings.latent_width)

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Gaussian]:
        """[batch, tokens] -> the hidden states [batch, tokens, width], and each token's prior."""
        x = self.embedding(tokens) * self.scale
        distances = _distances(x)
        bias = padding_bias(lengths, x)
        for block in self.blocks:
            x = block(x, lengths, distances, bias)
        prior = Gaussian.from_halves(zero_padding(self.output(x), lengths))
        return zero_padding(x, lengths), prior
