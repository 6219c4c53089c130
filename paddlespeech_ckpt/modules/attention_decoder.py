"""The attention decoder of a Conformer, which scores a text given the encoded audio."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from .masks import real_frames, zero_padding
from .precision import at_least_fp32
from .transformer import CAUSAL, Attention, padding_bias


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
        x = x + self.dropout(self.to_text(y, y, CAUSAL))
        x = x + self.dropout(self.to_audio(self.audio_norm(x), audio, audio_bias))
        return x + self.feed_forward(x)


class AttentionDecoder(nn.Layer):
    """A subclass makes the layers, and says how it adds positions and smooths the labels."""

    edge: int  # the token that marks both the start and the end of a text
    blocks: nn.LayerList
    norm: nn.Layer
    output: nn.Layer

    def embed(self, inputs: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        """The text [batch, length, width] and the audio, as the blocks take them."""
        raise NotImplementedError

    def smooth(self, scores: Tensor, log_probabilities: Tensor, smoothing: float) -> Tensor:
        """Mix the right tokens' `scores` [batch, length, 1] with those of all tokens."""
        raise NotImplementedError

    def read(self, audio: Tensor, audio_lengths: Tensor, inputs: Tensor) -> Tensor:
        """The state [batch, length, width] after each of `inputs`, which begin with the start."""
        x, audio = self.embed(inputs, audio)
        bias = padding_bias(audio_lengths, audio)
        for block in self.blocks:
            x = block(x, audio, bias)
        return self.norm(x)

    def forward(
        self,
        audio: Tensor,
        audio_lengths: Tensor,
        labels: Tensor,
        lengths: Tensor,
        smoothing: float = 0,
    ) -> Tensor:
        """[batch, frames, width], [batch, labels] -> -log p(labels, then the end), [batch].

        `smoothing` is the share of each target that is spread over the tokens.
        """
        edges = paddle.full([labels.shape[0], 1], self.edge, labels.dtype)
        states = self.read(audio, audio_lengths, paddle.concat([edges, labels], axis=1))
        log_probabilities = F.log_softmax(at_least_fp32(self.output(states)))
        targets = paddle.concat([labels, edges], axis=1)
        is_label = real_frames(lengths, targets.shape[1])
        targets = paddle.where(is_label, targets, edges.expand_as(targets))
        scores = log_probabilities.take_along_axis(targets.unsqueeze(2), axis=2)
        if smoothing:
            scores = self.smooth(scores, log_probabilities, smoothing)
        return -zero_padding(scores, lengths + 1).sum([1, 2])
