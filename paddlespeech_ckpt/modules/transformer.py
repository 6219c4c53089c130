"""Attention and positions, shared by the models with Transformer layers."""

import math
from typing import Final, Literal, TypeAlias

import paddle
from paddle import Tensor, nn

from . import kernels
from .constants import reused
from .kernels import cpu, gpu
from .layers import Linear, add_constant, gelu, rotate, softmax
from .masks import real_frames
from .precision import at_least_fp32, cast

# Added to a masked attention score. It is finite in fp16, and its exponential is exactly 0.
_MASKED = -1e4
_LARGE_SCORES = 1 << 18  # More would not stay in a core's caches.
# Folding takes fewer operations up to about a head's size, which is 64 in every Whisper.
_FEW_QUERIES = 48

KeysAndValues = tuple[Tensor, Tensor]  # each [batch, heads, length, size]

# In place of a bias, it masks later positions. A fused kernel then skips them, and needs no mask.
CAUSAL: Final = "causal"
Bias: TypeAlias = Tensor | Literal["causal"] | None


def angles(positions: Tensor, width: int) -> Tensor:
    """[length] -> [length, width / 2]: each position times a geometric series of frequencies."""
    return positions.astype("float32").unsqueeze(1) * reused(_frequencies, width)


def _frequencies(width: int) -> Tensor:
    steps = paddle.arange(0, width, 2, dtype="float32")
    return paddle.exp(steps * (-math.log(10000) / width)).unsqueeze(0)


def _rotation(length: int, size: int, dtype: paddle.dtype) -> tuple[Tensor, Tensor]:
    """The two tables [length, size] with which `rotate` turns each position by its `angles`."""
    table = angles(paddle.arange(length), size)
    cos = table.cos().astype(dtype)
    sin = table.sin().astype(dtype)
    return paddle.concat([cos, cos], axis=1), paddle.concat([-sin, sin], axis=1)


def sinusoids(positions: Tensor, width: int, interleaved: bool = True) -> Tensor:
    """[length] -> [length, width]. Sines and cosines take turns, or else the sines come first."""
    table = angles(positions, width)
    if interleaved:
        return paddle.stack([table.sin(), table.cos()], axis=2).reshape([-1, width])
    return paddle.concat([table.sin(), table.cos()], axis=1)


def visibility_bias(is_visible: Tensor, like: Tensor) -> Tensor:
    """Return an attention bias in the type of `like`, which masks what is not visible."""
    return (1 - is_visible.astype(like.dtype)) * _MASKED


def padding_bias(lengths: Tensor, like: Tensor) -> Tensor:
    """Return a [batch, 1, 1, length] attention bias that masks the padding of `like`."""
    return visibility_bias(real_frames(lengths, like.shape[1]), like).unsqueeze([1, 2])


def future_bias(query: Tensor) -> Tensor:
    """Return a [n, n] attention bias for `query`, which masks later positions."""
    return reused(_future_bias, query.shape[2], query.dtype)


def _future_bias(length: int, dtype: paddle.dtype) -> Tensor:
    positions = paddle.arange(length)
    return (positions.unsqueeze(0) > positions.unsqueeze(1)).astype(dtype) * _MASKED


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Bias) -> Tensor:
    """Scaled dot-product attention.

    `query` is [batch, heads, n, size], and `key` and `value` are [batch, heads, m, size]. `bias` is
    added to the scores, and broadcasts to [batch, 1, n, m]. The result is shaped like `query`.
    """
    is_causal = bias is CAUSAL
    if gpu.can_fuse_attention(query):
        return gpu.fused_attention(query, key, value, None if is_causal else bias, is_causal)
    if is_causal:
        bias = future_bias(query)
    query = query * query.shape[3] ** -0.5
    if bias is None and kernels.on_cpu(query) and not paddle.is_grad_enabled():
        return _attend_in_blocks(query, key, value)
    scores = paddle.matmul(query, key, transpose_y=True)
    return paddle.matmul(attention_weights(scores, bias, value), value)


def attention_weights(scores: Tensor, bias: Tensor | None, like: Tensor) -> Tensor:
    """The softmax of `scores + bias`. It is computed in fp32, and has the type of `like`."""
    scores = at_least_fp32(scores)
    if bias is not None:
        scores = add_constant(scores, at_least_fp32(bias))
    return cast(softmax(scores), like.dtype)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention of scaled queries, without a bias. Large scores are made a few rows at a time."""
    if query.shape[2] * key.shape[2] < _LARGE_SCORES:
        return paddle.matmul(softmax(paddle.matmul(query, key, transpose_y=True)), value)
    rows = max(1, _LARGE_SCORES // key.shape[2])
    by_head = [x.flatten(0, 1).unbind() for x in (query, key, value)]
    mixed = []
    for q, k, v in zip(*by_head, strict=True):
        k = k.t()
        for start in range(0, q.shape[0], rows):
            mixed.append(paddle.matmul(softmax(paddle.matmul(q[start : start + rows], k)), v))
    return paddle.concat(mixed).reshape_(query.shape)


def is_folding_faster(memory: Tensor, queries: int) -> bool:
    """Whether to apply the key and value matrices to so many queries, and not to `memory`."""
    return kernels.on_cpu(memory) and queries < _FEW_QUERIES


def swap_heads(x: Tensor) -> Tensor:
    """[batch, length, heads, size] -> [batch, heads, length, size], or back."""
    if kernels.on_cpu(x):
        return cpu.swap_axes(x, axes=(1, 2))
    return x.transpose([0, 2, 1, 3])


class Attention(nn.Layer):
    """Multi-head attention, with rotary position embeddings (arXiv 2104.09864) if `rotary`."""

    def __init__(
        self,
        width: int,
        heads: int,
        rotary: bool = False,
        key_bias: bool = True,
        other_biases: bool = True,
    ) -> None:
        super().__init__()
        bias = None if other_biases else False
        self.heads = heads
        self.size = width // heads
        self.rotary = rotary
        self.query = Linear(width, width, bias_attr=bias)
        self.key = Linear(width, width, bias_attr=None if key_bias else False)
        self.value = Linear(width, width, bias_attr=bias)
        self.output = Linear(width, width, bias_attr=bias)

    def forward(self, x: Tensor, memory: Tensor, bias: Bias) -> Tensor:
        """[batch, n, width] attends to [batch, m, width] -> [batch, n, width]."""
        query = self.queries(x)
        key, value = self.keys_and_values(memory)
        if self.rotary:
            cos, sin = reused(_rotation, x.shape[1], self.size, query.dtype)
            query = rotate(query, cos, sin)
            key = rotate(key, cos, sin)
        return self.mix(query, (key, value), bias)

    def queries(self, x: Tensor) -> Tensor:
        """[batch, n, width] -> [batch, heads, n, size]."""
        return self._split_heads(self.query(x))

    def keys_and_values(self, memory: Tensor) -> KeysAndValues:
        """[batch, m, width] -> what `mix` reads, which a decoder can keep between its steps."""
        return self._split_heads(self.key(memory)), self._split_heads(self.value(memory))

    def mix(self, queries: Tensor, memory: KeysAndValues, bias: Bias) -> Tensor:
        """[batch, heads, n, size] -> [batch, n, width]."""
        key, value = memory
        return self.output(self._join_heads(attend(queries, key, value, bias)))

    def _split_heads(self, x: Tensor) -> Tensor:
        return swap_heads(x.reshape([0, 0, self.heads, self.size]))

    def _join_heads(self, x: Tensor) -> Tensor:
        return swap_heads(x).reshape([0, 0, self.heads * self.size])


class SelfAttentionBlock(nn.Layer):
    """Self-attention, and a feed-forward layer with GELU.

    A subclass makes the layers, because the order of its parameters is the order in which their
    gradients' norm is summed.
    """

    is_pre_norm: bool  # Whether a norm comes before each branch, or after each residual sum.
    attention: Attention
    attention_norm: nn.Layer
    expand: nn.Layer
    contract: nn.Layer
    feed_forward_norm: nn.Layer
    dropout: nn.Layer

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        if self.is_pre_norm:
            x = x + self._attend(self.attention_norm(x), bias)
            return x + self._feed_forward(self.feed_forward_norm(x))
        x = self.attention_norm(x + self._attend(x, bias))
        return self.feed_forward_norm(x + self._feed_forward(x))

    def _attend(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return self.dropout(self.attention(x, x, bias))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.contract(gelu(self.expand(x))))
