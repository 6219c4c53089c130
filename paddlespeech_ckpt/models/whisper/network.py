"""Whisper's encoder and decoder."""

import paddle
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear, TimeConv, add_to_each, gelu, project
from ...modules.transformer import CAUSAL, Attention, Bias, SelfAttentionBlock, padding_bias
from .architecture import Architecture
from .attention import Cache, CrossAttention, LayerCache, as_multiplied


class Block(SelfAttentionBlock):
    """A block of the encoder. The decoder's has these layers too."""

    is_pre_norm = True

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(width)
        self.attention = Attention(width, heads, key_bias=False)
        self.feed_forward_norm = LayerNorm(width)
        self.expand = Linear(width, feed_forward)
        self.contract = Linear(feed_forward, width)
        self.dropout = Dropout(dropout)


class DecoderBlock(Block):
    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__(width, heads, feed_forward, dropout)
        self.cross_attention_norm = LayerNorm(width)
        self.cross_attention = CrossAttention(width, heads, key_bias=False)

    def forward(  # type: ignore[override]
        self, x: Tensor, audio: Tensor, text_bias: Bias, audio_bias: Tensor | None
    ) -> Tensor:
        """Read whole texts [batch, n, width], as training does."""
        if self.cross_attention.can_fold(audio, x.shape[1]):
            cache = self.cross_attention.folded_cache(audio.unsqueeze(1))
        else:
            cache = self.cross_attention.projected_cache(audio)
        return self.step(x, cache, text_bias, audio_bias)

    def step(
        self, x: Tensor, cache: LayerCache, text_bias: Bias, audio_bias: Tensor | None
    ) -> Tensor:
        """Read further tokens [hypotheses, n, width], and add them to the cache."""
        normal = self.attention_norm(x)
        keys, values = as_multiplied(self.attention.keys_and_values(normal))
        if cache.text:
            keys = paddle.concat([cache.text[0], keys], axis=2)
            values = paddle.concat([cache.text[1], values], axis=2)
        cache.text = keys, values
        queries = self.attention.queries(normal)
        x = x + self.dropout(self.attention.mix(queries, cache.text, text_bias))

        # A window's hypotheses ask together, so that its keys and values need no copies.
        by_window = self.cross_attention_norm(x).reshape([cache.audio[0].shape[0], -1, x.shape[2]])
        heard = self.cross_attention.listen(by_window, cache, audio_bias)
        x = x + self.dropout(heard.reshape(x.shape))
        return x + self._feed_forward(self.feed_forward_norm(x))


def _table(layer: nn.Layer, rows: int, width: int) -> Tensor:
    return layer.create_parameter([rows, width], nn.initializer.Uniform(-0.1, 0.1))


class Encoder(nn.Layer):
    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        width = shape.d_model
        self.conv1 = TimeConv(shape.num_mel_bins, width, 3)
        self.conv2 = TimeConv(width, width, 3, stride=2)
        self.positions = _table(self, shape.max_source_positions, width)
        self.blocks = nn.LayerList(
            Block(width, shape.encoder_attention_heads, shape.encoder_ffn_dim, dropout)
            for _ in range(shape.encoder_layers)
        )
        self.norm = LayerNorm(width)

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """[batch, frames, bins] -> [batch, frames / 2, width], and the bias that hides padding.

        The padding is zero and the lengths are even, so the convolutions carry no padding into a
        real frame. `lengths` is None if there is no padding.
        """
        x = gelu(self.conv2(gelu(self.conv1(features))))
        x = add_to_each(x, self.positions[: x.shape[1]])
        bias = None if lengths is None else padding_bias(lengths // 2, x)
        for block in self.blocks:
            x = block(x, bias)
        return self.norm(x), bias


class TextDecoder(nn.Layer):
    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        width = shape.d_model
        self.embedding = _table(self, shape.vocab_size, width)  # It is the output layer too.
        self.positions = _table(self, shape.max_target_positions, width)
        self.blocks = nn.LayerList(
            DecoderBlock(width, shape.decoder_attention_heads, shape.decoder_ffn_dim, dropout)
            for _ in range(shape.decoder_layers)
        )
        self.norm = LayerNorm(width)

    def forward(self, tokens: Tensor, audio: Tensor, audio_bias: Tensor | None) -> Tensor:
        """[batch, n] -> the states [batch, n, width], each of which predicts the next token."""
        x = self._embed(tokens, 0)
        for block in self.blocks:
            x = block(x, audio, CAUSAL, audio_bias)
        return self.norm(x)

    def start(self, audio: Tensor, audio_bias: Tensor | None, queries: int) -> Cache:
        """The cache for decoding these encoded windows, each with about so many `queries`."""
        layers = [block.cross_attention for block in self.blocks]
        if all(layer.can_fold(audio, queries) for layer in layers):
            shared = audio.unsqueeze(1)
            return Cache(audio_bias, [layer.folded_cache(shared) for layer in layers])
        return Cache(audio_bias, [layer.projected_cache(audio) for layer in layers])

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """As `forward`, but after the tokens in `cache`. Only the first call may read several."""
        x = self._embed(tokens, cache.length)
        text_bias = CAUSAL if tokens.shape[1] > 1 else None
        for block, layer_cache in zip(self.blocks, cache.layers, strict=True):
            x = block.step(x, layer_cache, text_bias, cache.audio_bias)
        return self.norm(x)

    def logits(self, states: Tensor, among: Tensor | None = None) -> Tensor:
        """[..., width] -> a score for every token, or for each of the tokens `among`."""
        table = self.embedding if among is None else paddle.gather(self.embedding, among)
        return project(states, table)

    def _embed(self, tokens: Tensor, first_position: int) -> Tensor:
        positions = self.positions[first_position : first_position + tokens.shape[1]]
        return add_to_each(nn.functional.embedding(tokens, self.embedding), positions)


class Whisper(nn.Layer):
    def __init__(self, shape: Architecture, dropout: float = 0) -> None:
        super().__init__()
        self.encoder = Encoder(shape, dropout)
        self.decoder = TextDecoder(shape, dropout)

    def forward(self, features: Tensor, lengths: Tensor, tokens: Tensor) -> Tensor:
        """The logits [batch, n, vocabulary] of the token that follows each of `tokens`."""
        audio, audio_bias = self.encoder(features, lengths)
        return self.decoder.logits(self.decoder(tokens, audio, audio_bias))
