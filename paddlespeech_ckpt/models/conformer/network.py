"""The Conformer (Gulati et al. 2020, arXiv 2005.08100) with rotary positions, and its decoder."""

import paddle
from paddle import Tensor, nn

from ...modules.attention_decoder import AttentionDecoder, PreNormDecoderBlock
from ...modules.conformer import ConformerBlock, Convolution, feed_forward
from ...modules.layers import Dropout, LayerNorm, Linear, project
from ...modules.precision import cast
from ...modules.subsampling import front_end
from ...modules.transformer import Attention, attention_weights, padding_bias, sinusoids
from .settings import ConformerSettings


def _feed_forward(settings: ConformerSettings) -> nn.Layer:
    return feed_forward(settings.width, settings.feed_forward, settings.dropout)


def _encoder_block(settings: ConformerSettings) -> ConformerBlock:
    block = ConformerBlock(
        _feed_forward(settings),
        _feed_forward(settings),
        Attention(settings.width, settings.heads, rotary=True),
        Convolution(settings.width, settings.kernel),
        settings.dropout,
    )
    block.begin_with_convolution_alone()
    return block


class DecoderBlock(PreNormDecoderBlock):
    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        self.text_norm = LayerNorm(settings.width)
        self.audio_norm = LayerNorm(settings.width)
        self.to_text, self.to_audio = (Attention(settings.width, settings.heads) for _ in range(2))
        self.feed_forward = _feed_forward(settings)
        self.dropout = Dropout(settings.dropout)


class Decoder(AttentionDecoder):
    def __init__(self, settings: ConformerSettings, tokens: int) -> None:
        super().__init__()
        self.edge = tokens - 1
        self.embedding = nn.Embedding(tokens, settings.width, weight_attr=nn.initializer.Normal())
        self.blocks = nn.LayerList(DecoderBlock(settings) for _ in range(settings.decoder_layers))
        self.norm = LayerNorm(settings.width)
        self.output = Linear(settings.width, tokens)

    def embed(self, inputs: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        # Rotary positions are relative, but the decoder needs each frame's absolute position.
        return _add_positions(self.embedding(inputs)), _add_positions(audio)

    def smooth(self, scores: Tensor, log_probabilities: Tensor, smoothing: float) -> Tensor:
        return (1 - smoothing) * scores + smoothing * log_probabilities.mean(2, keepdim=True)


def _add_positions(x: Tensor) -> Tensor:
    table = sinusoids(paddle.arange(x.shape[1]), x.shape[2], interleaved=False)
    return x + table.astype(x.dtype)


class Conformer(nn.Layer):
    def __init__(self, settings: ConformerSettings, features: int, tokens: int) -> None:
        super().__init__()
        self.subsampling = front_end(
            features, settings.width, settings.subsampling, settings.planes
        )
        self.input_norm = LayerNorm(settings.width)
        self.blocks = nn.LayerList(_encoder_block(settings) for _ in range(settings.layers))
        self.output = Linear(settings.width, tokens)
        self.decoder = Decoder(settings, tokens)
        self.middle_block = (settings.layers - 1) // 2 if settings.intermediate_ctc else None

    def encode(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """[batch, frames, features], [batch] -> [batch, fewer frames, width], [batch].

        The third result is the CTC logits of the middle block, if that has a loss.
        """
        x, lengths = self.subsampling(features, lengths)
        bias = padding_bias(lengths, x)
        x = self.input_norm(x)
        middle_logits = None
        for number, block in enumerate(self.blocks):
            x = block(x, lengths, bias)
            if number == self.middle_block:
                middle_logits = self.output(x)
                x = x + cast(self._expected_token(middle_logits), x.dtype)
        return x, lengths, middle_logits

    def _expected_token(self, logits: Tensor) -> Tensor:
        """Self-conditioning (arXiv 2104.02724). The output layer's weights embed the tokens."""
        return project(attention_weights(logits, bias=None, like=logits), self.output.weight)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the CTC logits [batch, fewer frames, tokens] and their lengths [batch]."""
        x, lengths, _ = self.encode(features, lengths)
        return self.output(x), lengths
