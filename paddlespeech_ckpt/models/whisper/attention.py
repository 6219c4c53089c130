"""Whisper's attention to the audio, and the cache that its decoder keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import paddle
from paddle import Tensor

from ...modules.lora import has_adapter
from ...modules.precision import cast, matmul_dtype
from ...modules.transformer import Attention, KeysAndValues, attend, is_folding_faster, swap_heads


@dataclass
class LayerCache:
    """What one decoder block keeps from one step of decoding to the next."""

    audio: KeysAndValues  # a row for each window
    folded: tuple[Tensor, Tensor] | None = None  # the key and value matrices; see `CrossAttention`
    text: KeysAndValues | None = None  # a row for each hypothesis; a window's are adjacent
    audio_queries: Tensor | None = None  # of the latest call, from which words are timed


@dataclass
class Cache:
    """The key-value cache of a batch of windows."""

    audio_bias: Tensor | None
    layers: list[LayerCache] = field(default_factory=list)

    @property
    def length(self) -> int:
        """How many tokens have been read."""
        return self.layers[0].text[0].shape[2] if self.layers[0].text else 0

    def without_text(self) -> "Cache":
        """A cache of the same audio, before the first token."""
        layers = [LayerCache(layer.audio, layer.folded) for layer in self.layers]
        return Cache(self.audio_bias, layers)

    def audio_scores(self, heads: Sequence[tuple[int, int]]) -> Tensor:
        """[windows, heads, tokens, positions] of the latest call, for each (layer, head)."""
        scores = []
        for number, head in heads:
            layer = self.layers[number]
            keys, _ = layer.audio
            assert layer.audio_queries is not None
            scaled = layer.audio_queries[:, head : head + 1] * keys.shape[3] ** -0.5
            own = keys if layer.folded else keys[:, head : head + 1]
            scores.append(paddle.matmul(scaled, own, transpose_y=True))
        return paddle.concat(scores, axis=1)

    def keep_hypotheses(self, rows: Tensor) -> None:
        for layer in self.layers:
            layer.text = layer.text and _select(layer.text, rows)

    def keep_windows(self, rows: Tensor) -> None:
        if self.audio_bias is not None:
            self.audio_bias = paddle.gather(self.audio_bias, rows)
        first = self.layers[0]
        shared = paddle.gather(first.audio[0], rows) if first.folded else None
        for layer in self.layers:  # One at a time, so that each frees what it has replaced.
            layer.audio = _select(layer.audio, rows) if shared is None else (shared, shared)


def as_multiplied(pair: KeysAndValues) -> KeysAndValues:
    """In the type that attention reads. Under mixed precision, a bias may have made one fp32."""
    dtype = matmul_dtype(pair[0])
    return cast(pair[0], dtype), cast(pair[1], dtype)


def _select(pair: KeysAndValues, rows: Tensor) -> KeysAndValues:
    return paddle.gather(pair[0], rows), paddle.gather(pair[1], rows)


class CrossAttention(Attention):
    """Attention of the text to the audio.

    A short text asks a few queries of hundreds of positions. Then it is less work to fold
    the key and value matrices into the queries and the results, and to leave the audio as it is.
    """

    def can_fold(self, audio: Tensor, queries: int) -> bool:
        """Whether to fold for so many queries of each window."""
        is_plain = not (has_adapter(self.key) or has_adapter(self.value))
        return is_plain and is_folding_faster(audio, queries)

    def projected_cache(self, audio: Tensor) -> LayerCache:
        return LayerCache(as_multiplied(self.keys_and_values(audio)))

    def folded_cache(self, audio: Tensor) -> LayerCache:
        """`audio` is [windows, 1, positions, width], and serves all heads as keys and values."""
        keys, values = (self._by_head(layer.weight_for(audio)) for layer in (self.key, self.value))
        return LayerCache((audio, audio), (keys, values))

    def listen(self, x: Tensor, cache: LayerCache, bias: Tensor | None) -> Tensor:
        """[windows, n, width] -> the same shape. It leaves its queries in the cache."""
        if cache.folded is None:
            cache.audio_queries = self.queries(x)
            return self.mix(cache.audio_queries, cache.audio, bias)
        windows, count, width = x.shape
        heads = self.heads
        key_matrices, value_matrices = cache.folded
        # `attend` will scale by the width, where a head's size is meant.
        queries = self._by_head(self.query(x) * heads**0.5)
        queries = paddle.matmul(queries, key_matrices, transpose_y=True)
        queries = swap_heads(queries.reshape([1, heads, windows, -1]))
        cache.audio_queries = queries.reshape([windows, heads, count, width])
        mixed = attend(queries.reshape([windows, 1, -1, width]), *cache.audio, bias)
        mixed = swap_heads(mixed.reshape([1, windows, heads, -1])).reshape([1, heads, -1, width])
        values = swap_heads(paddle.matmul(mixed, value_matrices)).reshape(x.shape)
        return self.output(values + self.value.bias)  # The weights of the positions sum to one.

    def _by_head(self, x: Tensor) -> Tensor:
        """[..., width] -> [1, heads, rows, size]."""
        return swap_heads(x.reshape([1, -1, self.heads, self.size]))
