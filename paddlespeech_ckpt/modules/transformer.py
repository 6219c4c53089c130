"""Attention and positions, shared by the models with Transformer layers."""

import math

import paddle
from paddle import Tensor, nn

from .kernels import cpu as cpu_forms
from .kernels import gpu as gpu_forms
from .layers import Linear, add_constant, rotate, softmax
from .masks import real_frames
from .precision import at_least_fp32, cast

# Added to a masked attention score. It is finite in fp16, and its exponential is exactly 0.
_MASKED = -1e4
_LARGE_SCORES = 1 << 18  # More would not stay in a core's caches.


def angles(length: int | Tensor, width: int) -> Tensor:
    """[length, width / 2]: each position times a geometric series of frequencies."""
    rates = paddle.exp(paddle.arange(0, width, 2, dtype="float32") * (-math.log(10000) / width))
    return paddle.arange(length).astype("float32").unsqueeze(1) * rates.unsqueeze(0)


def add_positions(x: Tensor) -> Tensor:
    """Add sinusoids to [batch, length, width]."""
    table = angles(x.shape[1], x.shape[2])
    return x + paddle.concat([table.sin(), table.cos()], axis=1).astype(x.dtype)


def padding_bias(lengths: Tensor, like: Tensor) -> Tensor:
    """Return a [batch, 1, 1, length] attention bias that masks the padding of `like`."""
    is_padding = 1 - real_frames(lengths, like.shape[1]).astype(like.dtype)
    return (is_padding * _MASKED).unsqueeze([1, 2])


def future_bias(like: Tensor) -> Tensor:
    """Return a [length, length] causal attention bias, which masks later positions."""
    positions = paddle.arange(like.shape[1])
    return (positions.unsqueeze(0) > positions.unsqueeze(1)).astype(like.dtype) * _MASKED


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """Scaled dot-product attention.

    `query` is [batch, heads, n, size], and `key` and `value` are [batch, heads, m, size]. `bias` is
    added to the scores, and broadcasts to [batch, 1, n, m]. The result is shaped like `query`.
    """
    if gpu_forms.can_fuse_attention(query):
        bias = paddle.zeros([1, key.shape[2]]) if bias is None else bias
        return gpu_forms.fused_attention(query, key, value, bias)
    query = query * query.shape[3] ** -0.5
    if bias is None and cpu_forms.applies_to(query) and not paddle.is_grad_enabled():
        return _attend_in_blocks(query, key, value)
    scores = at_least_fp32(paddle.matmul(query, key, transpose_y=True))
    weights = softmax(scores if bias is None else add_constant(scores, at_least_fp32(bias)))
    return paddle.matmul(cast(weights, value.dtype), value)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention of scaled queries, without a bias. Large scores are made a few rows at a time."""
    if query.shape[2] * key.shape[2] < _LARGE_SCORES:
        return paddle.matmul(softmax(paddle.matmul(query, key, transpose_y=True)), value)
    rows, mixed = max(1, _LARGE_SCORES // key.shape[2]), []
    for q, k, v in zip(*(x.flatten(0, 1).unbind() for x in (query, key, value)), strict=True):
        k = k.t()
        for start in range(0, q.shape[0], rows):
            mixed.append(paddle.matmul(softmax(paddle.matmul(q[start : start + rows], k)), v))
    return paddle.concat(mixed).reshape_(query.shape)


def swap_heads(x: Tensor) -> Tensor:
    """[batch, length, heads, size] -> [batch, heads, length, size], or back."""
    if cpu_forms.applies_to(x):
        return cpu_forms.swap_axes(x, axes=(1, 2))
    return x.transpose([0, 2, 1, 3])


class Attention(nn.Layer):
    """Multi-head attention, with rotary position embeddings (arXiv 2104.09864) if `rotary`."""

    def __init__(self, width: int, heads: int, rotary: bool = False) -> None:
        super().__init__()
        self.heads, self.size, self.rotary = heads, width // heads, rotary
        self.query, self.key, self.value, self.output = (Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
        """[batch, n, width] attends to [batch, m, width] -> [batch, n, width]."""
        query, key = self._split_heads(self.query(x)), self._split_heads(self.key(memory))
        if self.rotary:
            table = angles(x.shape[1], self.size)
            query, key = rotate(query, table), rotate(key, table)
        context = attend(query, key, self._split_heads(self.value(memory)), bias)
        return self.output(self._join_heads(context))

    def _split_heads(self, x: Tensor) -> Tensor:
        return swap_heads(x.reshape([0, 0, self.heads, self.size]))

    def _join_heads(self, x: Tensor) -> Tensor:
        return swap_heads(x).reshape([0, 0, self.heads * self.size])


class PreNormDecoderBlock(nn.Layer):
    """Attention to the text so far, then to the audio, and a feed-forward layer.

    A subclass makes these layers. Its `feed_forward` includes a norm and dropout.
    """

    text_norm: nn.Layer
    to_text: Attention
    audio_norm: nn.Layer
    to_audio: Attention
    feed_forward: nn.Layer
    dropout: nn.Layer

    def forward(self, x: Tensor, audio: Tensor, audio_bias: Tensor) -> Tensor:
        y = self.text_norm(x)
        x = x + self.dropout(self.to_text(y, y, future_bias(x)))
        x = x + self.dropout(self.to_audio(self.audio_norm(x), audio, audio_bias))
        return x + self.feed_forward(x)
