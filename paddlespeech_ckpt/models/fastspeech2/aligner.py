"""Learns the alignment of frames to tokens while the TTS model trains.

It follows Badlani et al. 2021 (arXiv 2108.10447): a forward-sum loss with a diagonal prior, then
monotonic alignment search. The paper scores a frame with a softmax over tokens. Here the score is
the frame's likelihood under a Gaussian that the token predicts, so a token gains nothing by taking
over the frames of its neighbours.
"""

import numpy as np
import paddle
from paddle import Tensor, nn

from ...audio.mel import cepstra
from ...modules.alignment import durations_and_loss
from ...modules.layers import Linear, TimeConv
from ...modules.masks import zero_padding
from ...modules.precision import without_autocast

_CEPSTRA = 13
_WIDTH = 64
# The log likelihoods are scaled down, because neighbouring frames are strongly correlated.
_ACOUSTIC_SCALE = 0.3


def aligner_width(mel_bins: int) -> int:
    """The width of `aligner_features`."""
    return 2 * min(_CEPSTRA, mel_bins)


def aligner_features(log_mel: np.ndarray) -> np.ndarray:
    """Standardised cepstra and deltas, which a diagonal Gaussian fits better than mel bins."""
    static = cepstra(log_mel, _CEPSTRA)
    padded = np.pad(static, ((1, 1), (0, 0)), "edge")
    both = np.concatenate([static, padded[2:] - padded[:-2]], axis=1)
    return (both - both.mean(0)) / (both.std(0) + 1e-4)


class Aligner(nn.Layer):
    """Each token is a chain of `states` Gaussians.

    `rate` multiplies its weights, so that Adam's steps move it so many times as far.
    """

    def __init__(self, tokens: int, features: int, rate: float = 1.0, states: int = 1) -> None:
        super().__init__()
        self.rate = rate
        self.states = states
        initializer = nn.initializer.Normal(std=1 / rate)
        self.embedding = nn.Embedding(tokens, _WIDTH, weight_attr=initializer)
        self.context = TimeConv(_WIDTH, _WIDTH // 4, 3)
        # Zero weights make all tokens alike, so that the prior alone decides at first.
        zeros = nn.initializer.Constant(0)
        self.gaussians = Linear(_WIDTH + _WIDTH // 4, states * 2 * features, zeros)

    def forward(
        self, tokens: Tensor, token_lengths: Tensor, frames: Tensor, frame_lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Align `tokens` [batch, tokens] with `frames` [batch, frames, features].

        Returns the durations [batch, tokens * states] and the loss.
        """
        x = zero_padding(self.embedding(tokens) * self.rate, token_lengths)
        x = paddle.concat([x, paddle.tanh(self.context(x))], axis=-1)
        with without_autocast():
            gaussians = self.gaussians(x.astype("float32")) * self.rate
            gaussians = gaussians.reshape([0, -1, 2 * frames.shape[2]])
            return durations_and_loss(
                _log_likelihoods,
                [frames, gaussians],
                frame_lengths,
                token_lengths * self.states,
                frame_weight=frames.shape[2] * _ACOUSTIC_SCALE,
            )


def _log_likelihoods(frames: Tensor, gaussians: Tensor) -> Tensor:
    """[batch, frames, tokens], scaled and up to a constant, as one matrix product."""
    means, spreads = gaussians.split(2, -1)
    # The bound keeps the variance of a silent token from collapsing to zero.
    log_deviations = 1.5 * paddle.tanh(spreads / 1.5)
    precisions = paddle.exp(-2 * log_deviations)
    offsets = (-0.5 * means**2 * precisions - log_deviations).sum(-1, keepdim=True)
    powers = paddle.concat([frames**2, frames, paddle.ones_like(frames[:, :, :1])], axis=-1)
    weights = paddle.concat([-0.5 * precisions, means * precisions, offsets], axis=-1)
    return _ACOUSTIC_SCALE * paddle.matmul(powers, weights, transpose_y=True)
