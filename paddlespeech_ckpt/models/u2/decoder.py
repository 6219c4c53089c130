"""U2's attention decoders. The last token id marks both the start and the end of a text."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.attention_decoder import AttentionDecoder, PreNormDecoderBlock
from ...modules.layers import Dropout, Linear, add_to_each
from ...modules.precision import at_least_fp32
from ...modules.transformer import Attention, sinusoids
from .layers import FeedForward, layer_norm
from .settings import U2Settings


class DecoderBlock(PreNormDecoderBlock):
    def __init__(self, settings: U2Settings) -> None:
        super().__init__()
        width = settings.width
        heads = settings.decoder_heads or settings.heads
        self.text_norm = layer_norm(width)
        self.to_text = Attention(width, heads)
        self.audio_norm = layer_norm(width)
        self.to_audio = Attention(width, heads)
        inner = settings.decoder_feed_forward or settings.feed_forward
        self.feed_forward = FeedForward(width, inner, F.relu, settings.dropout)
        self.dropout = Dropout(settings.dropout)


class Decoder(AttentionDecoder):
    def __init__(self, settings: U2Settings, layers: int, tokens: int) -> None:
        super().__init__()
        self.edge = tokens - 1
        self.width = settings.width
        initializer = nn.initializer.Normal(std=settings.width**-0.5)
        self.embedding = nn.Embedding(tokens, settings.width, weight_attr=initializer)
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.LayerList(DecoderBlock(settings) for _ in range(layers))
        self.norm = layer_norm(settings.width)
        self.output = Linear(settings.width, tokens)

    def embed(self, inputs: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        positions = sinusoids(paddle.arange(inputs.shape[1]), self.width)
        x = add_to_each(self.embedding(inputs) * self.width**0.5, positions)
        return self.dropout(x), audio

    def smooth(self, scores: Tensor, log_probabilities: Tensor, smoothing: float) -> Tensor:
        """The negative KL divergence from targets that give the other tokens this share."""
        each = smoothing / self.edge
        entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(each)
        spread = each * log_probabilities.sum(2, keepdim=True)
        return (1 - smoothing - each) * scores + spread + entropy

    def beam_search(self, audio: Tensor, beam_size: int) -> tuple[list[int], float]:
        """The best tokens for one utterance [1, frames, width], and their log probability."""
        frames = audio.shape[1]
        texts = np.full((1, 1), self.edge)
        scores = np.zeros(1)
        best: tuple[list[int], float] = [], -math.inf
        for _ in range(frames):
            lengths = paddle.full([len(texts)], frames, "int64")
            states = self.read(audio.expand([len(texts), -1, -1]), lengths, paddle.to_tensor(texts))
            steps = F.log_softmax(at_least_fp32(self.output(states[:, -1]))).numpy()
            totals = (scores[:, None] + steps).ravel()
            chosen = np.argsort(-totals, kind="stable")[:beam_size]
            rows, tokens = np.divmod(chosen, steps.shape[1])
            texts = np.column_stack([texts[rows], tokens])
            scores = totals[chosen]
            for row in np.flatnonzero(tokens == self.edge):
                if scores[row] > best[1]:
                    best = texts[row, 1:-1].tolist(), float(scores[row])
            # A score only falls as its text grows, so the others cannot win.
            is_open = scores > best[1]
            texts = texts[is_open]
            scores = scores[is_open]
            if not len(texts):
                return best
        return texts[0, 1:].tolist(), float(scores[0])


class TwoWayDecoder(Decoder):
    """U2++: a second decoder reads each text from its end, and the two share the score."""

    def __init__(self, settings: U2Settings, tokens: int) -> None:
        super().__init__(settings, settings.decoder_layers, tokens)
        self.reverse = Decoder(settings, settings.reverse_layers, tokens)
        self.reverse_weight = settings.reverse_weight

    def forward(
        self,
        audio: Tensor,
        audio_lengths: Tensor,
        labels: Tensor,
        lengths: Tensor,
        smoothing: float = 0,
    ) -> Tensor:
        backwards = labels
        if labels.shape[1]:
            places = lengths.unsqueeze(1) - 1 - paddle.arange(labels.shape[1], dtype=lengths.dtype)
            backwards = labels.take_along_axis(places.clip(min=0), axis=1)
        left = super().forward(audio, audio_lengths, labels, lengths, smoothing)
        right = self.reverse(audio, audio_lengths, backwards, lengths, smoothing)
        return (1 - self.reverse_weight) * left + self.reverse_weight * right
