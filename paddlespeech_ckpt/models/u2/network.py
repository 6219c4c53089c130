"""The U2 Conformer (Zhang et al. 2020, arXiv 2012.05481), with PaddleSpeech's arithmetic."""

import paddle
from paddle import Tensor, nn

from ...modules.layers import Dropout, Linear
from ...modules.masks import filled_up
from ...modules.precision import cast
from ...modules.subsampling import UnpaddedSubsampling
from ...modules.transformer import padding_bias, sinusoids, visibility_bias
from .chunks import Chunks
from .decoder import Decoder, TwoWayDecoder
from .encoder import EncoderBlock
from .layers import layer_norm
from .settings import RECEPTIVE_FIELD, SUBSAMPLING, U2Settings


class U2(nn.Layer):
    def __init__(self, settings: U2Settings, features: int, tokens: int) -> None:
        super().__init__()
        width = settings.width
        self.width = width
        self.subsampling = UnpaddedSubsampling(features, settings.planes or width, width)
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.LayerList(EncoderBlock(settings) for _ in range(settings.layers))
        self.norm = layer_norm(width)
        self.output = Linear(width, tokens)
        self.decoder = (
            TwoWayDecoder(settings, tokens)
            if settings.reverse_layers
            else Decoder(settings, settings.decoder_layers, tokens)
        )

    def encode(
        self, features: Tensor, lengths: Tensor, chunks: Chunks | None = None
    ) -> tuple[Tensor, Tensor]:
        """[batch, at least 7 frames, features], [batch] -> [batch, fewer frames, width], [batch].

        With `chunks`, a causal model gives what `forward_chunk` gives chunk by chunk.
        """
        x, positions = self._embed(features, 0, 0)
        lengths = (lengths - RECEPTIVE_FIELD).clip(min=0) // SUBSAMPLING + 1
        bias = padding_bias(lengths, x)
        if chunks:
            bias = bias + visibility_bias(chunks.is_visible(x.shape[1]), x)
        for block in self.blocks:
            x = block(x, lengths, positions, bias)
        return self.norm(x), lengths

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the CTC logits [batch, fewer frames, tokens] and their lengths [batch]."""
        x, lengths = self.encode(filled_up(features, RECEPTIVE_FIELD), lengths)
        return self.output(x), lengths

    def forward_chunk(
        self, features: Tensor, offset: Tensor, attention_cache: Tensor, conv_cache: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One chunk of a stream. The caches have WeNet's shapes, keep them, and start as zeros.

        Args:
            features: [1, 4 * frames + 3, features]. The next chunk starts with the last 3 again.
            offset: [1], the output frames before this chunk.
            attention_cache: [layers, heads, cached frames, 2 * head size], keys and then values.
            conv_cache: [layers, 1, width, kernel - 1].

        Returns:
            The CTC logits [1, frames, tokens], and the two caches for the next chunk.
        """
        cached = attention_cache.shape[2]
        x, positions = self._embed(features, offset - cached, cached)
        bias = visibility_bias(paddle.arange(positions.shape[1]) + offset - cached >= 0, x)
        attended = []
        convolved = []
        for number, block in enumerate(self.blocks):
            x, keys_and_values, history = block.forward_chunk(
                x, positions, bias, attention_cache[number : number + 1], conv_cache[number]
            )
            attended.append(keys_and_values)
            convolved.append(history)
        return self.output(self.norm(x)), paddle.concat(attended), paddle.stack(convolved)

    def _embed(self, features: Tensor, first: int | Tensor, cached: int) -> tuple[Tensor, Tensor]:
        """The blocks' input, and the sinusoids [1, cached + frames, width] from `first` on."""
        x = self.subsampling(features) * self.width**0.5
        positions = sinusoids(paddle.arange(cached + x.shape[1]) + first, self.width)
        return self.dropout(x), self.dropout(cast(positions, x.dtype).unsqueeze(0))
